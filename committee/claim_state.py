"""One member's state for one committed claim: L2 admission and Algorithm 2."""

from collections.abc import Container
from dataclasses import dataclass, field

from committee.events import Answer, Moment, Opinion, Question
from committee.policy import Thresholds
from committee.signing import Scope
from committee.statements import (
    ATTESTATIONS,
    CLOSINGS,
    FINDINGS,
    Counter,
    Finding,
    Grounds,
    Kind,
    Slot,
    Span,
    Statement,
    attestation_of,
    slot,
    spans_fit,
)
from committee.tally import Outcome, Tally, Verdict
from evidence_store.decision import Case

_FILING, _CLOSING = slot(Kind.COUNTER), slot(Kind.NO_CHALLENGE)


@dataclass
class Pending:
    """What a block's claims want done after one event. The member signs it all as one ballot."""

    statements: list[Statement] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    timed: list[bytes] = field(default_factory=list)
    """The subjects whose windows begin to run."""
    sustained: list[bytes] = field(default_factory=list)
    """The matters to remember."""
    closing: list["ClaimState"] = field(default_factory=list)


def can_be_signed(answer: Answer, case: Case) -> bool:
    if not isinstance(answer, Opinion):
        must_check = case.response is not None and case.response.checks_all
        return not must_check if answer is Finding.NO_CLAIM else answer in FINDINGS[Kind.ABSTAIN]
    lengths, grounds = case.snapshot.lengths, answer.grounds
    findings = FINDINGS[Kind.PASS if answer.yes else Kind.FAIL]
    has_sound_grounds = grounds is None or (grounds.finding in findings and grounds.fit(answer.passage, lengths))
    return 0 <= answer.passage < len(lengths) and spans_fit(answer.set_aside, lengths) and has_sound_grounds


