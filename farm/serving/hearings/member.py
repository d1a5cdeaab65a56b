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

from committee.events import (
    Batch,
    Effect,
    Event,
    Forward,
    Forwarded,
    Judge,
    Judged,
    Persist,
    Question,
    Remember,
    Retire,
    Send,
    SetTimer,
    Tick,
    Timer,
)
from committee.member import Member
from committee.policy import Policy
from committee.signing import Signer
from evidence_store.store import EvidenceStore
from farm.coordinator.blocks import MOST_OPEN_BLOCKS
from farm.coordinator.dissent import DissentLog
from farm.coordinator.remote.link import Link
from farm.coordinator.remote.wire import (
    FROM_PEERS,
    MAX_BODY_BYTES,
    MESSAGES,
    PEER,
    Outbox,
    SentBatch,
    SentBlock,
    hearing_path,
)
from farm.coordinator.vote_log import VoteLog
from farm.judging.assessment import Assessment

VOTES, EVIDENCE = "votes.sqlite", "evidence"
MAX_UNREAD = 512
_UNREAD_BYTES = MAX_BODY_BYTES
ABANDONED_SECONDS = 900
_POLL_SECONDS, _MOST_BEHIND_A_BLOCK = 0.5, 256
Ask = Callable[[Sequence[Question]], "Future[list[Assessment]]"]


class ServedMember:
    def __init__(
        self, client: str, signer: Signer, policy: Policy, folder: Path, ask: Ask, dissent: DissentLog
    ) -> None:
        """`folder` keeps its vote log and its own copy of the evidence."""
        self.client, self.scope = client, signer.scope
        self.open_blocks: dict[bytes, int] = {}
        """The size of each, by its payload."""
        self._dissent, self._key = dissent, signer.scope.roster.members[signer.seat].public_key
        self._is_called_on = False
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
            if isinstance(event, Batch):
                self.open_blocks[event.tree.root] = size
        self._inbox.put((sender, event, weight))
        return True

    @property
    def held_bytes(self) -> int:
        with self._counting:
            return self._unread.total() + sum(self.open_blocks.values())

    def collect(self) -> Outbox:
        self._last_heard, self._is_called_on = time.monotonic(), True
        self._has_news.wait(_POLL_SECONDS)
        self._has_news.clear()
        is_busy, sent, room = self._is_busy, [], MAX_BODY_BYTES // 2
        with suppress(IndexError):
            while room > 0:
                sent.append(self._outbox.popleft())
                room -= len(sent[-1][1])
        return Outbox(is_busy or bool(self._outbox), sent)

    def close(self) -> None:
        self._inbox.put((self._signer.seat, None, 0))

    def sit(self) -> None:
        """Until it is closed or abandoned. All that it signed stays in its log, for whenever it is opened again."""
        with ExitStack() as held:
            log = held.enter_context(closing(VoteLog(self._folder / VOTES)))
            logged, store = log.entries().get(self._signer.seat, ()), EvidenceStore(self._folder / EVIDENCE)
            member = Member(self._signer, self._policy, logged, recall=self._dissent.recall_of(self._key))
            self._connect(held)
            held.callback(self._stop_judging, None)
            while time.monotonic() - self._last_heard < self._patience and (event := self._next_event()):
                self._is_busy |= isinstance(event, Batch)
                before = member.open_payloads if isinstance(event, Forwarded) else set()
                effects = member.handle(event)
                if isinstance(event, Batch):
                    store.pin(case.snapshot for case in event.cases if not case.position)
                elif isinstance(event, Forwarded) and member.open_payloads - before:
                    store.pin(case.snapshot for case in event.batch.cases if not case.position)
                    effects += self._make_room(member)
                if entries := [(member.seat, effect.entry) for effect in effects if isinstance(effect, Persist)]:
                    log.append(entries)
                for effect in effects:
                    self._carry_out(effect)
                if isinstance(event, Retire):
                    self._stop_judging(event.up_to)
                    with self._counting:
                        self.open_blocks = {root: self.open_blocks.get(root, 0) for root in member.open_payloads}
                self._is_busy = bool(self._judging) or member.is_in_a_window

    @property
    def _patience(self) -> float:
        """No coordinator will close a hearing that only its peers know of."""
        rules = self._policy.rules
        return ABANDONED_SECONDS if self._is_called_on else 2 * (rules.window_cap_ms + rules.arbitration_ms) / 1000

    def _make_room(self, member: Member) -> list[Effect]:
        """For a member that gets its blocks from its peers, and so is never told to retire one."""
        self._last_heard = time.monotonic()
        return member.handle(Retire(min(member.blocks))) if len(member.blocks) > 2 * MOST_OPEN_BLOCKS else []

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
            case Forward(Forwarded(commit, batch), to) if peers := self._peers.keys() & to:
                data = FROM_PEERS.dumps(SentBlock(commit, SentBatch.of(batch)))
                for seat in peers:
                    self._peers[seat].send(data, room=_MOST_BEHIND_A_BLOCK)
            case Remember(matters):
                self._dissent.remember((self._key, matter) for matter in matters)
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
