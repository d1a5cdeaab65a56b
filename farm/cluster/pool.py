"""Runs jobs on Ray actors, turn by turn, and hands back answers as they arrive."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from farm.cluster.actor import EngineActor
from farm.cluster.connection import Cluster
from farm.cluster.placement import Footprint, LoadGroup, Slot, plan
from farm.engines.base import Labels, ModelSpec, Readout
from farm.engines.hub import fetch, model_files
from farm.engines.jobs import Job, Judgments, TimedJudgment
from farm.errors import RunError
from farm.progress import Reporter

# A chunk is what an interruption can lose, so it is some seconds of work.
_CHUNK_TOKENS = {"cpu": 4096, "mps": 16384, "cuda": 131072}
# So many lone prompts failing in a row mean that the engine is broken, not the prompts.
_MOST_FAILURES = 3
_EXIT_SECONDS = 30
_NODE_CHECK_SECONDS = 2
_PIECE_BYTES = 16 * 2**20


class _NodeLost(Exception):
    pass


class ActorPool:
    """The backend of local models: a Ray actor for each copy of each model."""

    def __init__(self, cluster: Cluster, models: Sequence[Footprint], reporter: Reporter) -> None:
        self._cluster = cluster
        self._models = {model.spec: model for model in models}
        self._reporter = reporter
        self._actors: dict[Slot, Any] = {}
        self._failures: Counter[Slot] = Counter()
        self._fetched: set[ModelSpec] = set()
        self.loads = 0

    @property
    def load_groups(self) -> list[set[ModelSpec]]:
        """The models that are loaded together, with any that are loaded now first. Asking does not start Ray."""
        turns = self._loaded_first() if self._actors else plan(list(self._models.values()), self._cluster.devices)
        return [{slot.spec for slot in turn.slots} for turn in turns]

    def _loaded_first(self) -> list[LoadGroup]:
        return sorted(self.turns, key=lambda turn: self._actors.keys().isdisjoint(turn.slots))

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

    def warm(self) -> None:
        """Load the first turn now, and not at its first prompt."""
        if self._models:
            self._fetch()
            self.unload(keep=self.turns[0].slots)
            self._load([slot for slot in self.turns[0].slots if slot not in self._actors])

    def _fetch(self) -> None:
        """Here and not in the actors, so that the user sees the progress."""
        for spec in [spec for spec in self._models if spec not in self._fetched and self._cluster.address is None]:
            fetch(spec.model, spec.revision, weights=True)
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
            self._actors[slot] = ray.remote(EngineActor).options(**options).remote(slot.spec, slot.budget)
        # The weights load one model at a time, since vLLM measures free memory as it starts.
        for slot in slots:
            spec, site = slot.spec, self._cluster.sites[slot.device]
            self._reporter.note(f"Loading {spec.model} on {site.device.name} ({spec.engine}, {spec.precision})")
            try:
                if Path(spec.model).is_absolute() and self._cluster.is_elsewhere(site):
                    self._send_folder(self._actors[slot], Path(spec.model))
                self._get(self._actors[slot].load.remote())
            except ray.exceptions.RayError as error:
                if self._cluster.drop_lost_sites():
                    raise _NodeLost from error
                raise RunError(f"cannot load {spec.model}: {_cause(error)}") from error
            self.loads += 1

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
        """An actor that is meant for a dead node never starts, and never fails either."""
        import ray

        while not ray.wait([call], timeout=_NODE_CHECK_SECONDS)[0]:
            if self._cluster.drop_lost_sites():
                raise _NodeLost
        return ray.get(call)

    def _work(
        self, turn: LoadGroup, slots: list[Slot], waiting: dict[ModelSpec, list[Job]]
    ) -> Iterator[tuple[ModelSpec, Judgments]]:
        import ray

        copies = Counter(slot.spec for slot in slots)
        limit = _CHUNK_TOKENS[slots[0].budget.device]
        chunks = {spec: _chunks(waiting[spec], limit, count) for spec, count in copies.items()}
        running: dict[Any, tuple[Slot, list[Job]]] = {}
        while running or any(chunks.values()):
            # The model with the most work left goes first, so that it does not end up running alone.
            for slot in sorted(slots, key=lambda s: -len(chunks[s.spec]) * self._models[s.spec].weight_bytes):
                busy = [other for other, _ in running.values() if other.device == slot.device]
                if chunks[slot.spec] and slot not in busy and len(busy) < turn.lanes[slot.device]:
                    chunk = chunks[slot.spec].popleft()
                    call = self._actors[slot].run.remote([job.prompt for job in chunk], chunk[0].readout)
                    running[call] = slot, chunk
            (call,), _ = ray.wait(list(running))
            slot, chunk = running.pop(call)
            try:
                judgments, seconds = ray.get(call)
            except ray.exceptions.RayError as error:
                yield slot.spec, self._recover(slot, chunk, _cause(error), chunks[slot.spec])
                continue
            self._failures[slot] = 0
            per_token = seconds / _tokens(chunk)
            answers = zip(chunk, judgments, strict=True)
            yield slot.spec, {job.key: TimedJudgment(judgment, per_token * _tokens([job])) for job, judgment in answers}

    def _recover(self, slot: Slot, chunk: list[Job], cause: str, queue: deque[list[Job]]) -> Judgments:
        """Restart the actor and halve the chunk, until the prompt at fault fails alone."""
        if self._cluster.drop_lost_sites():
            raise _NodeLost
        self._reporter.note(f"{slot.spec.model} failed on a batch of {len(chunk)}: {cause}")
        if len(chunk) > 1:
            queue.extendleft([chunk[len(chunk) // 2 :], chunk[: len(chunk) // 2]])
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


def _tokens(jobs: Sequence[Job]) -> int:
    return sum(len(job.prompt.token_ids) for job in jobs)


def _chunks(jobs: Sequence[Job], limit: int, copies: int) -> deque[list[Job]]:
    """Jobs of one read-out, in enough chunks to occupy every copy of the model."""
    limit = min(limit, _tokens(jobs) // copies)
    by_readout: defaultdict[Readout, list[Job]] = defaultdict(list)
    for job in sorted(jobs, key=_neighbourhood):
        by_readout[job.readout].append(job)
    chunks: deque[list[Job]] = deque()
    for alike in by_readout.values():
        tokens = limit
        for job in alike:
            if tokens >= limit:
                chunks.append([])
                tokens = 0
            chunks[-1].append(job)
            tokens += len(job.prompt.token_ids)
    return chunks


def _neighbourhood(job: Job) -> tuple[int, ...]:
    """A chat model gains from prompts that begin alike, and any other from prompts of one length."""
    shares_prefixes = job.spec.kind == "chat" and isinstance(job.readout, Labels)
    return job.prompt.token_ids if shares_prefixes else (len(job.prompt.token_ids),)


def _cause(error: Exception) -> str:
    cause = getattr(error, "cause", None) or error
    return f"{type(cause).__name__}: {' '.join(str(cause).split())[:500]}"
