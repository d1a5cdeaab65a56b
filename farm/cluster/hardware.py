"""What a machine offers to models. Run as a module, it prints its GPUs."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from farm.cluster.toolchain import ON_THE_CPU, compiler_trouble, driver_trouble
from farm.engines.base import DeviceKind
from farm.engines.cpu_features import cpu_features
from farm.engines.registry import REFERENCE, installed_engines

GIB = 2**30
# With less than this free, a card cannot hold the `small` committee's largest model, so the CPU serves better.
LEAST_GPU_MEMORY = 6 * GIB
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
    has_small_gpu: bool = False
    """The trouble is only that too little of its memory is free."""
    compiler_trouble: str | None = None
    """For a GPU: why kernels could not be compiled for it, with the remedy."""


def survey() -> list[Device]:
    """The GPUs that this process can use; failing those, main memory."""
    import torch

    host = replace(main_memory(), bfloat16=False, int8=False)
    if torch.cuda.is_available():
        # Asking for free memory opens a context that keeps some of it, so a child asks.
        found = json.loads(subprocess.check_output([sys.executable, "-m", __name__]))
        if gpus := [gpu for gpu in found if gpu["free"] >= LEAST_GPU_MEMORY]:
            card = replace(
                host, kind="cuda", cores=max(1, host.cores // len(gpus)), compiler_trouble=compiler_trouble()
            )
            return [replace(card, **gpu) for gpu in gpus]
        most = max((gpu["free"] for gpu in found), default=0) / GIB
        trouble = f"its GPU has {most:.1f} GiB free, and it takes {LEAST_GPU_MEMORY // GIB}; end what else runs there"
        return [replace(main_memory(), gpu_trouble=f"{trouble}. {ON_THE_CPU}", has_small_gpu=True)]
    if torch.backends.mps.is_available():
        # macOS compresses and swaps on demand, so its "available" figure is far too low.
        return [replace(host, name="Apple GPU", kind="mps", free=torch.mps.recommended_max_memory())]
    return [replace(main_memory(), gpu_trouble=driver_trouble(torch.version.cuda))]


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


def _describe_gpu(index: int) -> dict[str, Any]:
    import torch

    try:
        free, total = torch.cuda.mem_get_info(index)
    except RuntimeError:
        # The card is full, or another process has it to itself.
        return {"free": 0}
    bfloat16 = torch.cuda.get_device_capability(index)[0] >= 8
    return {"name": torch.cuda.get_device_name(index), "total": total, "free": free, "bfloat16": bfloat16}


if __name__ == "__main__":
    import torch

    print(json.dumps([_describe_gpu(index) for index in range(torch.cuda.device_count())]))
