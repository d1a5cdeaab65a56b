"""A benchmark's result, and the means of keeping its two sides from helping or hindering each other."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, ParamSpec, TypeVar

import psutil

_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")


@dataclass(frozen=True)
class Ratio:
    what: str
    against: str
    ours: float
    theirs: float
    unit: str
    note: str = ""

    @property
    def value(self) -> float:
        return self.ours / self.theirs


def timed(work: Callable[[], _Result]) -> tuple[_Result, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


class Times(NamedTuple):
    elapsed: float
    processor: float
    """Of this process and all under it. Other work on the machine hardly changes it."""


def processor_seconds() -> float:
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def measured(work: Callable[[], _Result]) -> tuple[_Result, Times]:
    before, (result, elapsed) = processor_seconds(), timed(work)
    return result, Times(elapsed, processor_seconds() - before)


def alone(work: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
    """In a process of its own, since an engine tunes the allocator and the thread pools of the one that it is in."""
    # vLLM logs to the standard output, which is for the results.
    with ProcessPoolExecutor(1, get_context("spawn"), os.dup2, (2, 1)) as process:
        return process.submit(work, *args, **kwargs).result()


@contextmanager
def cold_home() -> Iterator[Path]:
    """An empty cache and throw-away keys. The user's own are neither read nor written."""
    before = os.environ.get("ASTRAL_HOME", "")
    with TemporaryDirectory(prefix="astral-bench-") as folder:
        os.environ["ASTRAL_HOME"] = folder
        try:
            yield Path(folder)
        finally:
            os.environ["ASTRAL_HOME"] = before
