"""A committee member: a key and a state machine, `handle(event) -> effects`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from committee.chain import Block, BlockQC, CounterRef
from committee.docket import Docket
from committee.events import (
    MAX_BATCH,
    Batch,
    Deadline,
    Effect,
    Event,
    Judged,
    LogEntry,
    Order,
    Persist,
    Retire,
    Send,
    Tick,
    ViewDeadline,
)
from committee.inclusion import PROMISE_HEIGHT, Promises
from committee.messages import CLERK, CatchUp, Proposal, Relay, Status, Timeout, Vote
from committee.misbehaviour import Accusation, Charges
from committee.ordering import MAX_CATCH_UP, ExternalValidity, Orderer
from committee.policy import Policy, Thresholds
from committee.record import status_of
from committee.session import Session
from committee.signing import Signer
from committee.statements import Ballot, Signed
from committee.tally import Verdict


class Member:
    def __init__(
        self, signer: Signer, policy: Policy, log: Sequence[LogEntry] = (), is_valid: ExternalValidity = lambda _: True
    ) -> None:
        """`log` is what this member persisted in this instance before a restart. `is_valid` is appendix D's P_ext."""
        roster = signer.scope.roster
        if policy.hash not in roster.policies:
            raise ValueError("the roster does not allow this policy")
        self.seat = signer.seat
        self.charges = Charges(signer.scope)
        self.sessions: dict[int, Session] = {}
        self._signer = signer
        self._policy = policy
        self._thresholds = Thresholds(roster.families, policy.rules)
        self._retired = max((entry.up_to for entry in log if isinstance(entry, Retire)), default=0)
        self._logged: defaultdict[int, list[Ballot]] = defaultdict(list)
        for entry in log:
            if isinstance(entry, Ballot):
                self._logged[entry.height].append(entry)
        self._promises = Promises(signer, self.charges, self._logged.pop(PROMISE_HEIGHT, ()))
        self.orderer = Orderer(signer, policy.rules.delta_ms, self.charges, log, self._counters_for, is_valid)
        self._batches: dict[bytes, Batch] = {}
        self._awaiting_batch: dict[bytes, Block] = {}
        # Ballots that come before their block are not kept. They are asked for again, up to this height.
        self._missed_height = 0
        self._asked_at = (0, 0)
        self._take_news()

    def handle(self, event: Event) -> list[Effect]:
        effects = self._react(event)
        # Most relays bring nothing new.
        if effects or not isinstance(event, Relay):
            effects += self._promise()
            effects += self.orderer.proceed()
            self._take_news()
            effects += self._open_sessions() + self._retry_acknowledgements() + self._catch_up()
        return effects + [Send(accusation, CLERK) for accusation in self.charges.take_new()]

    @property
    def retired_height(self) -> int:
        return self._retired

    @property
    def is_in_a_window(self) -> bool:
        """Whether a timer may yet make it say more about a claim."""
        return any(h.is_in_its_window for session in self.sessions.values() for h in session.hearings.values())

    @property
    def open_payloads(self) -> set[bytes]:
        return {*self._batches, *(session.docket.block.payload for session in self.sessions.values())}

    def verdict(self, height: int, subject: bytes) -> Verdict | None:
        """Where a decision stands by what this member has seen, if it is hearing it."""
        hearing = self.sessions[height].hearings.get(subject) if height in self.sessions else None
        return None if hearing is None else hearing.verdict()

    def _react(self, event: Event) -> list[Effect]:
        match event:
            case Relay(items):
                return self._hear(items)
            case Ballot(height=height) if height == PROMISE_HEIGHT:
                self._promises.hear(event, self.orderer.view)
            case Ballot():
                return self._hear([event])
            case Proposal() | Vote() | BlockQC() | Timeout() | CatchUp():
                return self.orderer.receive(event)
            case Judged(height) if height in self.sessions:
                return self.sessions[height].judged(event)
            case Deadline(_, height) if height in self.sessions:
                return self.sessions[height].reach(event)
            case ViewDeadline(view):
                return self.orderer.expire(view)
            case Order(payload, size):
                self.orderer.submit(payload, size)
            case Batch(cases) if 0 < len(cases) <= MAX_BATCH:
                # With two snapshots for one decision, a member could count by one and judge by the other.
                if len({case.decision.hash for case in cases}) < len(cases):
                    return []
                root = event.tree.root
                self.orderer.submit(root, len(cases))
                if root in self._awaiting_batch or not self.orderer.has_ordered(root):
                    self._batches[root] = event
            case Tick():
                promises = map(Send, self._promises.own(self.orderer.view))
                return [*promises, *self.orderer.repeat(), Send(self._status())]
            case Status():
                return self._help(event)
            case Retire(up_to) if up_to > self._retired:
                self._retire(up_to)
                return [Persist(event)]
            case Accusation():
                pass
        return []

    def _hear(self, items: Iterable[Signed]) -> list[Effect]:
        by_height: defaultdict[int, list[Signed]] = defaultdict(list)
        for item in items:
            if item.height in self.sessions:
                by_height[item.height].append(item)
            else:
                self._missed_height = max(self._missed_height, item.height)
        return [effect for height, its in by_height.items() for effect in self.sessions[height].hear(its)]

    def _take_news(self) -> None:
        proposals, commits = self.orderer.take_news()
        for proposal in proposals:
            self._promises.see(proposal)
        for block in (commit.block for commit in commits):
            if named := set(self._promises.named_by(block) or ()):
                for session in self.sessions.values():
                    session.included.update(named.intersection(session.unresolved()))
            if block.size and block.height > self._retired:
                self._awaiting_batch[block.payload] = block
            else:
                self._batches.pop(block.payload, None)

    def _open_sessions(self) -> list[Effect]:
        """Algorithm 1, line 5: V_struct runs once a block is committed and its evidence is here."""
        effects: list[Effect] = []
        has_missed = False
        for payload in [payload for payload in self._batches if payload in self._awaiting_batch]:
            block, batch = self._awaiting_batch.pop(payload), self._batches.pop(payload)
            docket = Docket(block, batch, self._thresholds, self.charges)
            omitted = self._still_owed(self._promises.omitted_by(block))
            self.sessions[block.height] = Session(docket, self._signer, self._policy, self._thresholds, omitted)
            effects += self.sessions[block.height].open(self._logged.pop(block.height, ()))
            has_missed |= block.height <= self._missed_height
        return [*effects, Send(self._status())] if has_missed else effects

    def _unresolved(self) -> list[CounterRef]:
        return [ref for session in self.sessions.values() for ref in session.unresolved()]

    def _still_owed(self, refs: Sequence[CounterRef]) -> list[CounterRef]:
        return sorted(set(refs).intersection(self._unresolved())) if refs else []

    def _counters_for(self, view: int) -> tuple[CounterRef, ...]:
        return self._promises.owed(view, self._unresolved())

    def _promise(self) -> list[Effect]:
        """With no work there is no next block, and nothing to promise."""
        ballot = (
            self._promises.promise(self.orderer.next_own_view, self._unresolved()) if self.orderer.has_work else None
        )
        return [] if ballot is None else [Persist(ballot), Send(ballot)]

    def _retry_acknowledgements(self) -> list[Effect]:
        effects: list[Effect] = []
        for session in [session for session in self.sessions.values() if session.omitted]:
            session.omitted = self._still_owed(session.omitted)
            effects += [] if session.omitted else session.advance(session.hearings)
        return effects

    def _status(self) -> Status:
        return status_of(self.seat, self.orderer.chain, (session.docket for session in self.sessions.values()))

    def _catch_up(self) -> list[Effect]:
        chain = self.orderer.chain
        position = chain.highest.block.view, chain.committed.height
        if position == self._asked_at or not chain.is_behind:
            return []
        self._asked_at = position
        return [Send(self._status())]

    def _help(self, status: Status) -> list[Effect]:
        if not CLERK <= status.seat < self._thresholds.n or status.seat == self.seat or status.committed_height < 0:
            return []
        replies: list[CatchUp | Relay | Accusation] = []
        chain = self.orderer.chain
        # The QC that completes a commit can be on a side branch, below the highest.
        if chain.highest.block.view > status.certified_view or chain.committed.height > status.committed_height:
            replies.append(CatchUp(chain.after(status.committed_height, MAX_CATCH_UP)))
        for height in sorted(self.sessions.keys() & status.held.keys()):
            held, theirs = self.sessions[height].docket.held, set(status.held[height])
            if missing := tuple(item for key, item in held.items() if key not in theirs):
                replies.append(Relay(missing))
        replies += self.charges.proven if status.seat == CLERK else ()
        return [Send(reply, status.seat) for reply in replies]

    def _retire(self, up_to: int) -> None:
        self._retired = up_to
        self.sessions = {height: session for height, session in self.sessions.items() if height > up_to}
        self._awaiting_batch = {key: block for key, block in self._awaiting_batch.items() if block.height > up_to}
