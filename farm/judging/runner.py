"""Runs jobs: from the cache where it can, and on actors or endpoints where it must."""

import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from farm.cluster.connection import Cluster
from farm.cluster.hardware import Device
from farm.engines.base import EndpointEngine, ModelSpec
from farm.engines.endpoints.pool import Endpoint, EndpointPool
from farm.engines.jobs import Job, Judgments
from farm.errors import RunError
from farm.judging.cache import JudgmentCache
from farm.judging.preflight import check_disk
from farm.progress import Reporter, Workload

if TYPE_CHECKING:
    from farm.cluster.pool import ActorPool
    from farm.judging.models import LocalModel


@dataclass(eq=False)
class Request:
    """Jobs that were asked for together. It is answered once none is missing."""

    rank: int
    workload: Workload
    found: Judgments = field(default_factory=dict)
    missing: dict[bytes, Job] = field(default_factory=dict)
    is_lost: bool = False

    def take(self, arrived: Judgments) -> None:
        for key in arrived.keys() & self.missing.keys():
            job, self.found[key] = self.missing.pop(key), arrived[key]
            # An empty answer puts its row off, and the work comes again as another job.
            self.workload.do(job.work if arrived[key] else 0)


class ModelRunner:
    """Give it every model before the first job. Seats that share a model share its actor and its judgments.

    Any thread may use it. Whichever waits for the models takes in the answers for all.
    """

    def __init__(self, home: Path, cluster: Cluster, reporter: Reporter) -> None:
        self.home, self._cluster, self.reporter = home, cluster, reporter
        self.models: dict[ModelSpec, LocalModel] = {}
        self.ranks = count(1)
        """Work that took its rank earlier goes first."""
        self._endpoints = EndpointPool(reporter)
        self._open: list[Request] = []
        self._failures: dict[bytes, str] = {}
        self._held, self._lock = ExitStack(), threading.RLock()
        self._private_calls: list[None] = []
        self._replies = 0

    @property
    def devices(self) -> list[Device]:
        return self._cluster.devices

    def host(self, model: "LocalModel") -> None:
        """A model that is both a member and a helper is placed as a member."""
        if model.spec not in self.models or not model.is_helper:
            self.models[model.spec] = model

    def connect(self, spec: ModelSpec, engine: EndpointEngine, name: str) -> None:
        self._held.enter_context(closing(engine))
        if (known := self._endpoints.endpoints.get(spec)) is None:
            self._endpoints.endpoints[spec] = Endpoint(engine, name)
        else:
            known.names.append(name)

    def spare(self, seats: int) -> None:
        """So many seats' endpoints may fail without stopping the work."""
        self._endpoints.spare_seats = seats

    @property
    def inferred(self) -> int:
        """How many prompts the models have been given."""
        return self._replies + (self.actors.inferred if self.models else 0)

    @property
    def loads(self) -> int:
        return self.actors.loads if self.models else 0

    @property
    def load_groups(self) -> list[set[ModelSpec]]:
        """There are several where the local models take turns on a device."""
        with self._lock:
            return self.actors.load_groups if self.models else []

    def warm(self) -> None:
        if self.models:
            self.actors.warm()

    @contextmanager
    def keeping_nothing(self) -> Iterator[None]:
        """While any thread is inside, no judgment is written to disk."""
        self._private_calls.append(None)
        try:
            yield
        finally:
            self._private_calls.pop()

    def known(self, keys: Collection[bytes]) -> Judgments:
        """What needs no model."""
        with self._lock:
            failures = self._failures
            return {**{key: failures[key] for key in failures.keys() & keys}, **self._cache.get(keys)}

    def ask(self, jobs: Sequence[Job], rank: int, workload: Workload) -> Request:
        """It does not wait. Call `collect` until the request is answered, or else `withdraw` it."""
        with self._lock:
            found = self.known(wanted := {job.key: job for job in jobs})
            request = Request(rank, workload, found, {key: job for key, job in wanted.items() if key not in found})
            coming = sum(job.work for key, job in wanted.items() if not found.get(key))
            workload.spare(sum(job.work for job in jobs) - coming)
            under_way = set[bytes]().union(*(each.missing for each in self._open))
            if new := [job for key, job in request.missing.items() if key not in under_way and job.spec in self.models]:
                self.actors.submit(new, rank)
            self._open += [request] if request.missing else []
            return request

    def collect(self, request: Request, *, waits: bool) -> None:
        """Keeps the models at work, and takes in what they have finished. Endpoints work only while it waits."""
        with self._lock:
            if request.is_lost:
                raise RunError("the models failed or were stopped during another call; try again")
            if not request.missing:
                return
            hosted = [job for job in request.missing.values() if job.spec not in self.models]
            try:
                if self.models:
                    self._take(self.actors.collect(waits=waits and not hosted), is_hosted=False)
                if waits and hosted:
                    self._replies += len(hosted)
                    self._take(self._endpoints.run(hosted), is_hosted=True)
            except BaseException:
                # Whose jobs went with it cannot be known, and they must not be waited for.
                for each in self._open:
                    each.is_lost = True
                self.withdraw(self._open)
                raise

    def withdraw(self, requests: Collection[Request]) -> None:
        with self._lock:
            self._open = [each for each in self._open if each not in requests]
            if self.models:
                self.actors.keep_only(set[bytes]().union(*(each.missing for each in self._open)))

    def _take(self, arrivals: Iterable[tuple[ModelSpec, Judgments]], *, is_hosted: bool) -> None:
        for _, arrived in arrivals:
            self._failures |= {key: cause for key, cause in arrived.items() if isinstance(cause, str)}
            self._cache.put(
                {key: judgment for key, judgment in arrived.items() if not isinstance(judgment, str)},
                is_hosted=is_hosted,
                on_disk=not self._private_calls,
            )
            for request in self._open:
                request.take(arrived)
            self._open = [request for request in self._open if request.missing]

    @property
    def has_failures(self) -> bool:
        return bool(self._failures)

    def forget_failures(self) -> None:
        """A failed job is not cached, and is not tried again until this is called."""
        self._failures = {}

    def close(self) -> None:
        self._held.close()

    @cached_property
    def _cache(self) -> JudgmentCache:
        return self._held.enter_context(closing(JudgmentCache(self.home)))

    @cached_property
    def actors(self) -> "ActorPool":
        # This brings in the hub's client, which a committee of recordings does without.
        from farm.cluster.pool import ActorPool

        footprints = [model.footprint for model in self.models.values()]
        return ActorPool(self._cluster, footprints, self.reporter, self._check_disk)

    def _check_disk(self) -> None:
        check_disk(sum({spec.model: model.bytes_to_download for spec, model in self.models.items()}.values()))
