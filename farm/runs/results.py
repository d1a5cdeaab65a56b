"""Verdicts as Python programs get them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from committee.bundle import Bundle
from committee.tally import Outcome
from farm.errors import InputError, file_errors
from farm.runs.decision import Decision
from farm.runs.verdicts import VerdictRow


@dataclass(frozen=True)
class Sentence:
    text: str
    start: int
    end: int
    decision: Decision
    outcome: Outcome
    certified: bool
    score: float | None
    quote: str | None
    source: str | None

    @classmethod
    def of(cls, claim: str, stored: Mapping[str, Any]) -> Self:
        typed = {**stored, "decision": Decision(stored["decision"]), "outcome": Outcome(stored["outcome"])}
        return cls(claim[stored["start"] : stored["end"]], **typed)


@dataclass(frozen=True)
class Result:
    id: str
    decision: Decision
    outcome: Outcome
    certified: bool
    reason: str
    snapshot: str | None
    score: float | None
    quote: str | None
    finding: str | None
    source: str | None
    sentences: tuple[Sentence, ...]
    unheard: tuple[str, ...]
    extra: Mapping[str, Any] = field(hash=False)
    """The row's other keys."""
    _bundle: Callable[[], Bundle] = field(repr=False, compare=False)

    @classmethod
    def of(cls, row: VerdictRow, bundle: Callable[[], Bundle]) -> Self:
        verdict = Decision(row.decision), Outcome(row.outcome), row.certified, row.reason, row.snapshot
        basis = row.score, row.quote, row.finding, row.source, sentences_of(row), tuple(row.unheard or ())
        return cls(row.id, *verdict + basis, row.extra or {}, bundle)

    def bundle(self) -> Bundle:
        """It reads the claim's own block, and nothing else of the run."""
        with file_errors():
            return self._bundle()


def sentences_of(row: VerdictRow) -> tuple[Sentence, ...]:
    return tuple(Sentence.of(row.claim or "", each) for each in row.sentences or ())


def require_valid(verdict: Result | VerdictRow) -> None:
    """Where one answer is checked, an unusable one is an error and not a verdict."""
    if verdict.decision == Decision.INVALID:
        raise InputError(verdict.reason.removeprefix("item 1: "))
