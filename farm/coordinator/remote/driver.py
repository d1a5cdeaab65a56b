"""Drives a committee in which some members are served from elsewhere, on the real clock."""

import heapq
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, Queue
from threading import Semaphore

from committee.block_tally import BlockTally
from committee.events import Batch, Event, LogEntry, Retire, Send, Tick
from committee.member import Member
from committee.messages import RECORDER, Message, Relay
from committee.policy import Policy
from committee.record import Recorder
from committee.sealing import Closing, Sealing
from committee.signing import Scope
from committee.statements import ATTESTATIONS, CLOSINGS, FILINGS, TRIAGE_VOTES
from committee.tally import Tally
from evidence_store.decision import Case
from farm.config.committees import AssessorConfig
from farm.coordinator.driver import LocalDriver, RememberFor
from farm.coordinator.remote.member import RemoteMember
from farm.coordinator.remote.wire import MESSAGES, ORDERS, SentBatch
from farm.errors import RunError
from farm.judging.base import SeatQuestion
from farm.progress import Reporter

_STEP_SECONDS = 0.02
# One remote's flood can fill neither the inbox, nor the lines to the others.
_MOST_UNREAD, _MOST_FORWARDED = 64, 256
_GRACE_DELAYS = 3
_REFUSALS = (401, 403)