class ClaimState:
    """Made only for a case that passed V_struct. Facts come in by any order; `advance` acts on them."""

    def __init__(self, case: Case, tally: Tally, seat: int, thresholds: Thresholds, scope: Scope) -> None:
        self.tally = tally
        self.moment = Moment.OPEN
        self.is_fraud = bool(case.forged)
        self._case = case
        self._seat = seat
        self._scope = scope
        self._thresholds = thresholds
        self._said: set[Slot] = set()
        self._admitted: set[Counter] = set()
        self._is_open = False
        self._has_voted = False
        self._is_timed = False
        self._has_seen_dissent = False
        # Both are keyed by the cited passage, and by None for attestation.
        self._asked: set[int | None] = set()
        self._opinions: dict[int | None, Answer] = {}

    def remember(self, statement: Statement) -> None:
        """Take in what this member said before a restart."""
        self._said.add(statement.slot)
        self._has_voted |= statement.kind in ATTESTATIONS
        if statement.kind in (Kind.COUNTER, Kind.CWIT) and statement.counter is not None:
            self._admitted.add(statement.counter)
        if statement.kind in CLOSINGS:
            self.reach(Moment.WINDOW_END)

    def answer(self, passage: int | None, answer: Answer) -> None:
        if passage in self._asked:
            self._opinions.setdefault(passage, answer if can_be_signed(answer, self._case) else None)

    def reach(self, moment: Moment) -> None:
        self.moment = max(self.moment, moment)

    @property
    def is_in_its_window(self) -> bool:
        return self._is_timed and self.moment < Moment.WINDOW_END and not self.tally.needs_no_window

    def verdict(self) -> Verdict:
        """Lines 8 to 10. An outcome without a certificate waits for its deadline, and a later one replaces it."""
        verdict = self.tally.verdict(None, self._case.forged)
        due = Moment.GRACE_END
        if verdict.outcome is Outcome.DISPUTED:
            is_settled = any(map(self.tally.is_sustained, self.tally.standing))
            due = Moment.WINDOW_END if is_settled else Moment.ARBITRATION_END
        if verdict.certified or verdict.outcome is Outcome.TENTATIVE or self.moment >= due:
            return verdict
        return Verdict(Outcome.TENTATIVE, False, "its challenge window is still open")

    @property
    def matter(self) -> bytes:
        """What dissent is remembered by. From version 3 on it binds only the roster whose members made it."""
        matter = self._case.matter
        return self._scope.roster.hash + matter if self._scope.version > 2 else matter

    def note_dissent(self, pending: Pending) -> None:
        if not self._has_seen_dissent and self.tally.has_sustained_counter:
            self._has_seen_dissent = True
            pending.sustained.append(self.matter)

    def close(self, pending: Pending, recalled: Container[bytes] | None) -> None:
        """Under version 1 nothing is recalled."""
        dissents = recalled is not None and (self._has_seen_dissent or self.matter in recalled)
        self._say(pending, Kind.DISSENT if dissents else Kind.NO_CHALLENGE)

    def advance(self, pending: Pending, *, may_acknowledge: bool) -> None:
        tally = self.tally
        if not self._is_open:
            # Algorithm 1, line 5. Nothing of L3 happens before DAQC (Invariant 3).
            if may_acknowledge:
                self._say(pending, Kind.DA_ACK)
            if not tally.daqc:
                return
            self._is_open = True
        if _FILING not in self._said:
            self._attest(pending)
        if self.is_fraud or tally.needs_no_window:
            return
        filings = tally.filings
        # The window's time runs once a quorum has judged, so it need only cover the slower models.
        if not self._is_timed and filings >= self._thresholds.q:
            self._is_timed = True
            pending.timed.append(self._case.decision.hash)
        if self.moment is Moment.OPEN:
            self._witness(pending)
        if filings == self._thresholds.n:
            self.reach(Moment.WINDOW_END)
        # Triage waits for the window, since a FailQC may yet make it needless.
        if self.moment >= Moment.WINDOW_END and self._has_voted:
            self._triage(pending)
            # Lines 6 and 7. Only a CRQC takes a counter out of the unresolved set (Definition 3.1).
            if _CLOSING not in self._said and self._admitted.union(tally.counter_qcs).issubset(tally.crqcs):
                pending.closing.append(self)

    def _attest(self, pending: Pending) -> None:
        """Lines 1 and 4. The filing tells the others that this member is done, even with no vote."""
        if forged := self._case.forged:
            self._say(pending, Kind.FRAUD, None, forged[0])
            self._say(pending, Kind.NO_COUNTER)
        elif self._has_answer(pending, None):
            answer = self._opinions[None]
            if isinstance(answer, Opinion):
                vote = attestation_of(answer.yes, answer.confidence, self._thresholds.tau)
                self._say(pending, vote, None, answer.passage, answer.confidence, answer.set_aside, answer.grounds)
            elif answer is Finding.NO_CLAIM:
                self._say(pending, Kind.UNCHECKED)
            elif answer is not None:
                self._say(pending, Kind.ABSTAIN, grounds=Grounds(answer))
            if isinstance(answer, Opinion) and answer.objects:
                self._say(pending, Kind.COUNTER, self._seat, answer.passage)
                self._admitted.add(Counter(self._seat, answer.passage))
            else:
                self._say(pending, Kind.NO_COUNTER)

    def _witness(self, pending: Pending) -> None:
        """A CWIT admits a counter. Its slot is the filer's, which allows one counter a member."""
        for counter in self.tally.filed:
            if (Kind.CWIT, counter.filer) not in self._said:
                self._say(pending, Kind.CWIT, *counter)
                self._admitted.add(counter)

    def _triage(self, pending: Pending) -> None:
        """Lines 3 and 5."""
        for counter in self.tally.for_triage:
            if (Kind.COUNTER_SUSTAIN, counter) in self._said:
                continue
            if counter.filer == self._seat:
                self._say(pending, Kind.COUNTER_SUSTAIN, *counter)
            elif self._has_answer(pending, counter.passage) and isinstance(
                it := self._opinions[counter.passage], Opinion
            ):
                self._say(pending, Kind.COUNTER_SUSTAIN if it.yes else Kind.COUNTER_REJECT, *counter)

    def _has_answer(self, pending: Pending, passage: int | None) -> bool:
        if passage not in self._asked:
            self._asked.add(passage)
            pending.questions.append(Question(self._case, passage))
        return passage in self._opinions

    def _say(
        self,
        pending: Pending,
        kind: Kind,
        filer: int | None = None,
        passage: int | None = None,
        confidence: int | None = None,
        set_aside: tuple[Span, ...] = (),
        grounds: Grounds | None = None,
    ) -> None:
        """The only way to a signature, so no slot is ever filled twice."""
        if (place := slot(kind, filer, passage)) not in self._said:
            self._said.add(place)
            statement = Statement(kind, self._case.decision.hash, filer, passage, confidence, set_aside, grounds)
            self._has_voted |= kind in ATTESTATIONS
            self.tally.assume(kind, 1 << self._seat, statement.counter)
            pending.statements.append(statement)
