"""One member's hearings of one committed block: it gathers what they say into ballots, and sets their timers."""

from collections.abc import Iterable, Sequence

from committee.chain import CounterRef
from committee.docket import Docket
from committee.events import Deadline, Effect, Judge, Judged, Moment, Persist, Send, SetTimer
from committee.hearing import Hearing, Step
from committee.messages import Relay
from committee.policy import Policy, Thresholds
from committee.signing import Signer
from committee.statements import Ballot, Signed


class Session:
    def __init__(
        self, docket: Docket, signer: Signer, policy: Policy, thresholds: Thresholds, omitted: Sequence[CounterRef]
    ) -> None:
        self.docket = docket
        self.omitted = omitted
        """The counters that the block's leader promised to name, and did not. They hold back the DA_ACKs."""
        self.included: set[CounterRef] = set()
        """Its own certified counters that a committed block has named."""
        self._signer = signer
        self._rules = policy.rules
        self.hearings = {
            case.decision.hash: Hearing(case, docket.tallies[case.decision.hash], signer.seat, thresholds)
            for case in docket.batch.cases
            if case.defect(policy.hash) is None
        }

    def open(self, logged: Sequence[Ballot]) -> list[Effect]:
        """`logged` is what this member signed for the block before a restart."""
        for ballot in logged:
            self.docket.add(ballot)
            for statement in ballot.statements:
                if hearing := self.hearings.get(statement.subject):
                    hearing.remember(statement)
        return [*map(Send, logged), *self.advance(self.hearings)]

    def hear(self, items: Iterable[Signed]) -> list[Effect]:
        """Whatever is new goes on to the others, so that no faulty member can tell some and not all."""
        new = [kept for item in items for kept in self.docket.hear(item, self._signer.scope)]
        return [Send(Relay(tuple(new))), *self.advance(self.docket.subjects_of(new))] if new else []

    def judged(self, judged: Judged) -> list[Effect]:
        for question, opinion in judged.answers:
            if hearing := self.hearings.get(question.case.decision.hash):
                hearing.answer(question.passage, opinion)
        return self.advance({question.case.decision.hash: None for question, _ in judged.answers})

    def reach(self, deadline: Deadline) -> list[Effect]:
        moved = [subject for subject in deadline.subjects if self.hearings[subject].moment < deadline.moment]
        for subject in moved:
            self.hearings[subject].reach(deadline.moment)
        return self.advance(moved if deadline.moment is Moment.WINDOW_END else ())

    def unresolved(self) -> list[CounterRef]:
        """What the next block has to name: certified counters that are not named, resolved or timed out."""
        hearings = ((subject, self.hearings.get(subject)) for subject in self.docket.contested)
        refs = (
            CounterRef(subject, *counter)
            for subject, hearing in hearings
            if hearing and hearing.moment < Moment.ARBITRATION_END and not hearing.is_fraud
            for counter in hearing.tally.unresolved
        )
        return [ref for ref in refs if ref not in self.included]

    def advance(self, subjects: Iterable[bytes]) -> list[Effect]:
        step, block, may_acknowledge = Step(), self.docket.block, not self.omitted
        for subject in subjects:
            if hearing := self.hearings.get(subject):
                hearing.advance(step, may_acknowledge=may_acknowledge)
        effects: list[Effect] = []
        if step.statements:
            ballot = self._signer.sign(block.height, block.view, step.statements)
            self.docket.add(ballot)
            effects += [Persist(ballot), Send(ballot)]
        if step.questions:
            effects.append(Judge(block.height, tuple(step.questions)))
        if timed := tuple(step.timed):
            window = self._rules.window_ms(block.view)
            delays = {
                Moment.CUT_OFF: self._rules.cut_off_ms(block.view),
                Moment.WINDOW_END: window,
                Moment.GRACE_END: window + self._rules.delta_ms,
                Moment.ARBITRATION_END: window + max(self._rules.arbitration_ms, self._rules.delta_ms),
            }
            effects += (SetTimer(delay, Deadline(moment, block.height, timed)) for moment, delay in delays.items())
        return effects
