"""What a machine offers to models. Run as a module, it prints its GPUs."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from farm.cluster.toolchain import LEAST_GPU_GIB, ON_THE_CPU, capability_trouble, compiler_trouble, driver_trouble
from farm.engines.base import DeviceKind
from farm.engines.cpu.features import cpu_features
from farm.engines.registry import REFERENCE, installed_engines

GIB = 2**30
_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@dataclass(frozen=True)
class Device:
    """A GPU, or the main memory of a machine without one. `cores` is its share of the machine's."""

    name: str
    kind: DeviceKind
    total: int
    free: int
    cores: int
    engines: tuple[str, ...] = (REFERENCE,)
    """The local engines that its machine has installed."""
    bfloat16: bool = False
    int8: bool = False
    node: str = ""
    card: str = ""
    """What CUDA_VISIBLE_DEVICES calls it, on a cluster."""
    gpu_trouble: str | None = None
    """For main memory: why the machine's GPU is not used, with the remedy."""
    has_weak_gpu: bool = False
    """The trouble is only that the card is too small, too full or too old."""
    compiler_trouble: str | None = None
    """For a GPU: why kernels could not be compiled for it, with the remedy."""
    capability: float = 0
    """For a GPU: its compute capability."""
    host_free: int | None = None
    """For a GPU: the free main memory of its machine, which all of that machine's cards share."""


def survey() -> list[Device]:
    """The GPUs that this process can use; failing those, main memory."""
    import torch

    if torch.cuda.is_available():
        # Asking for free memory opens a context that keeps some of it, so a child asks.
        return usable_gpus(json.loads(subprocess.check_output([sys.executable, "-m", __name__])))
    if torch.backends.mps.is_available():
        # macOS compresses and swaps on demand, so its "available" figure is far too low.
        free = torch.mps.recommended_max_memory()
        return [replace(main_memory(), name="Apple GPU", kind="mps", free=free, bfloat16=False, int8=False)]
    return [replace(main_memory(), gpu_trouble=driver_trouble(torch.version.cuda))]


def usable_gpus(described: Sequence[dict[str, Any]]) -> list[Device]:
    """Where there is none, main memory with the reason."""
    host, gpus = main_memory(), [gpu for gpu in described if not gpu["gpu_trouble"]]
    if not gpus:
        return [replace(host, gpu_trouble=f"{described[0]['gpu_trouble']}. {ON_THE_CPU}", has_weak_gpu=True)]
    card = replace(host, kind="cuda", int8=False, host_free=host.free, compiler_trouble=compiler_trouble())
    return [replace(card, cores=max(1, host.cores // len(gpus)), **gpu) for gpu in gpus]


def main_memory() -> Device:
    features = cpu_features()
    return Device("CPU", "cpu", *_memory(), _cores(), installed_engines(), features.bfloat16, features.int8)


def _limits(name: str, controller: str) -> Iterator[list[str]]:
    """The file of that name in this process's control group and in each one above it, as a scheduler's job has."""
    listing = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in listing):
        if controllers == "" or controller in controllers.split(","):
            below = Path(group.lstrip("/"))
            files = (_GROUPS / controllers / folder / name for folder in (below, *below.parents))
            yield from (path.read_text().split() for path in files if path.exists())


def _memory() -> tuple[int, int]:
    memory = psutil.virtual_memory()
    limits = (words[0] for name in ("memory.max", "memory.limit_in_bytes") for words in _limits(name, "memory"))
    total = min([memory.total, *(int(limit) for limit in limits if limit != "max")])
    return total, min(total - psutil.Process().memory_info().rss, memory.available)


def _cores() -> int:
    # A core's second hardware thread adds nothing to a matrix product.
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    limits += (max(1, int(quota) // int(period)) for quota, period in _limits("cpu.max", "cpu") if quota != "max")
    return min(limits)


def describe_gpu(index: int) -> dict[str, Any]:
    """As fields of a `Device`."""
    import torch

    name, (major, minor) = torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index)
    capability = (10 * major + minor) / 10
    if trouble := capability_trouble(name, capability, torch.cuda.get_arch_list()):
        return {"gpu_trouble": trouble}
    try:
        free, total = torch.cuda.mem_get_info(index)
    except RuntimeError:
        # The card is full, or another process has it to itself.
        free = total = 0
    if free < LEAST_GPU_GIB * GIB:
        trouble = f"its {name} has {free / GIB:.1f} GiB free, and it takes {LEAST_GPU_GIB}; end what else runs there"
    described = {"name": name, "total": total, "free": free, "capability": capability, "bfloat16": major >= 8}
    return described | {"gpu_trouble": trouble}


if __name__ == "__main__":
    import torch

    print(json.dumps([describe_gpu(index) for index in range(torch.cuda.device_count())]))
