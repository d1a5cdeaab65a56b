"""Delivers events to members in this process, and carries out their effects."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Protocol

from committee.events import Answer, Effect, Event, Judge, Judged, LogEntry, Persist, Remember, Send, SetTimer, Timer
from committee.inclusion import PROMISE_HEIGHT
from committee.messages import RECORDER, Relay, Status
from committee.record import Recorder
from committee.sealing import Closing, Sealing
from committee.statements import Ballot
from farm.judging.base import SeatQuestion

RememberFor = Callable[[Sequence[tuple[int, bytes]]], None]
"""Keeps each matter for the member in that seat."""


class Participant(Protocol):
    def handle(self, event: Event) -> list[Effect]: ...


class LocalDriver:
    """Time moves only when nothing else can, so a model's speed never changes a verdict."""

    def __init__(
        self,
        members: Mapping[int, Participant],
        recorder: Recorder,
        persist: Callable[[Sequence[tuple[int, LogEntry]]], None],
        remember: RememberFor = lambda _: None,
    ) -> None:
        self._members = members
        self._recorder = recorder
        self._persist, self._remember = persist, remember
        self._inbox: list[tuple[int, Event]] = []
        self._requests: list[tuple[int, Judge]] = []
        self._timers: list[tuple[int, int, int, Timer]] = []
        self._timer_order = count()
        self._now = 0
        self._recorder_asked: Status | None = None

    def tell_all(self, event: Event) -> None:
        self._inbox += ((seat, event) for seat in self._members)

    def run(self) -> list[SeatQuestion]:
        """Go on until members wait for models, and return their questions. None are left at the end."""
        while self._inbox or (not self._requests and (self._ring_timer() or self._ask_for_recorder())):
            self._deliver()
        return self._questions()

    def obtain(self, requests: Callable[[], Sequence[Sealing | Closing]]) -> bool:
        """Puts the requests for signatures until none is left. False if too few members sign."""
        for request in requests():
            self.tell_all(request)
        while self._inbox:
            self._deliver()
        return not requests()

    def close(self) -> None:
        """Nothing here needs it."""

    def _questions(self) -> list[SeatQuestion]:
        return [SeatQuestion(seat, question) for seat, judge in self._requests for question in judge.questions]

    def answer(self, opinions: Sequence[Answer]) -> None:
        """Hand back one opinion for each question that `run` returned."""
        remaining = iter(opinions)
        for seat, judge in self._requests:
            answers = tuple((question, next(remaining)) for question in judge.questions)
            self._inbox.append((seat, Judged(judge.height, answers)))
        self._requests = []

    def _ring_timer(self) -> bool:
        if self._timers:
            self._now, _, seat, deadline = heapq.heappop(self._timers)
            self._inbox.append((seat, deadline))
        return bool(self._inbox)

    def _ask_for_recorder(self) -> bool:
        """After a restart, the recorder lacks what the members had done before it."""
        if (status := self._recorder.status) != self._recorder_asked:
            self._recorder_asked = status
            self.tell_all(status)
        return bool(self._inbox)

    def _deliver(self) -> None:
        inbox, self._inbox = self._inbox, []
        entries: list[tuple[int, LogEntry]] = []
        sends: list[tuple[int, Send]] = []
        sustained: list[tuple[int, bytes]] = []
        for seat, event in inbox:
            for effect in self._members[seat].handle(event):
                match effect:
                    case Persist(entry):
                        entries.append((seat, entry))
                    case Remember(matters):
                        sustained += ((seat, matter) for matter in matters)
                    case Send():
                        sends.append((seat, effect))
                    case Judge():
                        self._requests.append((seat, effect))
                    case SetTimer(after_ms, deadline):
                        timer = self._now + after_ms, next(self._timer_order), seat, deadline
                        heapq.heappush(self._timers, timer)
        # One flush for all that was signed, before any of it is sent.
        if sustained:
            self._remember(sustained)
        if entries:
            self._persist(entries)
        self._route(sends)

    def _route(self, sends: Sequence[tuple[int, Send]]) -> None:
        ballots = []
        for sender, send in sends:
            message = send.message
            if send.to == RECORDER:
                self._recorder.receive(message)
            elif send.to is not None:
                self._inbox.append((send.to, message))
            elif isinstance(message, Ballot) and message.height != PROMISE_HEIGHT:
                ballots.append(message)
            # Here every ballot reaches everyone, so there is no need to pass one on.
            elif not isinstance(message, Relay):
                self._recorder.receive(message)
                self._inbox += ((seat, message) for seat in self._members if seat != sender)
        # A round's ballots go together, so that a member looks at each claim once a round.
        if ballots:
            self._recorder.receive(Relay(tuple(ballots)))
            self.tell_all(Relay(tuple(ballots)))
