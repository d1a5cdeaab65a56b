"""The Ray cluster that a command uses, and the sites on it where models can run."""

import logging
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from subprocess import Popen
from threading import current_thread, main_thread
from typing import Any

from farm.cluster.embedded import start_embedded_ray
from farm.cluster.hardware import Device, survey
from farm.errors import RunError

_RESERVATION_SECONDS = 60


@dataclass(frozen=True)
class Site:
    """A device, and the scheduling strategy that puts an actor on it."""

    device: Device
    strategy: Any
    is_gpu: bool
    node: str


def _survey_here() -> tuple[str, Device]:
    import ray

    node = ray.get_runtime_context().get_node_id()
    return node, replace(survey()[0], node=node, card=os.environ.get("CUDA_VISIBLE_DEVICES", ""))


class Cluster:
    """An embedded Ray starts only when `sites` is first read, so a fully cached run never starts it."""

    def __init__(self, home: Path, address: str | None = None) -> None:
        self._home = home
        self.address = address
        self._connected = False
        self._reaper: Popen[bytes] | None = None
        self._starter = ThreadPoolExecutor(1)

    @cached_property
    def devices(self) -> list[Device]:
        return survey() if self.address is None else [site.device for site in self.sites]

    @cached_property
    def sites(self) -> list[Site]:
        self._connect()
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        strategies = self._reserve_gpus()
        is_gpu = bool(strategies)
        if not is_gpu:
            nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
            strategies = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
            if not nodes:
                raise RunError(f"the Ray cluster at {self.address} has no node with a CPU or a GPU")
            if self.address is None:
                return [Site(self.devices[0], strategies[0], is_gpu, nodes[0]["NodeID"])]
        probe = ray.remote(max_calls=1, num_cpus=0, num_gpus=int(is_gpu))(_survey_here)
        try:
            found = ray.get([probe.options(scheduling_strategy=where).remote() for where in strategies])
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise RunError(f"cannot survey the cluster; every node needs astral-farm: {cause}") from error
        neighbours = Counter(node for node, _ in found)
        sites = [
            Site(_share_of(device, neighbours[node]), where, is_gpu, node)
            for (node, device), where in zip(found, strategies, strict=True)
        ]
        return [site for site in sites if site.device.kind == "cuda"] or sites

    @property
    def _gpus(self) -> int | None:
        """With None, Ray counts them."""
        return None if self.devices[0].kind == "cuda" else 0

    def is_elsewhere(self, site: Site) -> bool:
        import ray

        return bool(site.node != ray.get_runtime_context().get_node_id())

    def drop_lost_sites(self) -> bool:
        """Whether any site's node has died. A plan that was made for the sites before is then void."""
        import ray

        alive = {node["NodeID"] for node in ray.nodes() if node["Alive"]}
        before, self.sites = self.sites, [site for site in self.sites if site.node in alive]
        if not self.sites:
            raise RunError("every node that could run a model is lost; give the same command again to resume")
        return len(self.sites) < len(before)

    def close(self) -> None:
        if self._connected:
            import ray

            ray.shutdown()
            self._connected = False
        if self._reaper is not None:
            self._reaper.communicate()
            self._reaper = None
        self._starter.shutdown()

    def _connect(self) -> None:
        if "ray" in sys.modules and sys.modules["ray"].is_initialized() and not self._connected:
            raise RunError("this process uses Ray already; close the other committee, or share it between threads")
        self._connected = True
        if self.address is None:
            start = partial(start_embedded_ray, self._home, gpus=self._gpus)
            # Linux ends Ray's processes with the thread that started them, and a caller's own may be short-lived.
            self._reaper = start() if current_thread() is main_thread() else self._starter.submit(start).result()
            return
        import ray

        try:
            ray.init(address=self.address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise RunError(f"cannot join the Ray cluster at {self.address}: {error}") from error

    def _reserve_gpus(self) -> list[Any]:
        """A placement group for each free GPU: only within one do fractions land on a known card."""
        import ray
        from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

        if not ray.cluster_resources().get("GPU"):
            return []
        free = max(1, int(ray.available_resources().get("GPU", 0)))
        groups = [ray.util.placement_group([{"GPU": 1}]) for _ in range(free)]
        waiting = [group.ready() for group in groups]
        ready, _ = ray.wait(waiting, num_returns=free, timeout=_RESERVATION_SECONDS)
        if not ready:
            raise RunError(f"no GPU of the Ray cluster came free in {_RESERVATION_SECONDS} seconds")
        return [PlacementGroupSchedulingStrategy(group, 0) for group in ray.get(ready)]


def _share_of(device: Device, neighbours: int) -> Device:
    """Each survey saw its whole node's cores, and without a real GPU, its whole memory too."""
    free = device.free if device.kind == "cuda" else device.free // neighbours
    return replace(device, free=free, cores=max(1, device.cores // neighbours))
