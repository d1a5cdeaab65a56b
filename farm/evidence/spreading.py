"""Indexes documents on every node of a Ray cluster that the user gives."""

from pathlib import Path
from queue import SimpleQueue
from typing import Any

from farm.cluster.connection import Cluster
from farm.config.policies import PolicyFile
from farm.errors import FarmError, RunError
from farm.evidence.embedding import embedder_for
from farm.evidence.indexing import Indexed, Indexer
from farm.evidence.loading import MOST_READERS
from farm.extraction.blocks import Unreadable


class _Node:
    def __init__(self, policy: PolicyFile) -> None:
        self._indexer = Indexer(embedder_for(policy))

    def index(self, data: bytes, suffix: str) -> Indexed | Unreadable | FarmError:
        try:
            return self._indexer.index(data, suffix)
        except (Unreadable, FarmError) as error:
            return error


class SpreadIndexer:
    """The nodes get each file's bytes, so they need no shared disk."""

    def __init__(self, policy: PolicyFile, home: Path, address: str) -> None:
        import ray

        self._cluster, self._free = Cluster(home, address), SimpleQueue[Any]()
        try:
            nodes = {site.node: site for site in self._cluster.sites}.values()
        except FarmError:
            self.close()
            raise
        options = {"num_cpus": 0, "max_concurrency": MOST_READERS}
        actors = [ray.remote(_Node).options(scheduling_strategy=it.strategy, **options).remote(policy) for it in nodes]
        # One more than its cores, so that a node has a file at hand while another is on its way.
        turns = [min(site.device.cores + 1, MOST_READERS) for site in nodes]
        for turn in range(max(turns)):
            for actor in (actor for actor, its in zip(actors, turns, strict=True) if turn < its):
                self._free.put(actor)
        self.threads = sum(turns)

    def index(self, data: bytes, suffix: str) -> Indexed:
        import ray

        actor = self._free.get()
        try:
            result: Indexed | Exception = ray.get(actor.index.remote(data, suffix))
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise RunError(f"a node failed while indexing ({cause}); give the same command again to go on") from error
        finally:
            self._free.put(actor)
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._cluster.close()
