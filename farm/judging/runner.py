"""Runs jobs: from the cache where it can, and on actors or endpoints where it must."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from farm.cluster.connection import Cluster
from farm.cluster.footprint import Footprint
from farm.cluster.hardware import Device
from farm.engines.base import EndpointEngine, ModelSpec
from farm.engines.endpoint_pool import Endpoint, EndpointPool
from farm.engines.jobs import Backend, Job, Judgments
from farm.engines.registry import ENGINES, Source
from farm.judging.cache import JudgmentCache
from farm.judging.preflight import check_disk
from farm.progress import Reporter

if TYPE_CHECKING:
    from farm.cluster.pool import ActorPool
    from farm.judging.models import LocalModel


class ModelRunner:
    """Give it every model before the first job. Seats that share a model share its actor and its judgments."""

    def __init__(self, home: Path, cluster: Cluster, reporter: Reporter) -> None:
        self.home, self._cluster, self._reporter = home, cluster, reporter
        self._footprints: dict[ModelSpec, Footprint] = {}
        self.models: dict[ModelSpec, LocalModel] = {}
        self._endpoints = EndpointPool(reporter)
        self._failures: dict[bytes, str] = {}
        self._held = ExitStack()
        self._private_calls: list[None] = []
        self.inferred = 0
        """How many prompts were not in the cache."""

    @property
    def devices(self) -> list[Device]:
        return self._cluster.devices

    def host(self, model: "LocalModel") -> None:
        """A model that is both a member and a helper is placed as a member."""
        if model.spec not in self.models or not model.is_helper:
            self.models[model.spec], self._footprints[model.spec] = model, model.footprint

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
    def loads(self) -> int:
        return self.actors.loads if self._footprints else 0

    @property
    def load_groups(self) -> list[set[ModelSpec]]:
        """There are several where the local models take turns on a device."""
        return self.actors.load_groups if self._footprints else []

    def warm(self) -> None:
        if self._footprints:
            self.actors.warm()

    @contextmanager
    def keeping_nothing(self) -> Iterator[None]:
        """While any thread is inside, no judgment is written to disk."""
        self._private_calls.append(None)
        try:
            yield
        finally:
            self._private_calls.pop()

    def infer(self, wanted: Iterable[Job]) -> Judgments:
        if not (jobs := {job.key: job for job in wanted}):
            return {}
        failures = self._failures
        judgments: Judgments = {**{key: failures[key] for key in jobs if key in failures}, **self._cache.get(jobs)}
        missing = [job for key, job in jobs.items() if key not in judgments]
        for model, count in Counter(job.spec.model for job in missing).items():
            self._reporter.expect(model, count)
        by_backend: dict[Backend, list[Job]] = {}
        for job in missing:
            is_local = ENGINES[job.spec.engine].source is Source.LOCAL
            by_backend.setdefault(self.actors if is_local else self._endpoints, []).append(job)
        for spec, arrived in (batch for backend, its in by_backend.items() for batch in backend.run(its)):
            failures |= {key: cause for key, cause in arrived.items() if isinstance(cause, str)}
            self._cache.put(
                {key: judgment for key, judgment in arrived.items() if not isinstance(judgment, str)},
                is_hosted=ENGINES[spec.engine].source is Source.ENDPOINT,
                on_disk=not self._private_calls,
            )
            judgments.update(arrived)
            self._reporter.advance(spec.model, len(arrived))
        self.inferred += len(missing)
        return judgments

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

        return ActorPool(self._cluster, list(self._footprints.values()), self._reporter, self._check_disk)

    def _check_disk(self) -> None:
        check_disk(sum({spec.model: model.bytes_to_download for spec, model in self.models.items()}.values()))
