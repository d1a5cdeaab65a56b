"""What a GPU needs of its machine: a driver for the installed CUDA build, and the tools that compile kernels."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

# The oldest driver that runs each major release of CUDA.
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
ON_THE_CPU = 'To use the CPU on purpose, set CUDA_VISIBLE_DEVICES=""'


def driver_trouble(cuda_build: str | None) -> str | None:
    """For a torch that sees no GPU. None if the machine has none, or the user has hidden it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or (tool := shutil.which("nvidia-smi")) is None:
        return None
    try:
        query = [tool, "--query-gpu=driver_version,name", "--format=csv,noheader"]
        asked = subprocess.run(query, capture_output=True, text=True, timeout=30, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"nvidia-smi does not answer ({error}); reload the NVIDIA driver. {ON_THE_CPU}"
    driver, _, name = asked.stdout.strip().partition("\n")[0].partition(", ")
    if asked.returncode or not driver[:1].isdecimal():
        said = " ".join((asked.stdout + asked.stderr).split())[:200]
        # The tool is often installed where there is no card, as on a cluster's login node.
        has_card = any(Path("/dev").glob("nvidia[0-9]*")) or "mismatch" in said
        return f"the NVIDIA driver does not work ({said}); reinstall it, and reboot. {ON_THE_CPU}" if has_card else None
    if cuda_build is None:
        return f"it has a {name}, but torch is a build for the CPU; install torch's CUDA build. {ON_THE_CPU}"
    oldest = _OLDEST_DRIVER.get(int(cuda_build.partition(".")[0]), 0)
    if int(driver.partition(".")[0]) < oldest:
        return (
            f"its {name} has the driver {driver}, and torch's build for CUDA {cuda_build} needs {oldest} or newer; "
            f"update the driver, or install builds of torch and vLLM for an older CUDA. {ON_THE_CPU}"
        )
    return f"torch cannot open its {name}; check CUDA_VISIBLE_DEVICES, or a container's --gpus. {ON_THE_CPU}"


def compiler_trouble() -> str | None:
    """On a GPU, vLLM builds Triton's launcher as it first loads a model."""
    lacking = []
    if not any(shutil.which(name) for name in (os.environ.get("CC", "").split()[:1] or ["gcc", "clang"])):
        lacking.append("a C compiler (`apt install build-essential`, or set CC)")
    if not Path(sysconfig.get_paths()["include"], "Python.h").exists():
        lacking.append(f"Python.h (`apt install python{sys.version_info.major}.{sys.version_info.minor}-dev`)")
    return f"vLLM needs {' and '.join(lacking)} on a GPU" if lacking else None
