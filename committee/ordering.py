"""L1: chained voting with locks, rotating leaders and view changes (Algorithm 1, lines 2 to 4 and 6).

A vote depends on P_ext, the last vote and the lock. Evidence and stabilisation never reach it (Invariant 2).
"""

from collections.abc import Callable, Iterable

from committee.chain import Block, BlockQC, Chain, CommitQC, CounterRef, Signature, counters_hash
from committee.events import MAX_BATCH, Effect, LogEntry, Persist, Send, SetTimer, ViewDeadline
from committee.messages import CatchUp, Ordering, Proposal, Timeout, Vote
from committee.misbehaviour import EquivocationDetector, MisbehaviourLog
from committee.pacemaker import Pacemaker, leader_of
from committee.signing import Signer
from committee.statements import Ballot, Kind, Statement
from evidence_store.merkle import EMPTY_ROOT

MAX_COUNTERS = 4096
MAX_CATCH_UP = 64
ExternalValidity = Callable[[Block], bool]
_GIVING_UP = (Statement(Kind.TIMEOUT, b""),)


class Orderer:
    def __init__(
        self,
        signer: Signer,
        delta_ms: int,
        misbehaviour: MisbehaviourLog,
        log: Iterable[LogEntry],
        counters_for: Callable[[int], tuple[CounterRef, ...]],
        is_valid: ExternalValidity,
    ) -> None:
        """`counters_for` fills this member's own proposals, and is not consulted on any other."""
        self._signer, self._scope, self._n = signer, signer.scope, signer.scope.roster.n
        self._counters_for, self._is_valid = counters_for, is_valid
        self.chain = Chain()
        self._pacemaker = Pacemaker(self._n, signer.seat, delta_ms)
        self._equivocations = EquivocationDetector(self._n, misbehaviour)
        self._locked_view = 0
        self._voted: Proposal | None = None
        self._timed_view = 0
        self._pending: dict[bytes, int] = {}
        self._ordered: set[bytes] = set()
        # The latest proposal of each leader. It waits until this member is in its view and can judge it.
        self._offers: dict[int, Proposal] = {}
        self._votes: dict[int, Signature] = {}
        self._commits: list[CommitQC] = []
        self._seen: list[Proposal] = []
        for entry in log:
            if isinstance(entry, BlockQC):
                self._adopt(entry)
            elif isinstance(entry, Proposal):
                self._adopt(entry.justify)
                self._pacemaker.enter(entry.block.view)
                self._voted = entry
                self._seen.append(entry)

    @property
    def view(self) -> int:
        return self._pacemaker.view

    @property
    def has_work(self) -> bool:
        return bool(self._pending)

    @property
    def next_own_view(self) -> int:
        """The first view that this member leads and has not proposed in."""
        earliest = max(self.view, self._voted_view + 1)
        return earliest + (self._signer.seat - leader_of(earliest, self._n)) % self._n

    def has_ordered(self, payload: bytes) -> bool:
        return payload in self._ordered

    def take_news(self) -> tuple[list[Proposal], list[CommitQC]]:
        """The proposals voted for, and the blocks committed, since the last call."""
        news, self._seen, self._commits = (self._seen, self._commits), [], []
        return news

    def submit(self, payload: bytes, size: int) -> None:
        """Every member holds it until it commits, so it outlasts any leader."""
        if 0 < size <= MAX_BATCH and payload not in self._ordered:
            self._pending[payload] = size

    def repeat(self) -> list[Effect]:
        """Say again what the others may have missed."""
        effects: list[Effect] = [Send(self._timeout())] if self._pacemaker.given_up else []
        if self._voted is not None and self._voted_view == self.view:
            effects += [Send(self._voted)] if self._leads(self.view) else []
            effects += self._cast_vote(self._voted.block)
        return effects

    def expire(self, view: int) -> list[Effect]:
        if view != self.view or self._pacemaker.given_up >= view:
            return []
        if not self._pending:
            self._timed_view = 0
            return []
        return self._give_up(view)

    def receive(self, message: Ordering) -> list[Effect]:
        match message:
            case Proposal():
                return self._on_proposal(message)
            case Vote():
                return self._on_vote(message)
            case BlockQC():
                return self._learn(message, pass_on=True)
            case Timeout():
                return self._on_timeout(message)
            case CatchUp(certified):
                return [effect for qc in certified[: MAX_CATCH_UP + 1] for effect in self._learn(qc, pass_on=True)]

    def proceed(self) -> list[Effect]:
        """Do all that has become possible."""
        effects: list[Effect] = []
        while step := self._follow_timeouts() or self._propose() or self._vote():
            effects += step
        if self._pending and self._timed_view != self.view:
            self._timed_view = self.view
            effects.append(SetTimer(self._pacemaker.patience_ms(self.chain.committed.view), ViewDeadline(self.view)))
        return effects

    @property
    def _voted_view(self) -> int:
        return 0 if self._voted is None else self._voted.block.view

    @property
    def _may_vote(self) -> bool:
        return self.view > max(self._voted_view, self._pacemaker.given_up)

    def _leads(self, view: int) -> bool:
        return leader_of(view, self._n) == self._signer.seat

    def _propose(self) -> list[Effect]:
        """Line 2. Empty blocks follow the last real one until a three-chain commits it."""
        justify = self.chain.highest
        if not (self._leads(self.view) and self._may_vote) or (branch := self.chain.branch(justify)) is None:
            return []
        under_way = {qc.block.payload for qc in branch if qc.block.size}
        contents = [(payload, size) for payload, size in self._pending.items() if payload not in under_way]
        contents += [(EMPTY_ROOT, 0)] if under_way else []
        parent, counters = justify.block, self._counters_for(self.view) if contents else ()
        for content in contents:
            block = Block(parent.height + 1, self.view, parent.hash, parent.view, *content, counters_hash(counters))
            if self._is_valid(block):
                proposal = Proposal(block, justify, self._sign(Kind.PROPOSE, block), counters)
                return [self._remember_vote(proposal), Send(proposal), *self._cast_vote(block)]
        return []

    def _on_proposal(self, proposal: Proposal) -> list[Effect]:
        block, leader = proposal.block, proposal.leader
        if not (
            leader.signer == leader_of(block.view, self._n)
            and block.extends(proposal.justify.block)
            and len(proposal.counters) <= MAX_COUNTERS
            and block.counters == counters_hash(proposal.counters)
            and leader.covers(Kind.PROPOSE, block, self._scope)
            and proposal.justify.defect(self._scope) is None
        ):
            return []
        effects = self._learn(proposal.justify)
        self._equivocations.note(Kind.PROPOSE, leader, block, self.view)
        if leader.signer not in self._offers or self._offers[leader.signer].block.view < block.view:
            self._offers[leader.signer] = proposal
        return effects

    def _vote(self) -> list[Effect]:
        """Line 3: once in each rising view, and never against the lock."""
        offer = self._offers.get(leader_of(self.view, self._n))
        if offer is None or offer.block.view != self.view or not self._may_vote or self._leads(self.view):
            return []
        if not (self._respects_lock(offer) and self._orders_new_work(offer) and self._is_valid(offer.block)):
            return []
        return [self._remember_vote(offer), *self._cast_vote(offer.block)]

    def _respects_lock(self, offer: Proposal) -> bool:
        return offer.justify.block.view >= self._locked_view

    def _orders_new_work(self, offer: Proposal) -> bool:
        """Our own part of P_ext. With it, no leader can order a batch twice, or grow the chain with its own."""
        block, branch = offer.block, self.chain.branch(offer.justify)
        if branch is None:
            return False
        if (block.payload, block.size) == (EMPTY_ROOT, 0):
            return True
        return self._pending.get(block.payload) == block.size and all(q.block.payload != block.payload for q in branch)

    def _remember_vote(self, proposal: Proposal) -> Persist:
        self._voted, self._votes = proposal, {}
        self._seen.append(proposal)
        return Persist(proposal)

    def _cast_vote(self, block: Block) -> list[Effect]:
        vote = Vote(block, self._sign(Kind.VOTE, block))
        return self._on_vote(vote) if self._leads(block.view) else [Send(vote, leader_of(block.view, self._n))]

    def _on_vote(self, vote: Vote) -> list[Effect]:
        """Line 4: the leader gathers its own QC and broadcasts it."""
        block = vote.block
        if not (self._leads(block.view) and vote.voter.covers(Kind.VOTE, block, self._scope)):
            return []
        self._equivocations.note(Kind.VOTE, vote.voter, block, self.view)
        if self._voted is None or block != self._voted.block or block.view <= self.chain.highest.block.view:
            return []
        self._votes[vote.voter.signer] = vote.voter
        if len(self._votes) < self._scope.roster.q:
            return []
        qc = BlockQC(block, tuple(self._votes[seat] for seat in sorted(self._votes)))
        return [*self._learn(qc), Send(qc)]

    def _on_timeout(self, timeout: Timeout) -> list[Effect]:
        sender = timeout.sender
        if not self._scope.accepts(Ballot(sender.signer, 0, timeout.view, _GIVING_UP, sender.signature)):
            return []
        if timeout.highest.defect(self._scope) is not None:
            return []
        effects = self._learn(timeout.highest, pass_on=True)
        self._pacemaker.record_timeout(sender.signer, timeout.view)
        if timeout.highest.block.view < self.chain.highest.block.view:
            effects.append(Send(self.chain.highest, sender.signer))
        return effects

    def _follow_timeouts(self) -> list[Effect]:
        view = self._pacemaker.view_to_give_up
        return [] if view is None else self._give_up(view)

    def _give_up(self, view: int) -> list[Effect]:
        self._pacemaker.record_timeout(self._signer.seat, view)
        return [Send(self._timeout())]

    def _timeout(self) -> Timeout:
        ballot = self._signer.sign(0, self._pacemaker.given_up, _GIVING_UP)
        return Timeout(ballot.view, Signature(ballot.signer, ballot.signature), self.chain.highest)

    def _learn(self, qc: BlockQC, *, pass_on: bool = False) -> list[Effect]:
        if not self.chain.lacks(qc) or qc.defect(self._scope) is not None:
            return []
        before = self.view
        self._adopt(qc)
        for vote in qc.votes:
            self._equivocations.note(Kind.VOTE, vote, qc.block, self.view)
        # A leader that kept its QC from the next one could otherwise spoil that view as well as its own.
        if pass_on and self.view > before and self._pending and not self._leads(self.view):
            return [Persist(qc), Send(qc, leader_of(self.view, self._n))]
        return [Persist(qc)]

    def _adopt(self, qc: BlockQC) -> None:
        # A certified block and its parent are a two-chain, which locks the parent.
        self._locked_view = max(self._locked_view, qc.block.parent_view)
        self._pacemaker.enter(qc.block.view + 1)
        for commit in self.chain.add(qc):
            self._commits.append(commit)
            self._ordered.add(commit.block.payload)
            self._pending.pop(commit.block.payload, None)

    def _sign(self, kind: Kind, block: Block) -> Signature:
        ballot = self._signer.sign(block.height, block.view, [Statement(kind, block.hash)])
        return Signature(ballot.signer, ballot.signature)
