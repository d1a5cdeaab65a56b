"""Delivers events to members in this process, and carries out their effects."""

import heapq
from collections.abc import Callable, Sequence
from itertools import count
from typing import Protocol

from committee.events import Deadline, Effect, Event, Judge, Judged, LogEntry, Opinion, Persist, Send, SetTimer
from committee.record import Clerk
from farm.judging.panel import Asked


class Participant(Protocol):
    def handle(self, event: Event) -> list[Effect]: ...


class LocalDriver:
    """Time moves only when nothing else can, so a model's speed never changes a verdict."""

    def __init__(
        self,
        members: Sequence[Participant],
        clerk: Clerk,
        persist: Callable[[Sequence[tuple[int, LogEntry]]], None],
    ) -> None:
        self._members = members
        self._clerk = clerk
        self._persist = persist
        self._inbox: list[tuple[int, Event]] = []
        self._requests: list[tuple[int, Judge]] = []
        self._timers: list[tuple[int, int, int, Deadline]] = []
        self._timer_order = count()
        self._now = 0

    def tell_all(self, event: Event) -> None:
        self._inbox += ((seat, event) for seat in range(len(self._members)))

    def run(self) -> list[Asked]:
        """Go on until members wait for models, and return their questions. None are left at the end."""
        while self._inbox or (self._timers and not self._requests):
            if not self._inbox:
                self._now, _, seat, deadline = heapq.heappop(self._timers)
                self._inbox.append((seat, deadline))
            self._deliver()
        return [Asked(seat, question) for seat, judge in self._requests for question in judge.questions]

    def answer(self, opinions: Sequence[Opinion | None]) -> None:
        """Hand back one opinion for each question that `run` returned."""
        remaining = iter(opinions)
        for seat, judge in self._requests:
            answers = tuple((question, next(remaining)) for question in judge.questions)
            self._inbox.append((seat, Judged(judge.height, answers)))
        self._requests = []

    def _deliver(self) -> None:
        inbox, self._inbox = self._inbox, []
        entries: list[tuple[int, LogEntry]] = []
        sends: list[tuple[int, Send]] = []
        for seat, event in inbox:
            for effect in self._members[seat].handle(event):
                match effect:
                    case Persist(entry):
                        entries.append((seat, entry))
                    case Send():
                        sends.append((seat, effect))
                    case Judge():
                        self._requests.append((seat, effect))
                    case SetTimer(after_ms, deadline):
                        timer = self._now + after_ms, next(self._timer_order), seat, deadline
                        heapq.heappush(self._timers, timer)
        # One flush for all that was signed, before any of it is sent.
        if entries:
            self._persist(entries)
        for sender, send in sends:
            if send.to is not None:
                self._inbox.append((send.to, send.message))
            else:
                self._clerk.hear(send.message)
                self._inbox += ((seat, send.message) for seat in range(len(self._members)) if seat != sender)
