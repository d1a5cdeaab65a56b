"""The jobs that wait for each model, in chunks of one read-out, with the most urgent first."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from itertools import count
from typing import NamedTuple

from farm.engines.base import ModelSpec
from farm.engines.jobs import Job

# A chunk is what an interruption can lose, so it is some seconds of work.
CHUNK_TOKENS = {"cpu": 8192, "mps": 16384, "cuda": 131072}
# With several chunks for each copy of a model, they all end at about the same time.
_CHUNKS_A_COPY = 4


class Chunk(NamedTuple):
    rank: int
    """The lowest goes first."""
    number: int
    jobs: list[Job]
    tokens: int


class Chunks:
    def __init__(self) -> None:
        self._queues: dict[ModelSpec, list[Chunk]] = {}
        self._numbers = count()

    def __bool__(self) -> bool:
        return bool(self._queues)

    def __contains__(self, spec: ModelSpec) -> bool:
        return spec in self._queues

    def add(self, jobs: Iterable[Job], rank: int, device: str, copies: Callable[[ModelSpec], int]) -> None:
        by_kind: defaultdict[object, list[Job]] = defaultdict(list)
        for job in jobs:
            by_kind[job.spec, job.readout, type(job.prompt)].append(job)
        for alike in by_kind.values():
            # A model computes once what its prompts begin with, which is their evidence.
            alike.sort(key=lambda job: job.prompt[0])
            sizes, hosts = [job.size for job in alike], copies(alike[0].spec)
            limit = min(CHUNK_TOKENS[device], sum(sizes) / (1 if hosts == 1 else hosts * _CHUNKS_A_COPY))
            start = tokens = 0
            for end, size in enumerate(sizes, 1):
                if (tokens := tokens + size) >= limit or end == len(sizes):
                    self.put_back(Chunk(rank, next(self._numbers), alike[start:end], tokens))
                    start, tokens = end, 0

    def first_rank(self, spec: ModelSpec) -> int:
        return self._queues[spec][0].rank

    def take(self, spec: ModelSpec) -> Chunk:
        chunk = heapq.heappop(self._queues[spec])
        if not self._queues[spec]:
            del self._queues[spec]
        return chunk

    def put_back(self, chunk: Chunk) -> None:
        heapq.heappush(self._queues.setdefault(chunk.jobs[0].spec, []), chunk)

    def put_back_in_halves(self, chunk: Chunk) -> None:
        middle = len(chunk.jobs) // 2
        for jobs in (chunk.jobs[:middle], chunk.jobs[middle:]):
            self.put_back(Chunk(chunk.rank, next(self._numbers), jobs, chunk.tokens // 2))

    def keep_only(self, keys: Container[bytes]) -> None:
        queues, self._queues = self._queues, {}
        for chunk in (chunk for queue in queues.values() for chunk in queue):
            if jobs := [job for job in chunk.jobs if job.key in keys]:
                self.put_back(chunk._replace(jobs=jobs))
