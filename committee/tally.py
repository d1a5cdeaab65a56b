"""Who said what about one claim, the certificates that this forms, and the outcome.

Members, the coordinator and the auditor all count with this one class.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from committee.policy import CERTAIN, Thresholds
from committee.statements import ATTESTATIONS, FILINGS, TRIAGE_VOTES, Counter, Kind, Statement, spans_fit


class Outcome(StrEnum):
    INVALID = "invalid"
    STABLE = "stable"
    REJECTED = "rejected"
    DISPUTED = "disputed"
    TENTATIVE = "tentative"


class Verdict(NamedTuple):
    outcome: Outcome
    certified: bool
    reason: str


# Whether each kind carries a filer, a passage and a confidence.
_SHAPES = {
    **dict.fromkeys((Kind.DA_ACK, Kind.NO_COUNTER, Kind.NO_CHALLENGE), (False, False, False)),
    **dict.fromkeys(ATTESTATIONS, (False, True, True)),
    **dict.fromkeys((Kind.COUNTER, Kind.CWIT, *TRIAGE_VOTES), (True, True, False)),
}


class Tally:
    """Sets of signers are bit masks over seats, so a repeated statement never counts twice."""

    __slots__ = ("_counters", "_lengths", "_signers", "_thresholds")

    def __init__(self, thresholds: Thresholds, lengths: Sequence[int]) -> None:
        """`lengths` are those of the snapshot's passages."""
        self._thresholds = thresholds
        self._lengths = lengths
        self._signers: dict[Kind, int] = {}
        self._counters: dict[Counter, dict[Kind, int]] = {}

    def add(self, signer: int, statement: Statement) -> str | None:
        """Count a statement whose signature holds, or say why it is malformed (VerifyCounterStruct)."""
        kind, _, filer, passage, confidence, set_aside = statement
        if _SHAPES.get(kind) != (filer is not None, passage is not None, confidence is not None):
            return "has the wrong fields for its kind"
        if passage is not None and not 0 <= passage < len(self._lengths):
            return "cites a passage that is not in the snapshot"
        if set_aside and not (kind in ATTESTATIONS and spans_fit(set_aside, self._lengths)):
            return "sets aside spans that do not fit the snapshot"
        if confidence is not None:
            if not 0 <= confidence <= CERTAIN:
                return "has a confidence outside 0 to 1"
            if kind is not Kind.FAIL and (kind is Kind.PASS) != (confidence >= self._thresholds.tau):
                return "has a confidence on the wrong side of tau"
        counter = None
        if filer is not None and passage is not None:
            if not 0 <= filer < self._thresholds.n or (kind is Kind.COUNTER and filer != signer):
                return "names the wrong filer"
            counter = Counter(filer, passage)
        self.assume(kind, 1 << signer, counter)
        return None

    def assume(self, kind: Kind, signers: int, counter: Counter | None = None) -> None:
        """Count a mask of signers without any check."""
        self._signers[kind] = self._signers.get(kind, 0) | signers
        if counter is not None:
            about = self._counters.setdefault(counter, {})
            about[kind] = about.get(kind, 0) | signers

    def count(self, *kinds: Kind) -> int:
        signers = 0
        for kind in kinds:
            signers |= self._signers.get(kind, 0)
        return signers.bit_count()

    def seats(self, kind: Kind, counter: Counter | None = None) -> list[int]:
        signers = (self._signers if counter is None else self._counters[counter]).get(kind, 0)
        return [seat for seat in range(self._thresholds.n) if signers >> seat & 1]

    def _counters_with(self, kind: Kind, at_least: int) -> list[Counter]:
        return [c for c, about in self._counters.items() if about.get(kind, 0).bit_count() >= at_least]

    @property
    def filed(self) -> list[Counter]:
        return self._counters_with(Kind.COUNTER, 1)

    @property
    def counter_qcs(self) -> list[Counter]:
        return self._counters_with(Kind.CWIT, self._thresholds.q)

    @property
    def crqcs(self) -> list[Counter]:
        return self._counters_with(Kind.COUNTER_REJECT, self._thresholds.q)

    @property
    def standing(self) -> list[Counter]:
        return sorted(set(self.counter_qcs) - set(self.crqcs))

    def state_of(self, counter: Counter) -> str:
        if counter in self.crqcs:
            return "dismissed"
        return "needs no triage" if self.fail_qc else "stands"

    @property
    def everyone_is_done(self) -> bool:
        return self.count(*FILINGS) == self._thresholds.n

    @property
    def enough_answered(self) -> bool:
        return self.count(*ATTESTATIONS) >= self._thresholds.q

    @property
    def daqc(self) -> bool:
        return self.count(Kind.DA_ACK) >= self._thresholds.q

    @property
    def sem_qc(self) -> bool:
        limits = self._thresholds
        return self.count(Kind.PASS) >= limits.k and self._passing_families >= limits.families

    @property
    def _passing_families(self) -> int:
        return len({self._thresholds.family_of[seat] for seat in self.seats(Kind.PASS)})

    @property
    def fail_qc(self) -> bool:
        needed = self._thresholds.fail_quorum
        return needed is not None and self.count(Kind.FAIL) >= needed

    @property
    def ncc(self) -> bool:
        return self.count(Kind.NO_CHALLENGE) >= self._thresholds.q

    @property
    def stable_qc(self) -> bool:
        return self.daqc and self.sem_qc and self.ncc

    def certificates(self) -> tuple[str, ...]:
        """The certificates of a committed claim, by the paper's names."""
        formed = {
            "CommitQC": True,
            "DAQC": self.daqc,
            "SemQC": self.sem_qc,
            "FailQC": self.fail_qc,
            "CounterQC": bool(self.counter_qcs),
            "CRQC": bool(self.crqcs),
            "NCC": self.ncc,
            "StableQC": self.stable_qc,
        }
        return tuple(name for name, holds in formed.items() if holds)

    def verdict(self, defect: str | None = None) -> Verdict:
        """The outcome of a committed claim, given what V_struct said of it. The first match wins."""
        n, q, k = self._thresholds.n, self._thresholds.q, self._thresholds.k
        passes = f"{self.count(Kind.PASS)} of {n} passed it"
        if defect is not None:
            return Verdict(Outcome.INVALID, False, defect)
        if not self.daqc:
            held = self.count(Kind.DA_ACK)
            return Verdict(Outcome.TENTATIVE, False, f"{held} of {n} hold the evidence; it takes {q}")
        if self.stable_qc:
            return Verdict(Outcome.STABLE, True, f"{passes}, and {self.count(Kind.NO_CHALLENGE)} closed it")
        if self.fail_qc:
            return Verdict(Outcome.REJECTED, True, f"{self.count(Kind.FAIL)} of {n} failed it")
        if standing := len(self.standing):
            stand = "1 counter stands" if standing == 1 else f"{standing} counters stand"
            return Verdict(Outcome.DISPUTED, False, f"{passes}, and {stand}")
        if not self.enough_answered:
            answered = self.count(*ATTESTATIONS)
            return Verdict(Outcome.TENTATIVE, False, f"{answered} of {n} answered; it takes {q}")
        if self.count(Kind.PASS) < k:
            return Verdict(Outcome.REJECTED, False, f"{passes}; it takes {k}")
        if not self.sem_qc:
            families = f"{self._passing_families} of the {self._thresholds.families} families that it takes"
            return Verdict(Outcome.REJECTED, False, f"{passes}, but from {families}")
        closed = self.count(Kind.NO_CHALLENGE)
        return Verdict(Outcome.TENTATIVE, False, f"{passes}, but {closed} closed it; it takes {q}")
