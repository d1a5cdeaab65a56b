"""One of this server's members, sitting in one run of another committee, on a thread and a clock of its own."""

import heapq
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import count
from pathlib import Path
from queue import Empty, SimpleQueue

from committee.events import Batch, Effect, Event, Judge, Judged, Persist, Question, Retire, Send, SetTimer, Tick, Timer
from committee.member import Member
from committee.policy import Policy
from committee.signing import Signer
from evidence_store.store import EvidenceStore
from farm.coordinator.remote.link import Link
from farm.coordinator.remote.wire import MAX_BODY_BYTES, MESSAGES, PEER, Outbox, hearing_path
from farm.coordinator.vote_log import VoteLog
from farm.judging.assessment import Assessment

MAX_OPEN_BLOCKS = 32
MAX_UNREAD = 512
_UNREAD_BYTES = MAX_BODY_BYTES
ABANDONED_SECONDS = 900
_POLL_SECONDS = 0.5
Ask = Callable[[Sequence[Question]], "Future[list[Assessment]]"]


class ServedMember:
    def __init__(self, client: str, signer: Signer, policy: Policy, folder: Path, ask: Ask) -> None:
        """`folder` keeps its vote log and its own copy of the evidence."""
        self.client, self.scope = client, signer.scope
        self.open_blocks: set[bytes] = set()
        self._signer, self._policy, self._folder, self._ask = signer, policy, folder, ask
        self._inbox: SimpleQueue[tuple[int | None, Event | None, int]] = SimpleQueue()
        self._unread: Counter[int | None] = Counter()
        self._counting = threading.Lock()
        self._outbox: deque[tuple[int | None, bytes]] = deque(maxlen=MAX_UNREAD * 8)
        self._has_news = threading.Event()
        self._timers: list[tuple[float, int, Timer | Tick]] = [(0, 0, Tick())]
        self._timer_order = count(1)
        self._judging: dict[Future[list[Assessment]], int] = {}
        self._is_busy = False
        self._last_heard = time.monotonic()
        self._peers: dict[int, Link] = {}

    def offer(self, sender: int | None, event: Event, size: int) -> bool:
        """From a peer's seat, or the coordinator. Each has its own allowance, so that none can crowd another out."""
        weight = max(size, _UNREAD_BYTES // MAX_UNREAD)
        with self._counting:
            if self._unread[sender] + weight > _UNREAD_BYTES:
                return False
            self._unread[sender] += weight
        self._inbox.put((sender, event, weight))
        return True

    def collect(self) -> Outbox:
        self._last_heard = time.monotonic()
        self._has_news.wait(_POLL_SECONDS)
        self._has_news.clear()
        is_busy, sent, room = self._is_busy, [], MAX_BODY_BYTES // 2
        with suppress(IndexError):
            while room > 0:
                sent.append(self._outbox.popleft())
                room -= len(sent[-1][1])
        return Outbox(is_busy or bool(self._outbox), sent)

    def close(self) -> None:
        self._last_heard = -ABANDONED_SECONDS
        self._inbox.put((self._signer.seat, None, 0))

    def sit(self) -> None:
        """Until it is closed or abandoned. All that it signed stays in its log, for whenever it is opened again."""
        with ExitStack() as held:
            log = held.enter_context(closing(VoteLog(self._folder / "votes.sqlite")))
            member = Member(self._signer, self._policy, log.entries().get(self._signer.seat, ()))
            store = EvidenceStore(self._folder / "evidence")
            self._connect(held)
            held.callback(self._stop_judging, None)
            while time.monotonic() - self._last_heard < ABANDONED_SECONDS and (event := self._next_event()):
                if isinstance(event, Batch):
                    self._is_busy = True
                    store.pin(case.snapshot for case in event.cases if not case.position)
                elif isinstance(event, Retire):
                    self._stop_judging(event.up_to)
                effects = member.handle(event)
                if entries := [(member.seat, effect.entry) for effect in effects if isinstance(effect, Persist)]:
                    log.append(entries)
                for effect in effects:
                    self._carry_out(effect)
                if isinstance(event, Retire):
                    self.open_blocks = member.open_payloads
                self._is_busy = bool(self._judging) or member.is_in_a_window

    def _connect(self, held: ExitStack) -> None:
        for seat, peer in enumerate(self.scope.roster.members):
            if peer.url is not None and seat != self._signer.seat:
                token = f"{PEER}{self._signer.seat}.{self._signer.greet(seat).hex()}"
                self._peers[seat] = held.enter_context(closing(Link(peer.url, token, hearing_path(self.scope, seat))))
                self._peers[seat].start()

    def _next_event(self) -> Event | None:
        with suppress(Empty):
            if (wait := self._timers[0][0] - time.monotonic()) > 0:
                sender, event, weight = self._inbox.get(timeout=wait)
                with self._counting:
                    self._unread[sender] -= weight
                if isinstance(event, Judged):
                    self._judging.pop(next(future for future in self._judging if future.done()))
                return event
        _, _, timer = heapq.heappop(self._timers)
        if isinstance(timer, Tick):
            self._set_timer(self._policy.rules.delta_ms, timer)
        return timer

    def _set_timer(self, after_ms: int, timer: Timer | Tick) -> None:
        heapq.heappush(self._timers, (time.monotonic() + after_ms / 1000, next(self._timer_order), timer))

    def _carry_out(self, effect: Effect) -> None:
        match effect:
            case Send(message, to):
                data = MESSAGES.dumps(message)
                for seat, peer in self._peers.items():
                    if to in (None, seat):
                        peer.send(data)
                self._outbox.append((to, data))
                self._has_news.set()
            case SetTimer(after_ms, deadline):
                self._set_timer(after_ms, deadline)
            case Judge(height, questions):
                future = self._ask(questions)
                self._judging[future] = height
                future.add_done_callback(partial(self._judged, effect))

    def _judged(self, judge: Judge, future: "Future[list[Assessment]]") -> None:
        has_failed = future.cancelled() or future.exception() is not None
        opinions = (
            [None] * len(judge.questions) if has_failed else [assessment.answer for assessment in future.result()]
        )
        judged = Judged(judge.height, tuple(zip(judge.questions, opinions, strict=True)))
        self._inbox.put((self._signer.seat, judged, 0))

    def _stop_judging(self, up_to: int | None) -> None:
        """A slow member would otherwise fall ever further behind, on claims that nobody waits for."""
        for future, height in list(self._judging.items()):
            if up_to is None or height <= up_to:
                future.cancel()
