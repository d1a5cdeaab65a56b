"""How long work tells its caller what is going on."""

from collections.abc import Callable
from typing import Protocol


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