class NetworkDriver(LocalDriver):
    """For the members here, time still stands while their own models work."""

    def __init__(
        self,
        members: Mapping[int, Member],
        served: Mapping[int, AssessorConfig],
        recorder: Recorder,
        persist: Callable[[Sequence[tuple[int, LogEntry]]], None],
        remember: RememberFor,
        scope: Scope,
        policy: Policy,
        reporter: Reporter,
    ) -> None:
        super().__init__(members, recorder, persist, remember)
        self._locals, self._roster, self._policy, self._reporter = members, scope.roster, policy, reporter
        self._arrived: Queue[tuple[int, int | None, Message]] = Queue()
        self._room = {seat: Semaphore(_MOST_UNREAD) for seat in served}
        self._remotes = {
            seat: RemoteMember(assessor, scope, seat, policy.hash, partial(self._receive, seat))
            for seat, assessor in served.items()
        }
        self._batches: list[Batch] = []
        self._reported: set[str] = set()
        self._next_tick = 0
        self._has_heard = False
        self._last_busy: dict[int, int] = {}
        self._last_news = self._last_open = self._last_quorum = self._held = 0
        for remote in self._remotes.values():
            remote.start()

    def close(self) -> None:
        for seat, remote in self._remotes.items():
            remote.close()
            self._room[seat].release()
        for remote in self._remotes.values():
            remote.join(0 if remote.problem else 1)

    def tell_all(self, event: Event) -> None:
        super().tell_all(event)
        if isinstance(event, Batch | Retire):
            self._batches = [*self._batches, event] if isinstance(event, Batch) else []
            self._last_busy = dict.fromkeys(range(self._roster.n), self._now)
            self._last_news = self._last_open = self._last_quorum = self._now
            data = ORDERS.dumps(SentBatch.of(event) if isinstance(event, Batch) else event)
            for remote in self._remotes.values():
                if isinstance(event, Batch):
                    remote.standing.append(data)
                else:
                    remote.standing = [data]
                remote.nudge()

    def run(self) -> list[SeatQuestion]:
        resumed, frozen_at = time.monotonic(), self._now
        while True:
            while self._inbox:
                self._deliver()
            is_ordered = all(map(self._recorder.block_tally, self._batches))
            # Members here would miss their views while a model works, so ordering comes first.
            if (self._requests and is_ordered) or not self._batches or self._is_over(is_ordered):
                return self._questions()
            self._take_arrivals()
            self._now = frozen_at + int((time.monotonic() - resumed) * 1000)
            self._ring_timers()

    def obtain(self, requests: Callable[[], Sequence[Sealing | Closing]]) -> bool:
        """A member that holds more than was asked for sends the rest, and the request grows."""
        resumed, frozen_at, sent_at = time.monotonic(), self._now, dict[int, tuple[object, int]]()
        self._last_quorum = self._now
        while waiting := requests():
            for request in waiting:
                last, since = sent_at.get(height := getattr(request, "height", 0), (None, 0))
                if request is not last or self._now - since > self._policy.rules.delta_ms:
                    sent_at[height] = request, self._now
                    self.tell_all(request)
                    for remote in self._remotes.values():
                        remote.send(ORDERS.dumps(request))
                    self._route([(RECORDER, Send(self._recorder.status))])
            while self._inbox:
                self._deliver()
            if self._has_quorum(self._note_who_is_busy()) and self._now - frozen_at > self._patience:
                return False
            if requests():
                self._take_arrivals()
            self._now = frozen_at + int((time.monotonic() - resumed) * 1000)
            self._ring_timers()
        # What sealed members still asked of their models is of no use.
        self._requests = []
        return True

    def _receive(self, sender: int, to: int | None, message: Message, data: bytes) -> None:
        """On that member's own thread. Peers get it directly too, unless they cannot reach each other."""
        for seat, remote in self._remotes.items():
            if seat != sender and (to == seat or (to is None and not isinstance(message, Relay))):
                remote.send(data, room=_MOST_FORWARDED)
        if to not in self._remotes:
            self._room[sender].acquire()
            self._arrived.put((sender, to, message))

    def _take_arrivals(self) -> None:
        with suppress(Empty):
            for count in range(_MOST_UNREAD * len(self._remotes)):
                sender, to, message = self._arrived.get(block=not count, timeout=_STEP_SECONDS)
                self._room[sender].release()
                self._recorder.receive(message)
                self._inbox += ((seat, message) for seat in self._locals if to in (None, RECORDER, seat))

    def _ring_timers(self) -> None:
        while self._timers and self._timers[0][0] <= self._now:
            _, _, seat, deadline = heapq.heappop(self._timers)
            self._inbox.append((seat, deadline))
        if self._now >= self._next_tick:
            self._next_tick = self._now + self._policy.rules.delta_ms
            self.tell_all(Tick())
            self._route([(RECORDER, Send(self._recorder.status))])

    def _route(self, sends: Sequence[tuple[int, Send]]) -> None:
        for sender, send in sends:
            # The members here hear the same, so one of them relays for all.
            is_repeated = isinstance(send.message, Relay) and send.to is None and sender != min(self._locals)
            if not is_repeated and (remotes := [r for seat, r in self._remotes.items() if send.to in (None, seat)]):
                data = MESSAGES.dumps(send.message)
                for remote in remotes:
                    remote.send(data)
        super()._route([(sender, send) for sender, send in sends if send.to not in self._remotes])

    def _is_over(self, is_ordered: bool) -> bool:
        """No member can be asked whether it will say more, so this goes by what is missing and who is busy."""
        rules, now, n = self._policy.rules, self._now, self._roster.n
        lost = self._note_who_is_busy()
        if (held := sum(len(block_tally.held) for block_tally in self._block_tallies())) != self._held:
            self._held, self._last_news, self._has_heard = held, now, True
        if is_ordered and all(tally.verdict(None, case.forged).certified for case, tally in self._tallies()):
            # The outcomes are final. Waiting a little longer only adds the slower members' votes to the record.
            has_all = all(tally.filings >= n - len(lost) for _, tally in self._tallies())
            return has_all or now - self._last_open > _GRACE_DELAYS * rules.delta_ms
        self._last_open = now
        if not self._has_quorum(lost):
            return False
        if not is_ordered:
            if now - self._last_news > self._patience + (2 * n + 3) * (2 * n + 8) * rules.delta_ms:
                raise RunError("the members do not order the claims; give the same command again to resume")
            return False
        idle_for = sorted((now - since for since in self._last_busy.values()), reverse=True)
        quiet_for = min(idle_for[-1], now - self._last_news)
        if quiet_for > rules.arbitration_ms or idle_for[self._roster.q - 1] > self._patience:
            return True
        present = self._locals.keys() | {seat for seat, remote in self._remotes.items() if remote not in lost}
        return quiet_for > rules.delta_ms and all(
            case.forged or _has_all_from(t, present) for case, t in self._tallies()
        )

    @property
    def _patience(self) -> int:
        return self._policy.rules.window_cap_ms + self._policy.rules.arbitration_ms

    def _block_tallies(self) -> Iterator[BlockTally]:
        return filter(None, map(self._recorder.block_tally, self._batches))

    def _tallies(self) -> Iterator[tuple[Case, Tally]]:
        cases = ((case, block_tally) for block_tally in self._block_tallies() for case in block_tally.batch.cases)
        return (
            (case, block_tally.tallies[case.decision.hash])
            for case, block_tally in cases
            if not case.defect(self._policy.hash)
        )

    def _has_quorum(self, lost: Sequence[RemoteMember]) -> bool:
        """Members that were heard from may be restarting. Those that never were, or refuse, are not waited for."""
        spare = self._roster.n - self._roster.q
        if len(lost) <= spare:
            self._last_quorum = self._now
            return True
        refusing = sum(remote.problem is not None and remote.problem.status in _REFUSALS for remote in lost)
        patience = self._patience if self._has_heard else _GRACE_DELAYS * self._policy.rules.delta_ms
        if refusing > spare or self._now - self._last_quorum > patience:
            causes = "; ".join(f"{remote.name}: {remote.problem}" for remote in lost)
            raise RunError(f"fewer than {self._roster.q} members are there, and the run can be resumed. {causes}")
        return False

    def _note_who_is_busy(self) -> list[RemoteMember]:
        """Returns the members that cannot be reached."""
        busy = [seat for seat, member in self._locals.items() if member.is_in_a_window]
        self._last_busy |= dict.fromkeys(busy + [s for s, r in self._remotes.items() if r.is_busy], self._now)
        lost = [remote for remote in self._remotes.values() if remote.problem is not None]
        for remote in (remote for remote in lost if remote.name not in self._reported):
            self._reported.add(remote.name)
            self._reporter.note(f"Warning: {remote.name} counts against f while it is out: {remote.problem}")
        return lost


def _has_all_from(tally: Tally, present: set[int]) -> bool:
    """Whether these members have said all that they can on a claim."""
    if tally.stable_qc or tally.needs_no_window:
        return True
    voters = present.intersection(seat for kind in ATTESTATIONS for seat in tally.seats(kind))
    triaged = ({seat for kind in TRIAGE_VOTES for seat in tally.seats(kind, counter)} for counter in tally.standing)
    return (
        present <= {seat for kind in FILINGS for seat in tally.seats(kind)}
        and all(voters <= seats for seats in triaged)
        and bool(tally.standing or voters <= {seat for kind in CLOSINGS for seat in tally.seats(kind)})
    )
