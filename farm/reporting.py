"""How long work tells its caller what is going on."""

from typing import Protocol


class Reporter(Protocol):
    def note(self, message: str) -> None: ...

    def expect(self, task: str, amount: int) -> None:
        """A task has this much more to do."""

    def advance(self, task: str, amount: int) -> None: ...
