"""Divides each model's jobs between its copies by their planned shares, in chunks of one read-out."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from farm.cluster.placement import Slot
from farm.engines.base import Labels, ModelSpec, Prompt, Sentences
from farm.engines.jobs import Job

# A chunk is what an interruption can lose, so it is some seconds of work.
CHUNK_TOKENS = {"cpu": 8192, "mps": 16384, "cuda": 131072}
# With several chunks for each copy, one that is done early can take over some of another's.
_CHUNKS_A_COPY = 3


class Chunks:
    def __init__(self, slots: Sequence[Slot], jobs: Mapping[ModelSpec, Sequence[Job]]) -> None:
        self._queues: dict[Slot, deque[list[Job]]] = {slot: deque() for slot in slots}
        self._tokens = dict.fromkeys(slots, 0)
        for spec in {slot.spec: None for slot in slots}:
            self._deal([slot for slot in slots if slot.spec == spec], jobs[spec])

    def __bool__(self) -> bool:
        return any(self._queues.values())

    def left(self, slot: Slot) -> int:
        return self._tokens[slot]

    def take(self, slot: Slot, *, may_steal: bool) -> list[Job] | None:
        """An actor takes another copy's work only once its whole device has run out of its own."""
        own = self._queues[slot]
        if not own and may_steal and not any(its for each, its in self._queues.items() if each.device == slot.device):
            slot = max((each for each in self._queues if each.spec == slot.spec), key=self.left)
        if not (queue := self._queues[slot]):
            return None
        chunk = queue.popleft() if queue is own else queue.pop()
        self._tokens[slot] -= sum(job.size for job in chunk)
        return chunk

    def put_back_in_halves(self, slot: Slot, chunk: list[Job]) -> None:
        self._queues[slot].extendleft([chunk[len(chunk) // 2 :], chunk[: len(chunk) // 2]])
        self._tokens[slot] += sum(job.size for job in chunk)

    def _deal(self, copies: Sequence[Slot], jobs: Sequence[Job]) -> None:
        by_kind: defaultdict[object, list[Job]] = defaultdict(list)
        for job in jobs:
            by_kind[job.readout, type(job.prompt)].append(job)
        for alike in by_kind.values():
            alike.sort(
                key=_prefix
                if alike[0].spec.kind == "chat" and isinstance(alike[0].readout, Labels | Sentences)
                else _size
            )
            total, remaining, dealt, due = sum(job.size for job in alike), deque(alike), 0, 0.0
            for slot in copies:
                due = total if slot is copies[-1] else due + slot.share * total
                pieces = 1 if len(copies) == 1 else _CHUNKS_A_COPY
                limit, tokens = min(CHUNK_TOKENS[slot.budget.device], slot.share * total / pieces), float("inf")
                while remaining and dealt < due:
                    if tokens >= limit:
                        self._queues[slot].append([])
                        tokens = 0
                    self._queues[slot][-1].append(job := remaining.popleft())
                    tokens, dealt = tokens + (size := job.size), dealt + size
                    self._tokens[slot] += size


def _prefix(job: Job) -> tuple[object, ...]:
    """A chat model gains from prompts that begin alike, and any other from prompts of one length."""
    return job.prompt.token_ids if isinstance(job.prompt, Prompt) else job.prompt.parts


def _size(job: Job) -> tuple[object, ...]:
    return (job.size,)
