"""Ends the given processes once its input closes, as it does when the command that started it dies in any way.

Most of Ray dies with its parent, but its runtime agent would linger for a minute.
"""

import sys
from contextlib import suppress

import psutil

if __name__ == "__main__":
    # psutil notes each one's start time now, and later spares any other process that has got its id.
    processes = []
    for pid in sys.argv[1:]:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(pid)))
    sys.stdin.read()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
