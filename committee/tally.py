"""Who said what about one claim, the certificates that this forms, and the outcome.

Members, the coordinator and the auditor all count with this one class.
"""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from committee.policy import CERTAIN, Thresholds
from committee.statements import (
    ANSWERS,
    ATTESTATIONS,
    CLOSINGS,
    FILINGS,
    FINDINGS,
    TRIAGE_VOTES,
    Counter,
    Finding,
    Kind,
    Statement,
    spans_fit,
)


class Outcome(StrEnum):
    INVALID = "invalid"
    FRAUD = "fraud"
    STABLE = "stable"
    REJECTED = "rejected"
    DISPUTED = "disputed"
    TENTATIVE = "tentative"
    UNCHECKED = "unchecked"


class Verdict(NamedTuple):
    outcome: Outcome
    certified: bool
    reason: str
    score: float | None = None
    """This and the rest come from `final_verdict`."""
    quote: str | None = None
    finding: Finding | None = None
    source: str | None = None
    unheard: tuple[str, ...] = ()
    """The members whose vote or filing is missing."""


Signers = tuple[tuple[str, int | None, int | None, bytes], ...]
"""Who signed what on one claim, in order. Each entry has a kind, a counter's filer and passage, and a mask of seats."""
REMEMBERED = "saw a counter to it sustained"
# Whether each kind carries a filer, a passage and a confidence.
_SHAPES = {
    **dict.fromkeys((Kind.DA_ACK, Kind.ABSTAIN, Kind.UNCHECKED, Kind.NO_COUNTER, *CLOSINGS), (False, False, False)),
    **dict.fromkeys(ATTESTATIONS, (False, True, True)),
    Kind.FRAUD: (False, True, False),
    **dict.fromkeys((Kind.COUNTER, Kind.CWIT, *TRIAGE_VOTES), (True, True, False)),
}


CLAIM_KINDS = frozenset(_SHAPES)


