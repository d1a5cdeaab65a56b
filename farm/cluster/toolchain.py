"""What a GPU needs of its machine: a driver for the CUDA build, kernels for the card, and the tools that compile more.

It imports no library, so that an installer can run it. As a module, it fails with the reason not to install vLLM.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from farm.engines.registry import ENGINES

# With less than this free, a card cannot hold the `small` committee's largest model, so the CPU serves better.
LEAST_GPU_GIB = 6
ON_THE_CPU = 'To use the CPU on purpose, set CUDA_VISIBLE_DEVICES=""'
# The oldest driver that runs each major release of CUDA.
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
# What the pinned release of vLLM is built for.
_VLLM_CUDA, _VLLM_NEWEST_PYTHON = "13.0", (3, 14)


class _NoCard(Exception):
    pass


class _BrokenDriver(Exception):
    pass


def _cards(*fields: str) -> list[list[str]]:
    """What nvidia-smi says of each card."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        raise _NoCard("CUDA_VISIBLE_DEVICES hides every card")
    if (tool := shutil.which("nvidia-smi")) is None:
        raise _NoCard("there is no NVIDIA card with a driver here (nvidia-smi is not on the PATH)")
    try:
        query = [tool, f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
        asked = subprocess.run(query, capture_output=True, text=True, timeout=30, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _BrokenDriver(f"nvidia-smi does not answer ({error}); reload the NVIDIA driver") from error
    rows = [line.split(", ", len(fields) - 1) for line in asked.stdout.splitlines()]
    cards = [row for row in rows if len(row) == len(fields) and re.fullmatch(r"\d+(\.\d+)+", row[0])]
    if cards and not asked.returncode:
        return cards
    said = " ".join((asked.stdout + asked.stderr).split())[:200]
    # The tool is often installed where there is no card, as on a cluster's login node.
    if any(Path("/dev").glob("nvidia[0-9]*")) or "mismatch" in said:
        raise _BrokenDriver(f"the NVIDIA driver does not work ({said}); reinstall it, and reboot")
    raise _NoCard(f"nvidia-smi finds no card ({said})")


def _check_driver(driver: str, name: str, cuda_build: str, remedy: str) -> None:
    if int(driver.partition(".")[0]) < (oldest := _OLDEST_DRIVER.get(int(cuda_build.partition(".")[0]), 0)):
        raise _BrokenDriver(
            f"its {name} has the driver {driver}, and a build for CUDA {cuda_build} needs {oldest} or newer; {remedy}"
        )


def driver_trouble(cuda_build: str | None) -> str | None:
    """For a torch that sees no GPU. None if the machine has none, or the user has hidden it."""
    try:
        driver, name = _cards("driver_version", "name")[0]
        if cuda_build is None:
            return f"it has a {name}, but torch is a build for the CPU; install torch's CUDA build. {ON_THE_CPU}"
        remedy = "update the driver, or install builds of torch and vLLM for an older CUDA"
        _check_driver(driver, name, cuda_build, remedy)
    except _NoCard:
        return None
    except _BrokenDriver as error:
        return f"{error}. {ON_THE_CPU}"
    return f"torch cannot open its {name}; check CUDA_VISIBLE_DEVICES, or a container's --gpus. {ON_THE_CPU}"


def capability_trouble(name: str, capability: float, architectures: Sequence[str]) -> str | None:
    """`architectures` are those of torch's build, such as sm_86. Torch opens a card for which it has no kernel."""
    found = (re.match(r"(sm|compute)_(\d+)", each) for each in architectures)
    built = [(each[1], int(each[2]) / 10) for each in found if each]
    # A binary runs on later cards of its own generation, and `compute` code on any later card.
    if not built or any(
        its <= capability and (form == "compute" or its // 1 == capability // 1) for form, its in built
    ):
        return None
    listed = ", ".join(map(str, sorted({its for _, its in built})))
    return (
        f"its {name} has compute capability {capability}, and torch's build has kernels for {listed}; "
        "install a build of torch for that card"
    )


def compiler_trouble() -> str | None:
    """On a GPU, vLLM builds Triton's launcher as it first loads a model."""
    lacking = []
    if not any(shutil.which(name) for name in (os.environ.get("CC", "").split()[:1] or ["gcc", "clang"])):
        lacking.append("a C compiler (`apt install build-essential`, or set CC)")
    if not Path(sysconfig.get_paths()["include"], "Python.h").exists():
        lacking.append(f"Python.h (`apt install python{sys.version_info.major}.{sys.version_info.minor}-dev`)")
    return f"vLLM needs {' and '.join(lacking)} on a GPU" if lacking else None


def vllm_trouble() -> str | None:
    """Why vLLM would be of no use on this machine."""
    if sys.platform != "linux":
        return "it runs only on Linux"
    try:
        driver, name = _cards("driver_version", "name")[0]
        # First, since an old driver cannot be asked for the compute capability.
        _check_driver(driver, name, _VLLM_CUDA, "update the driver")
        troubles = [_card_trouble(*card) for card in _cards("compute_cap", "memory.total", "name")]
    except (_NoCard, _BrokenDriver) as error:
        return str(error)
    if all(troubles):
        return troubles[0]
    if sys.version_info[:2] > _VLLM_NEWEST_PYTHON:
        return "it needs Python {}.{} or older; delete .venv, and set PYTHON to one".format(*_VLLM_NEWEST_PYTHON)
    return compiler_trouble()


def _card_trouble(capability: str, mebibytes: str, name: str) -> str | None:
    if float(capability) < (least := ENGINES["vllm"].least_capability):
        return f"the {name} has compute capability {capability}, and it takes {least}"
    # A card that shares the machine's memory gives no figure.
    if mebibytes.isdecimal() and (gib := int(mebibytes) / 1024) < LEAST_GPU_GIB:
        return f"the {name} has {gib:.1f} GiB, and it takes {LEAST_GPU_GIB}"
    return None


if __name__ == "__main__":
    sys.exit(vllm_trouble())
