"""The one place where the server's models are asked. Clients take turns, and what one has waiting goes in together."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from itertools import count

from farm.coordinator.verifier import Verifier
from farm.errors import RunError
from farm.judging.assessment import ENGINE_FAILED, Assessment
from farm.judging.base import SeatQuestion
from farm.serving.metrics import Metrics
from farm.serving.opinions import Opinions

# A turn is cut to about this many times what one claim takes, or to these seconds if that is more.
_LONGEST_TURN, _BRIEF_SECONDS = 1.3, 0.002
# Where no other client could be kept waiting, turns grow until they take this long, so that a request can be stopped.
_LONE_SECONDS, _FIRST_LONE_CLAIMS, _MOST_CLAIMS = 2.0, 16, 1024


class _Request:
    def __init__(self, asked: Sequence[SeatQuestion]) -> None:
        # A member reads a row once for all its sentences, so they stay together.
        by_claim: dict[str, list[int]] = {}
        for at, each in enumerate(asked):
            by_claim.setdefault(each.question.case.id, []).append(at)
        self.asked, self.waiting = asked, deque(by_claim.values())
        self.answers: dict[int, Assessment] = {}
        self.future: Future[list[Assessment]] = Future()


_Turn = list[tuple[_Request, list[int]]]
"""For each claim, its request and the places of its questions there."""


class Batcher:
    def __init__(self, verifier: Verifier, metrics: Metrics, is_shared: Callable[[], bool]) -> None:
        self._verifier, self._assessors, self._metrics, self._is_shared = (
            verifier,
            verifier.assessors,
            metrics,
            is_shared,
        )
        self._waiting: dict[str, deque[_Request]] = {}
        self._last_turn: dict[str, int] = {}
        self._turns, self._change, self._is_stopped = count(1), threading.Condition(), False

    def ask(self, client: str, asked: Sequence[SeatQuestion]) -> "Future[list[Assessment]]":
        """Cancelling the future drops what has not been asked yet."""
        request = _Request(asked)
        with self._change:
            self._waiting.setdefault(client, deque()).append(request)
            self._change.notify()
        return request.future

    def stop(self) -> None:
        with self._change:
            self._is_stopped = True
            self._change.notify()

    def work(self) -> None:
        """Runs until `stop`. Only a client's run keeps the models' replies, so that they go when it is deleted."""
        opinions = Opinions(self._verifier.home, self._verifier.roster)
        with closing(opinions), self._assessors.runner.keeping_nothing():
            while self._has_work():
                self._work_until_idle(opinions)

    def _has_work(self) -> bool:
        with self._change:
            self._change.wait_for(lambda: self._waiting or self._is_stopped)
            return not self._is_stopped

    def _work_until_idle(self, opinions: Opinions) -> None:
        """Turns start at one claim, and double while that costs little more time."""
        size, one_claim, runner = 1 if self._is_shared() else _FIRST_LONE_CLAIMS, 0.0, self._assessors.runner
        while turn := self._next_turn(size):
            started, before = time.monotonic(), runner.inferred
            self._take(turn, opinions)
            seconds = time.monotonic() - started
            if self._assessors.specs and runner.inferred == before:
                # It came from a cache, which says nothing of the next turn.
                continue
            if len(turn) == 1:
                one_claim = min(seconds, 1.1 * one_claim or seconds)
            longest = max(_LONGEST_TURN * one_claim, _BRIEF_SECONDS) if self._is_shared() else _LONE_SECONDS
            fitting = int(len(turn) * longest / seconds)
            size = max(1, fitting) if seconds > longest else max(size, min(2 * len(turn), _MOST_CLAIMS))

    def _next_turn(self, size: int) -> _Turn:
        """Of the client that has waited longest, with a claim from each of its requests in turn."""
        turn: _Turn = []
        with self._change:
            while self._waiting and not turn and not self._is_stopped:
                client = min(self._waiting, key=lambda each: self._last_turn.get(each, 0))
                self._last_turn[client], requests = next(self._turns), self._waiting[client]
                while requests and len(turn) < size:
                    if not (request := requests.popleft()).future.done():
                        turn.append((request, request.waiting.popleft()))
                        requests.extend([request] if request.waiting else [])
                if not requests:
                    del self._waiting[client]
        return turn

    def _take(self, turn: _Turn, opinions: Opinions) -> None:
        places = [(request, at) for request, its in turn for at in its]
        self._metrics.batch_questions.observe(len(places))
        failure = None
        try:
            answers = self._answer([request.asked[at] for request, at in places], opinions)
            for (request, at), answer in zip(places, answers, strict=True):
                request.answers[at] = answer
        # One turn's fault must not end the service for every client.
        except Exception as error:
            failure = RunError(f"{type(error).__name__}: {error}")
        for request in dict.fromkeys(request for request, _ in turn):
            if (failure or not request.waiting) and request.future.set_running_or_notify_cancel():
                if failure:
                    request.future.set_exception(failure)
                else:
                    request.future.set_result([request.answers[at] for at in range(len(request.asked))])

    def _answer(self, asked: Sequence[SeatQuestion], opinions: Opinions) -> list[Assessment]:
        keys = list(map(opinions.key, asked))
        known = opinions.recall(keys)
        if fresh := {key: each for key, each in reversed(list(zip(keys, asked, strict=True))) if key not in known}:
            known |= opinions.keep(fresh, self._judge(list(fresh.values())))
        return [known[key] for key in keys]

    def _judge(self, asked: Sequence[SeatQuestion]) -> list[Assessment]:
        """One member's broken engine silences that member alone, and only for this turn."""
        self._assessors.runner.forget_failures()
        with suppress(RunError):
            return self._assessors.assess(asked)
        by_seat = {}
        for seat in {each.seat for each in asked}:
            its = [each for each in asked if each.seat == seat]
            try:
                by_seat[seat] = iter(self._assessors.assess(its))
            except RunError as error:
                self._verifier.reporter.note(f"{self._verifier.roster.members[seat].name} is silent for now: {error}")
                by_seat[seat] = iter([Assessment.silent(ENGINE_FAILED)] * len(its))
        return [next(by_seat[each.seat]) for each in asked]
