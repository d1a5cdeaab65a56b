"""What a device does at its best, against which the models' work is set."""

import time
from collections.abc import Callable

import torch

from farm.engines.base import DeviceKind, Precision

# Long enough for a card's clock to settle under its power limit.
_SECONDS = 1
_SIZES = {"cpu": 1024, "mps": 4096, "cuda": 8192}


def seconds_of(work: Callable[[], object], device: DeviceKind) -> float:
    """Until the device has done it, and not only been given it."""
    wait = torch.get_device_module(device).synchronize
    wait()
    started = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - started


def matrix_rate(device: DeviceKind, precision: Precision, threads: int) -> float:
    """The operations that it does in a second, in products of large square matrices."""
    torch.set_num_threads(threads)
    matrix = torch.randn(size := _SIZES[device], size, device=device, dtype=getattr(torch, precision))

    def seconds_for(count: int) -> float:
        return seconds_of(lambda: [(matrix @ matrix).shape for _ in range(count)], device)

    seconds_for(1)
    repeats = 1 + int(_SECONDS / seconds_for(1))
    return 2 * size**3 * repeats / seconds_for(repeats)
