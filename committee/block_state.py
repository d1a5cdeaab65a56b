"""One member's state for one committed block. It signs the statements on its claims, and sets their timers."""

from collections.abc import Iterable, Sequence

from committee.block_tally import BlockTally
from committee.chain import CommitQC, CounterRef
from committee.claim_state import ClaimState, Pending
from committee.events import (
    Deadline,
    Effect,
    Forward,
    Forwarded,
    Judge,
    Judged,
    Moment,
    Persist,
    Recall,
    Remember,
    Send,
    SetTimer,
)
from committee.messages import RECORDER, Relay
from committee.policy import Policy, Thresholds
from committee.sealing import Sealing, is_lone
from committee.signing import Signer
from committee.statements import Ballot, Kind, Signed, Statement
from committee.tally import Signers


class BlockState:
    def __init__(
        self,
        block_tally: BlockTally,
        signer: Signer,
        policy: Policy,
        thresholds: Thresholds,
        omitted: Sequence[CounterRef],
        commit: CommitQC,
        recall: Recall,
    ) -> None:
        self.block_tally = block_tally
        self._commit, self._recall = commit, recall
        self._frozen: list[Signers] | None = None
        """What it held when it was first asked to seal the block. From then on it says no more about the claims."""
        self._seal: Ballot | None = None
        self._has_forwarded = False
        self.omitted = omitted
        """The counters that the block's leader promised to name, and did not. They hold back the DA_ACKs."""
        self.included: set[CounterRef] = set()
        """Its own certified counters that a committed block has named."""
        self._signer = signer
        self._rules = policy.rules
        self.claims = {
            case.decision.hash: ClaimState(
                case, block_tally.tallies[case.decision.hash], signer.seat, thresholds, signer.scope
            )
            for case in block_tally.batch.cases
            if case.defect(policy.hash, signer.scope.version) is None
        }

    def open(self, logged: Sequence[Ballot]) -> list[Effect]:
        """`logged` is what this member signed for the block before a restart."""
        self._seal = next((ballot for ballot in reversed(logged) if is_lone(ballot, Kind.SEAL)), None)
        logged = [ballot for ballot in logged if not is_lone(ballot, Kind.SEAL)]
        for ballot in logged:
            self.block_tally.add(ballot)
            for statement in ballot.statements:
                if claim := self.claims.get(statement.subject):
                    claim.remember(statement)
        return [*map(Send, logged), *self.advance(self.claims)]

    def receive(self, items: Iterable[Signed]) -> list[Effect]:
        """Whatever is new goes on to the others, so that no faulty member can tell some and not all."""
        new = [kept for item in items for kept in self.block_tally.receive(item, self._signer.scope)]
        return [Send(Relay(tuple(new))), *self.advance(self.block_tally.subjects_of(new))] if new else []

    def judged(self, judged: Judged) -> list[Effect]:
        for question, opinion in judged.answers:
            if claim := self.claims.get(question.case.decision.hash):
                claim.answer(question.passage, opinion)
        return self.advance({question.case.decision.hash: None for question, _ in judged.answers})

    def reach(self, deadline: Deadline) -> list[Effect]:
        moved = [subject for subject in deadline.subjects if self.claims[subject].moment < deadline.moment]
        for subject in moved:
            self.claims[subject].reach(deadline.moment)
        return self.advance(moved if deadline.moment is Moment.WINDOW_END else ())

    def seal(self, request: Sealing) -> list[Effect]:
        """A member that sealed before a restart no longer knows what it held, so it signs no other seal."""
        if self._seal is not None and (self._frozen is None or self._seal.statements[0].subject == request.tree.root):
            return [Send(self._seal, RECORDER)]
        if self._frozen is None:
            self._frozen = [tally.signers for tally in self.block_tally.tallies.values()]
        if not request.covers(self._frozen):
            return []
        block = self.block_tally.block
        self._seal = self._signer.sign(block.height, block.view, [Statement(Kind.SEAL, request.tree.root)])
        return [Persist(self._seal), Send(self._seal, RECORDER)]

    @property
    def is_in_a_window(self) -> bool:
        return not self._is_frozen and any(claim.is_in_its_window for claim in self.claims.values())

    def forward(self) -> list[Effect]:
        """A member that has not even acknowledged the block may never have been given it."""
        heard = {item.signer for item in self.block_tally.held.values()}
        unheard = tuple(seat for seat in range(self._signer.scope.roster.n) if seat not in heard)
        return [Forward(Forwarded(self._commit, self.block_tally.batch), unheard)] if unheard else []

    @property
    def _is_frozen(self) -> bool:
        return self._frozen is not None or self._seal is not None

    def unresolved(self) -> list[CounterRef]:
        """What the next block has to name: certified counters that are not named, resolved or timed out."""
        claims = ((subject, self.claims.get(subject)) for subject in self.block_tally.contested)
        refs = (
            CounterRef(subject, *counter)
            for subject, claim in claims
            if claim and claim.moment < Moment.ARBITRATION_END and not claim.is_fraud
            for counter in claim.tally.unresolved
        )
        return [ref for ref in refs if ref not in self.included]

    def advance(self, subjects: Iterable[bytes]) -> list[Effect]:
        pending, block, may_acknowledge = Pending(), self.block_tally.block, not self.omitted
        is_frozen, contested = self._is_frozen, self.block_tally.contested
        for subject in subjects:
            if claim := self.claims.get(subject):
                if not is_frozen:
                    claim.advance(pending, may_acknowledge=may_acknowledge)
                if subject in contested:
                    claim.note_dissent(pending)
        if pending.closing:
            recalled = self._recall([claim.matter for claim in pending.closing])
            for claim in pending.closing:
                claim.close(pending, recalled if self._signer.scope.version > 1 else None)
        effects: list[Effect] = [Remember(tuple(pending.sustained))] if pending.sustained else []
        if pending.statements:
            ballot = self._signer.sign(block.height, block.view, pending.statements)
            self.block_tally.add(ballot)
            effects += [Persist(ballot), Send(ballot)]
        if pending.questions:
            effects.append(Judge(block.height, tuple(pending.questions)))
        if timed := tuple(pending.timed):
            window = self._rules.window_ms(block.view)
            delays = {
                Moment.CUT_OFF: self._rules.cut_off_ms(block.view),
                Moment.WINDOW_END: window,
                Moment.GRACE_END: window + self._rules.delta_ms,
                Moment.ARBITRATION_END: window + max(self._rules.arbitration_ms, self._rules.delta_ms),
            }
            effects += (SetTimer(delay, Deadline(moment, block.height, timed)) for moment, delay in delays.items())
            effects += [] if self._has_forwarded else self.forward()
            self._has_forwarded = True
        return effects
