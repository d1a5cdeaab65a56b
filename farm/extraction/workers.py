"""Files are parsed in other processes, under limits on memory and time, so that no file can end a run."""

import os
import pickle
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from farm.errors import RunError
from farm.extraction.blocks import Unreadable

MAX_MEMORY = 900 * 2**20
# Of processor time, so that a busy machine refuses nothing that an idle one reads.
MAX_SECONDS_A_STEP, _BYTES_A_SECOND = 6, 2**20
_DEEPEST = 10_000
_TOO_LARGE = f"it is broken, or too large: it cannot be read in {MAX_MEMORY // 2**20} MiB of memory"
_Result = TypeVar("_Result")


class Workers:
    """Any thread may call it. It starts one process for each call that overlaps the others."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._all: set[subprocess.Popen[bytes]] = set()

    def run(self, read: Callable[..., _Result], data: bytes, *arguments: object) -> _Result:
        """Gives `read(data, *arguments, progress)`. The time limit begins anew whenever that calls `progress`."""
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = self._start()
        assert worker.stdin is not None
        assert worker.stdout is not None
        try:
            pickle.dump((read, data, arguments), worker.stdin)
            worker.stdin.flush()
            result: _Result | Unreadable = pickle.load(worker.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError) as error:
            status = worker.wait()
            self._end(worker)
            if status == 1:
                raise RunError(
                    f"the readers do not start; check the installation with `python -m {__name__}`"
                ) from error
            is_slow = status == -signal.SIGPROF
            raise Unreadable("it is too large or intricate to read in time" if is_slow else _TOO_LARGE) from error
        if isinstance(result, Unreadable):
            self._end(worker) if str(result) == _TOO_LARGE else self._idle.append(worker)
            raise result
        self._idle.append(worker)
        return result

    def close(self) -> None:
        self._idle.clear()
        for worker in list(self._all):
            self._end(worker)

    def _start(self) -> "subprocess.Popen[bytes]":
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "OMP_NUM_THREADS": "1"},
            # Ctrl-C is for the command, which then ends its workers.
            start_new_session=True,
        )
        self._all.add(worker)
        return worker

    def _end(self, worker: "subprocess.Popen[bytes]") -> None:
        self._all.discard(worker)
        worker.kill()
        with suppress(OSError, ValueError), worker:
            pass


class _Allowance:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._renewed = seconds, 0.0

    def renew(self) -> None:
        if (now := time.monotonic()) > self._renewed + 0.1:
            self._renewed = now
            signal.setitimer(signal.ITIMER_PROF, self._seconds)


def _serve() -> None:
    calls, answers = os.fdopen(sys.stdin.fileno(), "rb"), os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.setrecursionlimit(_DEEPEST)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # It fails where a lower limit is set already, and on macOS.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    while calls.peek(1):
        result: Any = Unreadable(_TOO_LARGE)
        try:
            read, data, arguments = pickle.load(calls)
            (allowance := _Allowance(MAX_SECONDS_A_STEP + len(data) / _BYTES_A_SECOND)).renew()
            result = read(data, *arguments, allowance.renew)
        except Unreadable as refusal:
            result = Unreadable(str(refusal))
        except MemoryError:
            pass
        pickle.dump(result, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
