"""Runs `astral` as a user would, and measures the whole process. Run as a module, it is the parent that measures."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from farm.errors import RunError


class Usage(NamedTuple):
    seconds: float
    """Of the processor's time, which other work on the machine hardly changes."""
    elapsed: float
    peak_bytes: int


def measure_command(*arguments: str | Path) -> Usage:
    """Through a small parent, since a child's peak memory starts from that of the process that made it."""
    done = subprocess.run([sys.executable, "-m", __name__, *arguments], capture_output=True, check=False)
    if done.returncode:
        raise RunError(f"astral {arguments[0]} failed: {done.stderr.decode(errors='replace')[-500:]}")
    seconds, elapsed, peak = done.stdout.split()
    return Usage(float(seconds), float(elapsed), int(peak) * (1 if sys.platform == "darwin" else 1024))


if __name__ == "__main__":
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "farm", *sys.argv[1:]], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    print(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss)
    sys.exit(status != 0)