@lru_cache(maxsize=256)
def _in_order(plain: tuple[tuple[Kind, int], ...], on_counters: tuple[tuple[Any, ...], ...], width: int) -> Signers:
    """Most claims of a block have the signers of another, and all members of a process have the same."""
    entries: list[tuple[Kind, int | None, int | None, int]]
    entries = [(kind, None, None, mask) for kind, mask in plain if not _SHAPES[kind][0]]
    entries += [(kind, *counter, mask) for counter, *about in on_counters for kind, mask in about]
    return tuple(sorted((str(kind), filer, at, mask.to_bytes(width, "little")) for kind, filer, at, mask in entries))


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
        """Count a statement whose signature holds, or say why it is malformed."""
        if (defect := self.defect(signer, statement)) is None:
            self.assume(statement.kind, 1 << signer, statement.counter)
        return defect

    def defect(self, signer: int, statement: Statement) -> str | None:
        """VerifyCounterStruct, and its like for the other kinds."""
        kind, _, filer, passage, confidence, set_aside, grounds = statement
        if _SHAPES.get(kind) != (filer is not None, passage is not None, confidence is not None):
            return "has the wrong fields for its kind"
        if passage is not None and not 0 <= passage < len(self._lengths):
            return "cites a passage that is not in the snapshot"
        if set_aside and not (kind in ATTESTATIONS and spans_fit(set_aside, self._lengths)):
            return "sets aside spans that do not fit the snapshot"
        if grounds is None and kind is Kind.ABSTAIN:
            return "gives no cause"
        if grounds is not None and not (
            grounds.finding in FINDINGS.get(kind, ()) and grounds.fit(passage, self._lengths)
        ):
            return "has grounds that do not fit its kind or the snapshot"
        if confidence is not None:
            if not 0 <= confidence <= CERTAIN:
                return "has a confidence outside 0 to 1"
            if kind is not Kind.FAIL and (kind is Kind.PASS) != (confidence >= self._thresholds.tau):
                return "has a confidence on the wrong side of tau"
        if filer is not None and (not 0 <= filer < self._thresholds.n or (kind is Kind.COUNTER and filer != signer)):
            return "names the wrong filer"
        return None

    def has(self, signer: int, statement: Statement) -> bool:
        counter = statement.counter
        signers = self._signers if counter is None else self._counters.get(counter, {})
        return bool(signers.get(statement.kind, 0) >> signer & 1)

    def assume(self, kind: Kind, signers: int, counter: Counter | None = None) -> None:
        """Count a mask of signers without any check."""
        self._signers[kind] = self._signers.get(kind, 0) | signers
        if counter is not None:
            about = self._counters.setdefault(counter, {})
            about[kind] = about.get(kind, 0) | signers

    @staticmethod
    def assume_on_each(tallies: Iterable["Tally"], kind: Kind, signers: int, counter: Counter | None) -> None:
        """Every member counts every other's statements, so a call for each would be much of a claim's cost."""
        for tally in tallies:
            if counter is None:
                tally._signers[kind] = tally._signers.get(kind, 0) | signers
            else:
                tally.assume(kind, signers, counter)

    def count(self, *kinds: Kind) -> int:
        return (self._signers.get(kinds[0], 0) if len(kinds) == 1 else self._mask(*kinds)).bit_count()

    def _mask(self, *kinds: Kind) -> int:
        signers = 0
        for kind in kinds:
            signers |= self._signers.get(kind, 0)
        return signers

    @property
    def signers(self) -> Signers:
        on_counters = tuple((counter, *about.items()) for counter, about in self._counters.items())
        return _in_order(tuple(self._signers.items()), on_counters, (self._thresholds.n + 7) // 8)

    @property
    def unheard(self) -> list[int]:
        heard = self._mask(*ANSWERS, Kind.FRAUD) & self._mask(*FILINGS)
        return [seat for seat in range(self._thresholds.n) if not heard >> seat & 1]

    def seats(self, kind: Kind, counter: Counter | None = None) -> list[int]:
        signers = (self._signers if counter is None else self._counters[counter]).get(kind, 0)
        return [seat for seat in range(self._thresholds.n) if signers >> seat & 1]

    def _counters_with(self, kind: Kind, at_least: int) -> list[Counter]:
        if not self._counters:
            return []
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
        """A counter that too few witnessed still keeps those few from closing, so it stands until an NCC forms."""
        return sorted(set(self.counter_qcs).union(() if self.ncc else self.filed) - set(self.crqcs))

    @property
    def for_triage(self) -> list[Counter]:
        """The certified counters, and those that fewer admitted: else a faulty filer could stop a claim unheard.

        A member that witnesses two counters of one filer is not believed, which bounds the work.
        """
        certified = self.counter_qcs
        if len(certified) == len(self._counters) or self.ncc:
            return certified
        once: dict[int, int] = {}
        twice: dict[int, int] = {}
        for (filer, _), about in self._counters.items():
            twice[filer] = twice.get(filer, 1 << filer) | once.get(filer, 0) & about.get(Kind.CWIT, 0)
            once[filer] = once.get(filer, 0) | about.get(Kind.CWIT, 0)
        admitted = (c for c in self.filed if self._counters[c].get(Kind.CWIT, 0) & ~twice[c.filer])
        return list(dict.fromkeys([*certified, *admitted]))

    def is_sustained(self, counter: Counter) -> bool:
        """So many sustain it that no CRQC can form without an equivocation."""
        return len(self.seats(Kind.COUNTER_SUSTAIN, counter)) > self._thresholds.n - self._thresholds.q

    @property
    def has_sustained_counter(self) -> bool:
        return Kind.COUNTER_SUSTAIN in self._signers and any(map(self.is_sustained, self._counters))

    @property
    def is_contradictory(self) -> bool:
        """It holds two certificates that exclude each other, which takes more than f members to equivocate."""
        if not self._signers.get(Kind.PASS, 0) & self._mask(Kind.FAIL, Kind.UNCHECKED) and not self.unchecked_qc:
            return False
        return self.sem_qc + self.fail_qc + self.unchecked_qc > 1

    @property
    def unresolved(self) -> list[Counter]:
        """The certified counters that Mandatory Inclusion covers."""
        open_ = () if self.needs_no_window else set(self.counter_qcs) - set(self.crqcs)
        return sorted(counter for counter in open_ if not self.is_sustained(counter))

    def state_of(self, counter: Counter) -> str:
        if counter in self.crqcs:
            return "dismissed"
        if self.needs_no_window:
            return "needs no triage"
        return "stands" if counter in self.standing else "came too late"

    @property
    def filings(self) -> int:
        """How many members have filed their counter, or said that they have none."""
        return (self._signers.get(Kind.COUNTER, 0) | self._signers.get(Kind.NO_COUNTER, 0)).bit_count()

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
    def unchecked_qc(self) -> bool:
        return self.count(Kind.UNCHECKED) >= self._thresholds.unchecked_quorum

    @property
    def needs_no_window(self) -> bool:
        """No SemQC can form any more, so no counter matters."""
        return (Kind.FAIL in self._signers and self.fail_qc) or (Kind.UNCHECKED in self._signers and self.unchecked_qc)

    @property
    def ncc(self) -> bool:
        return self.count(Kind.NO_CHALLENGE) >= self._thresholds.q

    @property
    def stable_qc(self) -> bool:
        return self.daqc and self.sem_qc and self.ncc

    def certificates(self, forged: Sequence[int] = ()) -> tuple[str, ...]:
        """The certificates of a committed claim, by the paper's names."""
        if forged:
            return ("CommitQC", *["DAQC"] * self.daqc, "FraudProof")
        # Members that see a FailQC in time witness nothing, so beside one, counters are left out.
        formed = {
            "CommitQC": True,
            "DAQC": self.daqc,
            "SemQC": self.sem_qc,
            "FailQC": self.fail_qc,
            "UncheckedQC": self.unchecked_qc,
            "CounterQC": bool(self.counter_qcs) and not self.needs_no_window,
            "CRQC": bool(self.crqcs) and not self.needs_no_window,
            "NCC": self.ncc,
            "StableQC": self.stable_qc,
        }
        return tuple(name for name, holds in formed.items() if holds)

    def verdict(self, defect: str | None = None, forged: Sequence[int] = ()) -> Verdict:
        """The outcome of a committed claim, given what V_struct and the replay found. The first match wins."""
        n, q, k = self._thresholds.n, self._thresholds.q, self._thresholds.k
        passes = f"{self.count(Kind.PASS)} of {n} passed it"
        if defect is not None:
            return Verdict(Outcome.INVALID, False, defect)
        if forged:
            accusers = f"{self.count(Kind.FRAUD)} of {n} demanded it"
            return Verdict(
                Outcome.FRAUD, True, f"its tool, run again, does not give passage {forged[0] + 1}; {accusers}"
            )
        if not self.daqc:
            held = self.count(Kind.DA_ACK)
            return Verdict(Outcome.TENTATIVE, False, f"{held} of {n} hold the evidence; it takes {q}")
        if self.stable_qc:
            return Verdict(Outcome.STABLE, True, f"{passes}, and {self.count(Kind.NO_CHALLENGE)} closed it")
        if self.fail_qc:
            return Verdict(Outcome.REJECTED, True, f"{self.count(Kind.FAIL)} of {n} failed it")
        if self.unchecked_qc:
            return Verdict(
                Outcome.UNCHECKED, True, f"{self.count(Kind.UNCHECKED)} of {n} found that it asserts nothing"
            )
        if standing := len(self.standing):
            stand = "1 counter stands" if standing == 1 else f"{standing} counters stand"
            return Verdict(Outcome.DISPUTED, False, f"{passes}, and {stand}")
        if (dissenters := self.count(Kind.DISSENT)) and not self.ncc:
            return Verdict(Outcome.DISPUTED, False, f"{passes}, and {dissenters} {REMEMBERED}")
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
