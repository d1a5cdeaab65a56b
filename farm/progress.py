"""How long work tells its caller what is going on."""

from collections.abc import Callable
from typing import Protocol, Self

_JUDGING, _PERCENT = "judging (%)", 100


class Reporter(Protocol):
    def note(self, message: str) -> None: ...

    def expect(self, task: str, amount: int) -> None:
        """A task has this much more to do."""

    def advance(self, task: str, amount: int) -> None: ...


class Quiet:
    """Passes notes on, and shows no progress."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write

    def note(self, message: str) -> None:
        self._write(message)

    def expect(self, task: str, amount: int) -> None:
        pass

    def advance(self, task: str, amount: int) -> None:
        pass


class Workload:
    """All that the models have to do for one call, shown as one task so that its estimate is of the whole.

    Work that the cache spares leaves the total. It never counts as done, which would make the rest look quick.
    """

    def __init__(self, reporter: Reporter, total: float) -> None:
        self._reporter, self._left, self._done, self._shown = reporter, total, 0.0, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._done and error is None:
            self._reporter.advance(_JUDGING, _PERCENT - self._shown)

    def spare(self, work: float) -> None:
        self._left = max(0, self._left - work)

    def do(self, work: float) -> None:
        if not (work := min(work, self._left)):
            return
        if not self._done:
            self._reporter.expect(_JUDGING, _PERCENT)
        self._done, self._left = self._done + work, self._left - work
        # The last hundredth is for the triage and the signing that follow.
        if (percent := min(int(_PERCENT * self._done / (self._done + self._left)), _PERCENT - 1)) > self._shown:
            self._reporter.advance(_JUDGING, percent - self._shown)
            self._shown = percent
