"""All that reaches the terminal goes through here, so that users' text stays text."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from textwrap import wrap
from typing import TYPE_CHECKING, Any, TextIO, cast

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Column, Table
from rich.text import Text

from farm.log_commands import json_without_log_commands, without_log_commands

if TYPE_CHECKING:
    from committee.roster import Roster


def drop_stdout() -> None:
    """A reader that has had enough, as `head` does, is no reason to leave a run unfinished."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _WithoutCommands:
    """A standard stream. Any word can come to start a line once a table is folded, so whole lines are looked at."""

    def __init__(self, name: str) -> None:
        self._name = name

    def write(self, text: str) -> None:
        getattr(sys, self._name).write(without_log_commands(text, "\\"))

    def __getattr__(self, name: str) -> Any:
        return getattr(getattr(sys, self._name), name)


class _Results(Console):
    def on_broken_pipe(self) -> None:
        drop_stdout()


results = _Results(file=cast(TextIO, _WithoutCommands("stdout")), markup=False, highlight=False, emoji=False)
log = Console(file=cast(TextIO, _WithoutCommands("stderr")), stderr=True, markup=False, highlight=False, emoji=False)

# Control codes, and the characters that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_DECISION_STYLES = {"accepted": "green", "rejected": "red", "review": "yellow", "invalid": "magenta"}
_LOGGED_STEPS = 10
_HEADER_WIDTH = 8


def plain(value: object, style: str = "") -> Text:
    one_line = " ".join(str(value).split())
    return Text(_UNSAFE.sub(lambda found: ascii(found[0])[1:-1], one_line), style)


def say(console: Console, message: str, style: str = "") -> None:
    """One line, unwrapped, so that a path or a command in it can be copied."""
    console.print(plain(message, style), soft_wrap=True)


def print_json(*documents: str) -> None:
    """Each is JSON text, and gets a line end."""
    try:
        sys.stdout.writelines(json_without_log_commands(each) + "\n" for each in documents)
        sys.stdout.flush()
    except BrokenPipeError:
        drop_stdout()


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"


def decision_text(decision: str) -> Text:
    return plain(decision, _DECISION_STYLES.get(decision, ""))


def describe_roster(roster: "Roster") -> str:
    operator, seats = roster.largest_holding
    trust = ", so the verdicts rest on its word" if seats > roster.f else ""
    sizes = f"n = {roster.n}, f = {roster.f}, quorum {roster.q}"
    return f"Roster {roster.hash.hex()[:16]}: {sizes}. The most seats of one operator: {seats} ({operator}){trust}."


def table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> Table:
    columns = (Column(plain(header), overflow="fold") for header in headers)
    grid = Table(*columns, box=None, pad_edge=False, header_style="bold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return grid


def print_table(console: Console, title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Figures are never wrapped or cut: a table that is wider than the terminal runs on."""
    if rows:
        grid = table(headers, rows)
        for column, header in zip(grid.columns, headers, strict=True):
            column.header = Text("\n".join(wrap(plain(header).plain, _HEADER_WIDTH, break_long_words=False)))
        grid.width = console.measure(grid, options=console.options.update_width(10_000)).maximum
        console.print(plain(title, "underline"), soft_wrap=True)
        console.print(grid, "", crop=False)


class ProgressReporter:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._tasks: dict[str, tuple[TaskID, int, int]] = {}

    def note(self, message: str) -> None:
        say(log, message)

    def expect(self, task: str, amount: int) -> None:
        if task not in self._tasks:
            self._progress.start()
            self._tasks[task] = self._progress.add_task(plain(task).plain, total=0), 0, 0
        task_id, completed, total = self._tasks[task]
        if completed == total:
            # A task that begins again, as judging does after the calibration, has an estimate of its own.
            self._progress.reset(task_id)
            self._tasks[task] = task_id, 0, 0
        self._update(task, 0, amount)

    def advance(self, task: str, amount: int) -> None:
        task_id, before, total = self._tasks[task]
        self._update(task, amount, 0)
        # A log file shows no bar until the end, so it gets a line now and then.
        if not log.is_terminal and (before + amount) * _LOGGED_STEPS // total > before * _LOGGED_STEPS // total:
            left = self._progress.tasks[task_id].time_remaining
            self.note(
                f"{task}: {before + amount}/{total}" + (f", about {duration(left)} left" if left and left >= 10 else "")
            )

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Takes the bars off the terminal, so that what goes to stdout is not drawn over."""
        live = self._progress.live
        if not (log.is_terminal and live.is_started):
            yield
            return
        live.transient = True
        live.stop()
        try:
            yield
        finally:
            live.transient = False
            live.start(refresh=True)

    def _update(self, task: str, done: int, expected: int) -> None:
        task_id, completed, total = self._tasks[task]
        self._tasks[task] = task_id, completed + done, total + expected
        self._progress.update(task_id, completed=completed + done, total=total + expected)


@contextmanager
def reporting() -> Iterator[ProgressReporter]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("left:"),
        TimeRemainingColumn(),
    )
    progress = Progress(*columns, console=log, redirect_stdout=False, refresh_per_second=2, speed_estimate_period=3600)
    try:
        yield ProgressReporter(progress)
    finally:
        if progress.tasks:
            progress.stop()
