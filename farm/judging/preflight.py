"""What can go wrong with a machine or a committee, found before anything is downloaded. Each fault names its remedy."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from farm.cluster.hardware import Device
from farm.config.committees import CommitteeConfig
from farm.engines.registry import AUTO, ENGINES, Source
from farm.errors import RunError
from farm.progress import Reporter

_SPARE_DISK_BYTES = 2**28


def preflight(
    committee: CommitteeConfig, devices: Sequence[Device], reporter: Reporter, *, is_named: bool = True
) -> None:
    """Placement then checks the memory, and `check_disk` the room for the weights. Both need only the configs."""
    from farm.engines.checkpoints.hub import gated_message, is_gated

    local, faults = [each for each in committee.assessors if each.source is Source.LOCAL], []
    if trouble := devices[0].gpu_trouble:
        # Only the default committee, on a laptop whose card is too weak for it, is meant for the CPU.
        if is_named or not devices[0].has_weak_gpu:
            raise RunError(f"this machine's GPU cannot be used: {trouble}.")
        reporter.note(f"Warning: the models will run on the CPU, since {trouble}.")
    compiling = {name for name, entry in ENGINES.items() if entry.compiles_kernels}
    for device in devices:
        engines = compiling.intersection(device.engines)
        if device.compiler_trouble and engines and any(e.engine in (AUTO, *engines) for e in local):
            faults.append(f'{device.compiler_trouble}, or else `engine = "torch"` in each entry')
    on_hub = (each for each in local if not (committee.folder / (each.model or "")[:255]).exists())
    faults += (gated_message(each.model or "") for each in on_hub if is_gated(each.model or "", each.revision))
    if faults:
        raise RunError(". ".join(dict.fromkeys(faults)) + ".")


def check_disk(needed_bytes: int) -> None:
    from huggingface_hub.constants import HF_HUB_CACHE

    cache = Path(HF_HUB_CACHE).absolute()
    free = shutil.disk_usage(next(folder for folder in (cache, *cache.parents) if folder.exists())).free
    if needed_bytes and needed_bytes + _SPARE_DISK_BYTES > free:
        raise RunError(
            f"the models need {needed_bytes / 1e9:.1f} GB more on disk, and {cache} has {free / 1e9:.1f} GB free. "
            "Make room, or set HF_HOME to a folder on a larger disk."
        )
