"""One member's part in one committed claim: L2 admission and Algorithm 2."""

from dataclasses import dataclass, field

from committee.events import Moment, Opinion, Question
from committee.policy import Thresholds
from committee.statements import Counter, Kind, Slot, Span, Statement, attestation_of, slot, spans_fit
from committee.tally import Tally
from evidence_store.decision import Case

_ATTESTATION, _FILING = slot(Kind.PASS), slot(Kind.COUNTER)


@dataclass
class Step:
    """What a block's hearings want done after one event. The member signs it all as one ballot."""

    statements: list[Statement] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    opened: list[bytes] = field(default_factory=list)


class Hearing:
    """Made only for a case that passed V_struct. Facts come in by any order; `advance` acts on them."""

    def __init__(self, case: Case, seat: int, thresholds: Thresholds) -> None:
        self.tally = Tally(thresholds, case.snapshot.lengths)
        self._case = case
        self._seat = seat
        self._tau = thresholds.tau
        self._said: dict[Slot, Statement] = {}
        self._opened = False
        self._admitting = True
        self._closed = False
        # Both are keyed by the cited passage, and by None for attestation.
        self._asked: set[int | None] = set()
        self._opinions: dict[int | None, Opinion | None] = {}

    def remember(self, statement: Statement) -> None:
        """Take in a statement of this member's own."""
        self._said[statement.slot] = statement
        self.tally.add(self._seat, statement)

    def answer(self, passage: int | None, opinion: Opinion | None) -> None:
        lengths = self._case.snapshot.lengths
        if opinion is not None and not (0 <= opinion.passage < len(lengths) and spans_fit(opinion.set_aside, lengths)):
            opinion = None
        if passage in self._asked:
            self._opinions.setdefault(passage, opinion)

    def reach(self, moment: Moment) -> None:
        self._admitting = False
        self._closed |= moment is Moment.WINDOW_END

    def advance(self, step: Step) -> None:
        if not self._opened:
            # Algorithm 1, line 5. Nothing of L3 happens before DAQC (Invariant 3).
            self._say(step, Kind.DA_ACK)
            if not self.tally.daqc:
                return
            self._opened = True
            step.opened.append(self._case.decision.hash)
        self._attest(step)
        if self._admitting:
            self._witness(step)
            if self.tally.everyone_is_done:
                self.reach(Moment.WINDOW_END)
        # Triage waits for the window, since a FailQC may yet make it needless.
        if self._closed and _ATTESTATION in self._said and not self.tally.fail_qc:
            self._triage(step)
            self._close(step)

    def _attest(self, step: Step) -> None:
        """Line 1. The filing tells the others that this member is done, even with no vote."""
        if _FILING in self._said or not self._has_answer(step, None):
            return
        opinion = self._opinions[None]
        if opinion is not None:
            vote = attestation_of(opinion.yes, opinion.confidence, self._tau)
            self._say(step, vote, None, opinion.passage, opinion.confidence, opinion.set_aside)
        if opinion is None or opinion.yes:
            self._say(step, Kind.NO_COUNTER)
        else:
            self._say(step, Kind.COUNTER, self._seat, opinion.passage)
            self._say(step, Kind.CWIT, self._seat, opinion.passage)

    def _witness(self, step: Step) -> None:
        """A CWIT admits a counter. Its slot is the filer's, which allows one counter a member."""
        for counter in self.tally.filed:
            self._say(step, Kind.CWIT, *counter)

    def _triage(self, step: Step) -> None:
        """Lines 3 and 5."""
        for counter in self.tally.counter_qcs:
            if counter.filer == self._seat:
                self._say(step, Kind.COUNTER_SUSTAIN, *counter)
            elif (
                slot(Kind.COUNTER_SUSTAIN, counter.filer) not in self._said
                and self._has_answer(step, counter.passage)
                and (opinion := self._opinions[counter.passage]) is not None
            ):
                self._say(step, Kind.COUNTER_SUSTAIN if opinion.yes else Kind.COUNTER_REJECT, *counter)

    def _close(self, step: Step) -> None:
        """Lines 6 and 7. Only a CRQC takes a counter out of the unresolved set (Definition 3.1)."""
        admitted = {
            Counter(said.filer, said.passage)
            for said in self._said.values()
            if said.kind is Kind.CWIT and said.filer is not None and said.passage is not None
        }
        if admitted.union(self.tally.counter_qcs).issubset(self.tally.crqcs):
            self._say(step, Kind.NO_CHALLENGE)

    def _has_answer(self, step: Step, passage: int | None) -> bool:
        if passage not in self._asked:
            self._asked.add(passage)
            step.questions.append(Question(self._case, passage))
        return passage in self._opinions

    def _say(
        self,
        step: Step,
        kind: Kind,
        filer: int | None = None,
        passage: int | None = None,
        confidence: int | None = None,
        set_aside: tuple[Span, ...] = (),
    ) -> None:
        """The only way to a signature, so no slot is ever filled twice."""
        if slot(kind, filer) not in self._said:
            statement = Statement(kind, self._case.decision.hash, filer, passage, confidence, set_aside)
            self.remember(statement)
            step.statements.append(statement)
