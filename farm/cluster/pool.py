"""Runs jobs on Ray actors, turn by turn, and hands back answers as they arrive."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from farm.cluster.actor import EngineActor
from farm.cluster.chunks import Chunks
from farm.cluster.connection import Cluster
from farm.cluster.footprint import Footprint
from farm.cluster.placement import LoadGroup, Slot, plan
from farm.engines.base import ModelSpec
from farm.engines.hub import model_files
from farm.engines.jobs import Job, Judgments, TimedJudgment
from farm.engines.registry import model_folder
from farm.errors import InputError, RunError
from farm.progress import Reporter

# So many lone prompts failing in a row mean that the engine is broken, not the prompts.
_MOST_FAILURES = 3
_EXIT_SECONDS = 30
_NODE_CHECK_SECONDS = 2
_PIECE_BYTES = 16 * 2**20


class _NodeLost(Exception):
    pass


class ActorPool:
    """The backend of local models: a Ray actor for each copy of each model."""

    def __init__(
        self,
        cluster: Cluster,
        models: Sequence[Footprint],
        reporter: Reporter,
        before_download: Callable[[], None] = lambda: None,
    ) -> None:
        self._before_download = before_download
        self._cluster = cluster
        self._models = {model.spec: model for model in models}
        self._reporter = reporter
        self._actors: dict[Slot, Any] = {}
        self._failures: Counter[Slot] = Counter()
        self._fetched: set[ModelSpec] = set()
        self.starts: Counter[str] = Counter()

    @property
    def loads(self) -> int:
        return self.starts.total()

    @property
    def load_groups(self) -> list[set[ModelSpec]]:
        """The models that are loaded together, with any that are loaded now first. Asking does not start Ray."""
        turns = self._loaded_first() if self._actors else self._foreseen
        return [{slot.spec for slot in turn.slots} for turn in turns]

    @cached_property
    def _foreseen(self) -> list[LoadGroup]:
        return plan(list(self._models.values()), self._cluster.devices)

    def _loaded_first(self) -> list[LoadGroup]:
        return sorted(self.turns, key=lambda turn: -len(self._actors.keys() & set(turn.slots)))

    @cached_property
    def turns(self) -> list[LoadGroup]:
        return plan(list(self._models.values()), [site.device for site in self._cluster.sites])

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[ModelSpec, Judgments]]:
        """Judgments by job key. A job that fails even alone gets the error's text."""
        left = {job.key: job for job in jobs}
        while left:
            try:
                for spec, answers in self._run(list(left.values())):
                    for key in answers:
                        del left[key]
                    yield spec, answers
            except _NodeLost:
                self._reporter.note("A node is lost. Its work goes to the others.")
                # An actor on the lost node would never say that it has gone.
                self.unload(patience=_NODE_CHECK_SECONDS)
                del self.turns

    def _run(self, jobs: Sequence[Job]) -> Iterator[tuple[ModelSpec, Judgments]]:
        waiting: defaultdict[ModelSpec, list[Job]] = defaultdict(list)
        for job in jobs:
            waiting[job.spec].append(job)
        # Planning comes before any download, which it may spare.
        turns = self._loaded_first()
        # Every model, so that one that cannot be had stops the run before any work.
        self._fetch()
        for turn in turns:
            if slots := [slot for slot in turn.slots if slot.spec in waiting]:
                self.unload(keep=turn.slots)
                self._load([slot for slot in slots if slot not in self._actors])
                yield from self._work(turn, slots, waiting)
                waiting = defaultdict(
                    list, {spec: its for spec, its in waiting.items() if all(s.spec != spec for s in slots)}
                )

    def warm(self) -> None:
        """Load the first turn now, and not at its first prompt."""
        if self._models:
            self._fetch()
            self.unload(keep=self.turns[0].slots)
            self._load([slot for slot in self.turns[0].slots if slot not in self._actors])

    def _fetch(self) -> None:
        """Here and not in the actors, so that the user sees the progress."""
        if missing := [spec for spec in self._models if spec not in self._fetched and self._cluster.address is None]:
            self._before_download()
        for spec in missing:
            model_folder(spec)
            self._fetched.add(spec)

    def unload(self, keep: Sequence[Slot] = (), patience: float = _EXIT_SECONDS) -> None:
        for slot in [slot for slot in self._actors if slot not in keep]:
            _stop(self._actors.pop(slot), patience)

    def _load(self, slots: Sequence[Slot]) -> None:
        import ray

        # The processes start together, since most of a start is importing.
        for slot in slots:
            site = self._cluster.sites[slot.device]
            # Ray's fractions only admit an actor to its GPU; the plan is what shares the memory.
            options = {"num_cpus": 0, "num_gpus": 0.001 * site.is_gpu, "scheduling_strategy": site.strategy}
            cards = [self._cluster.sites[at].device.card for at in slot.devices] if len(slot.devices) > 1 else []
            self._actors[slot] = ray.remote(EngineActor).options(**options).remote(slot.spec, slot.budget, cards)
        waiting, loading = list(slots), dict[Any, Slot]()
        try:
            while waiting or loading:
                # Each device loads one model at a time, since vLLM measures its free memory as it starts.
                busy = {at for each in loading.values() for at in each.devices}
                if (free := next((each for each in waiting if busy.isdisjoint(each.devices)), None)) is not None:
                    waiting.remove(slot := free)
                    loading[self._begin_loading(slot)] = slot
                else:
                    slot = loading.pop(call := self._first_done(list(loading)))
                    ray.get(call)
                    self.starts[slot.spec.model] += 1
        except ray.exceptions.RayError as error:
            if self._cluster.drop_lost_sites():
                raise _NodeLost from error
            if isinstance(cause := getattr(error, "cause", None), InputError):
                raise InputError(str(cause)) from error
            raise RunError(f"cannot load {slot.spec.model}: {_cause(error)}") from error

    def _begin_loading(self, slot: Slot) -> Any:
        spec, site = slot.spec, self._cluster.sites[slot.device]
        self._reporter.note(f"Loading {spec.model} on {site.device.name} ({spec.engine}, {spec.precision})")
        if Path(spec.model).is_absolute() and self._cluster.is_elsewhere(site):
            self._send_folder(self._actors[slot], Path(spec.model))
        return self._actors[slot].load.remote()

    def _send_folder(self, actor: Any, folder: Path) -> None:
        if self._get(actor.has_copy.remote()):
            return
        for path in model_files(folder):
            with path.open("rb") as file:
                for offset in range(0, path.stat().st_size + 1, _PIECE_BYTES):
                    self._get(actor.receive.remote(path.name, offset, file.read(_PIECE_BYTES)))
        if not self._get(actor.has_copy.remote()):
            raise RunError(f"{folder} changed while it was sent to another node")

    def _get(self, call: Any) -> Any:
        import ray

        return ray.get(self._first_done([call]))

    def _first_done(self, calls: list[Any]) -> Any:
        """An actor that is meant for a dead node never starts, and never fails either."""
        import ray

        while not (done := ray.wait(calls, timeout=_NODE_CHECK_SECONDS)[0]):
            if self._cluster.drop_lost_sites():
                raise _NodeLost
        return done[0]

    def _work(
        self, turn: LoadGroup, slots: list[Slot], waiting: dict[ModelSpec, list[Job]]
    ) -> Iterator[tuple[ModelSpec, Judgments]]:
        import ray

        chunks, running = Chunks(slots, waiting), dict[Any, tuple[Slot, list[Job]]]()
        while running or chunks:
            # The actor with the most work left goes first, so that it does not end up running alone.
            for slot in sorted(slots, key=lambda each: -chunks.left(each) * self._models[each.spec].work):
                busy = [other for other, _ in running.values() if other.device == slot.device]
                if (
                    slot not in busy
                    and len(busy) < turn.lanes[slot.device]
                    and (chunk := chunks.take(slot, may_steal=not busy))
                ):
                    call = self._actors[slot].run.remote([job.prompt for job in chunk], chunk[0].readout)
                    running[call] = slot, chunk
            (call,), _ = ray.wait(list(running))
            slot, chunk = running.pop(call)
            try:
                judgments, seconds = ray.get(call)
            except ray.exceptions.RayError as error:
                yield slot.spec, self._recover(slot, chunk, _cause(error), chunks)
                continue
            self._failures[slot] = 0
            per_token = seconds / (sum(each.tokens for each in judgments) or sum(job.size for job in chunk))
            answers = zip(chunk, judgments, strict=True)
            yield slot.spec, {job.key: TimedJudgment(it, per_token * (it.tokens or job.size)) for job, it in answers}

    def _recover(self, slot: Slot, chunk: list[Job], cause: str, chunks: Chunks) -> Judgments:
        """Restart the actor and halve the chunk, until the prompt at fault fails alone."""
        if self._cluster.drop_lost_sites():
            raise _NodeLost
        self._reporter.note(f"{slot.spec.model} failed on a batch of {len(chunk)}: {cause}")
        if len(chunk) > 1:
            chunks.put_back_in_halves(slot, chunk)
        else:
            self._failures[slot] += 1
            if self._failures[slot] >= _MOST_FAILURES:
                raise RunError(f"{slot.spec.model} failed on {_MOST_FAILURES} prompts in a row: {cause}")
        # Even a live actor is replaced: after a CUDA error, its device may be unusable to it.
        _stop(self._actors.pop(slot))
        self._load([slot])
        return {} if len(chunk) > 1 else {chunk[0].key: cause}


def _stop(handle: Any, patience: float = _EXIT_SECONDS) -> None:
    """Wait for the actor to go, since the next one needs its memory."""
    import ray

    ray.wait([handle.__ray_terminate__.remote()], timeout=patience)
    ray.kill(handle)


def _cause(error: Exception) -> str:
    cause = getattr(error, "cause", None) or error
    return f"{type(cause).__name__}: {' '.join(str(cause).split())[:500]}"
