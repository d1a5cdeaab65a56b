"""Runs jobs on Ray actors, turn by turn, and hands back answers as they arrive."""

from collections import Counter, deque
from collections.abc import Callable, Container, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from farm.cluster.actor import EngineActor
from farm.cluster.batches import batch_of_tasks, scores_in
from farm.cluster.chunks import Chunk, Chunks
from farm.cluster.connection import Cluster
from farm.cluster.footprint import Footprint
from farm.cluster.placement import LoadGroup, Slot, plan
from farm.engines.base import ModelSpec
from farm.engines.checkpoints.hub import model_files
from farm.engines.jobs import Job, Judgments, Routine
from farm.engines.registry import model_folder
from farm.errors import InputError, RunError
from farm.progress import Reporter

# So many lone prompts failing in a row mean that the engine is broken, not the prompts.
_MOST_FAILURES = 3
# A GPU has its next chunks queued, so that it goes on while the coordinator signs.
_CALLS_A_GPU_LANE = 2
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
        self._waiting = Chunks()
        self._running: dict[Slot, deque[tuple[Any, Chunk]]] = {}
        self._handed_out: Counter[Slot] = Counter()
        self.starts: Counter[str] = Counter()
        self.tokens: Counter[ModelSpec] = Counter()
        self.inferred = 0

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

    def submit(self, jobs: Sequence[Job], rank: int = 0) -> None:
        """They start at the next `collect`, behind any of a lower rank."""
        # Planning comes before any download, which it may spare.
        turns = self.turns
        # Every model, so that one that cannot be had stops the run before any work.
        self._fetch()
        copies = {spec: n for turn in turns for spec, n in Counter(slot.spec for slot in turn.slots).items()}
        self._waiting.add(jobs, rank, turns[0].slots[0].budget.device, copies.__getitem__)

    def keep_only(self, keys: Container[bytes]) -> None:
        """Drops the other jobs, unless an actor has them already."""
        self._waiting.keep_only(keys)

    def collect(self, *, waits: bool) -> list[tuple[ModelSpec, Judgments]]:
        """Hands out work, and gives the answers that have come. A job that fails even alone gets the error's text."""
        arrived: list[tuple[ModelSpec, Judgments]] = []
        if not (self._waiting or self._running):
            # Ray need not even start.
            return arrived
        try:
            self._hand_out(may_change_turn=waits)
            for slot in self._finished(waits=waits):
                arrived.append((slot.spec, self._answers_of(slot)))
            self._hand_out(may_change_turn=False)
        except _NodeLost:
            self._reporter.note("A node is lost. Its work goes to the others.")
            # An actor on the lost node would never say that it has gone.
            self.unload(patience=_NODE_CHECK_SECONDS)
            del self.turns
        return arrived

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[ModelSpec, Judgments]]:
        """These jobs alone, to their end and past any cache."""
        left = {job.key: job for job in jobs}
        self.submit(list(left.values()))
        while left:
            for spec, answers in self.collect(waits=True):
                yield spec, {key: answer for key, answer in answers.items() if left.pop(key, None)}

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
            for _, chunk in self._running.pop(slot, ()):
                self._waiting.put_back(chunk)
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

    def _hand_out(self, *, may_change_turn: bool) -> None:
        wanted = (turn for turn in self._loaded_first() if any(slot.spec in self._waiting for slot in turn.slots))
        if (turn := next(wanted, None)) is None:
            return
        if not self._actors.keys() <= set(turn.slots):
            if self._running or not may_change_turn:
                return
            self.unload(keep=turn.slots)
        if unloaded := [slot for slot in turn.slots if slot.spec in self._waiting and slot not in self._actors]:
            self._load(unloaded)
        while (slot := self._next_slot(turn)) is not None:
            chunk, actor = self._waiting.take(slot.spec), self._actors[slot]
            prompts, readout = [job.prompt for job in chunk.jobs], chunk.jobs[0].readout
            if isinstance(readout, Routine):
                call = actor.read.remote(batch_of_tasks(prompts), readout)
            else:
                call = actor.run.remote(prompts, readout)
            self._running.setdefault(slot, deque()).append((call, chunk))
            self._handed_out[slot] += chunk.tokens

    def _next_slot(self, turn: LoadGroup) -> Slot | None:
        """On the least busy device that has room: the oldest work, and then the copy that is most behind its share."""
        calls = Counter(slot.device for slot, its in self._running.items() for _ in its)

        def has_room(slot: Slot) -> bool:
            if slot.budget.device == "cuda":
                return calls[slot.device] < _CALLS_A_GPU_LANE * turn.lanes[slot.device]
            return calls[slot.device] < turn.lanes[slot.device] and slot not in self._running

        def urgency(slot: Slot) -> tuple[float, ...]:
            return calls[slot.device], self._waiting.first_rank(slot.spec), self._handed_out[slot] / slot.share

        return min((it for it in turn.slots if it.spec in self._waiting and has_room(it)), key=urgency, default=None)

    def _finished(self, *, waits: bool) -> list[Slot]:
        """Those whose oldest call has ended."""
        import ray

        if not (oldest := {calls[0][0]: slot for slot, calls in self._running.items()}):
            return []
        if waits:
            ray.wait(list(oldest))
        return [oldest[call] for call in ray.wait(list(oldest), num_returns=len(oldest), timeout=0)[0]]

    def _answers_of(self, slot: Slot) -> Judgments:
        import ray

        call, chunk = self._running[slot][0]
        try:
            answers = ray.get(call)
        except ray.exceptions.RayError as error:
            return self._recover(slot, _cause(error))
        self._take_oldest(slot)
        self._failures[slot] = 0
        if isinstance(chunk.jobs[0].readout, Routine):
            batch, prompts, tokens = answers
            answers = scores_in(batch)
        else:
            prompts, tokens = len(answers), sum(each.judgment.tokens for each in answers)
        self.inferred += prompts
        self.tokens[slot.spec] += tokens
        return {job.key: answer for job, answer in zip(chunk.jobs, answers, strict=True)}

    def _take_oldest(self, slot: Slot) -> Chunk:
        _, chunk = self._running[slot].popleft()
        if not self._running[slot]:
            del self._running[slot]
        return chunk

    def _recover(self, slot: Slot, cause: str) -> Judgments:
        """Stop the actor and halve its chunk, until the job at fault fails alone."""
        if self._cluster.drop_lost_sites():
            raise _NodeLost
        chunk = self._take_oldest(slot)
        self._reporter.note(f"{slot.spec.model} failed on a batch of {len(chunk.jobs)}: {cause}")
        # Even a live actor is replaced: after a CUDA error, its device may be unusable to it.
        self.unload(keep=[other for other in self._actors if other != slot])
        if len(chunk.jobs) > 1:
            self._waiting.put_back_in_halves(chunk)
            return {}
        self._failures[slot] += 1
        if self._failures[slot] >= _MOST_FAILURES:
            raise RunError(f"{slot.spec.model} failed on {_MOST_FAILURES} prompts in a row: {cause}")
        return {chunk.jobs[0].key: cause}


def _stop(handle: Any, patience: float = _EXIT_SECONDS) -> None:
    """Wait for the actor to go, since the next one needs its memory."""
    import ray

    ray.wait([handle.__ray_terminate__.remote()], timeout=patience)
    ray.kill(handle)


def _cause(error: Exception) -> str:
    cause = getattr(error, "cause", None) or error
    return f"{type(cause).__name__}: {' '.join(str(cause).split())[:500]}"
