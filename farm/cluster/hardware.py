"""What a machine offers to models. Run as a module, it prints its GPUs."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from farm.engines.base import DeviceKind
from farm.engines.cpu_features import cpu_features
from farm.engines.registry import REFERENCE, installed_engines

GIB = 2**30
# With less than this free, a card cannot hold the `small` committee's largest model, so the CPU serves better.
LEAST_GPU_MEMORY = 6 * GIB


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


def survey() -> list[Device]:
    """The GPUs that this process can use; failing those, main memory."""
    import torch

    host = replace(main_memory(), bfloat16=False, int8=False)
    if torch.cuda.is_available():
        # Asking for free memory opens a context that keeps some of it, so a child asks.
        found = json.loads(subprocess.check_output([sys.executable, "-m", __name__]))
        if gpus := [gpu for gpu in found if gpu["free"] >= LEAST_GPU_MEMORY]:
            return [replace(host, kind="cuda", cores=max(1, host.cores // len(gpus)), **gpu) for gpu in gpus]
    if torch.backends.mps.is_available():
        # macOS compresses and swaps on demand, so its "available" figure is far too low.
        return [replace(host, name="Apple GPU", kind="mps", free=torch.mps.recommended_max_memory())]
    return [main_memory()]


def main_memory() -> Device:
    features = cpu_features()
    return Device("CPU", "cpu", *_memory(), _cores(), installed_engines(), features.bfloat16, features.int8)


def _container_limit(name: str) -> list[str]:
    path = Path("/sys/fs/cgroup", name)
    return path.read_text().split() if path.exists() else ["max"]


def _memory() -> tuple[int, int]:
    memory, (limit,) = psutil.virtual_memory(), _container_limit("memory.max")
    total = memory.total if limit == "max" else min(memory.total, int(limit))
    return total, min(total, memory.available)


def _cores() -> int:
    # A core's second hardware thread adds nothing to a matrix product.
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    if (quota := _container_limit("cpu.max"))[0] != "max":
        limits.append(max(1, int(quota[0]) // int(quota[1])))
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
