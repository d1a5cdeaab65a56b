"""One member's state for one committed block. It signs the statements on its claims, and sets their timers."""

from collections.abc import Iterable, Sequence

from committee.block_tally import BlockTally
from committee.chain import CounterRef
from committee.claim_state import ClaimState, Pending
from committee.events import Deadline, Effect, Judge, Judged, Moment, Persist, Send, SetTimer
from committee.messages import Relay
from committee.policy import Policy, Thresholds
from committee.signing import Signer
from committee.statements import Ballot, Signed


class BlockState:
    def __init__(
        self,
        block_tally: BlockTally,
        signer: Signer,
        policy: Policy,
        thresholds: Thresholds,
        omitted: Sequence[CounterRef],
    ) -> None:
        self.block_tally = block_tally
        self.omitted = omitted
        """The counters that the block's leader promised to name, and did not. They hold back the DA_ACKs."""
        self.included: set[CounterRef] = set()
        """Its own certified counters that a committed block has named."""
        self._signer = signer
        self._rules = policy.rules
        self.claims = {
            case.decision.hash: ClaimState(case, block_tally.tallies[case.decision.hash], signer.seat, thresholds)
            for case in block_tally.batch.cases
            if case.defect(policy.hash) is None
        }

    def open(self, logged: Sequence[Ballot]) -> list[Effect]:
        """`logged` is what this member signed for the block before a restart."""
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
        for subject in subjects:
            if claim := self.claims.get(subject):
                claim.advance(pending, may_acknowledge=may_acknowledge)
        effects: list[Effect] = []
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
        return effects
