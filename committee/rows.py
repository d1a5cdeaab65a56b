"""A row's verdict, from those of its sentences. It is stable only if every sentence that asserts something is."""

from collections.abc import Sequence
from dataclasses import dataclass

from committee.basis import PARTLY_READ
from committee.tally import Outcome, Verdict
from evidence_store.decision import Case

# The first of these that any sentence has is its row's.
_WORST_FIRST = (
    (Outcome.INVALID, False),
    (Outcome.FRAUD, True),
    (Outcome.REJECTED, True),
    (Outcome.DISPUTED, False),
    (Outcome.REJECTED, False),
    (Outcome.TENTATIVE, False),
    (Outcome.STABLE, True),
    (Outcome.UNCHECKED, True),
)


@dataclass(frozen=True, slots=True)
class SentenceVerdict:
    start: int
    end: int
    outcome: Outcome
    certified: bool
    score: float | None
    quote: str | None
    source: str | None


def deciding(verdicts: Sequence[Verdict]) -> int:
    """The position of the sentence with the worst outcome, and among those the first with the lowest score."""
    return min(range(len(verdicts)), key=lambda at: (_WORST_FIRST.index(verdicts[at][:2]), verdicts[at].score or 0))


def row_verdict(cases: Sequence[Case], verdicts: Sequence[Verdict], version: int) -> Verdict:
    verdict = _joined(cases, verdicts, version)
    if len(verdicts) > 1 and PARTLY_READ not in verdict.reason and any(PARTLY_READ in it.reason for it in verdicts):
        return verdict._replace(reason=f"{verdict.reason}; {PARTLY_READ}")
    return verdict


def _joined(cases: Sequence[Case], verdicts: Sequence[Verdict], version: int) -> Verdict:
    response, count = cases[0].response, len(verdicts)
    unchecked = sum(each.outcome is Outcome.UNCHECKED for each in verdicts)
    at = deciding(verdicts)
    verdict = verdicts[at]
    is_otherwise_decided = version > 2 and verdict.outcome not in (Outcome.STABLE, Outcome.UNCHECKED)
    if unchecked and response is not None and response.checks_all and not is_otherwise_decided:
        return Verdict(Outcome.TENTATIVE, False, "a sentence that had to be checked was not")
    if count > 1:
        verdict = verdict._replace(unheard=tuple(dict.fromkeys(name for each in verdicts for name in each.unheard)))
    if count == 1 or verdict.outcome in (Outcome.INVALID, Outcome.FRAUD):
        return verdict
    if verdict.outcome is Outcome.UNCHECKED:
        return verdict._replace(reason=f"none of its {count} sentences asserts anything")
    if verdict.outcome is Outcome.STABLE:
        return verdict._replace(reason=f"{count - unchecked} of its {count} sentences assert something, and all hold")
    lowest = min((each.score for each in verdicts if each.score is not None), default=None)
    return verdict._replace(reason=f"sentence {at + 1} of {count}: {verdict.reason}", score=lowest)


def sentence_verdicts(cases: Sequence[Case], verdicts: Sequence[Verdict]) -> tuple[SentenceVerdict, ...]:
    return tuple(
        SentenceVerdict(*case.span, each.outcome, each.certified, each.score, each.quote, each.source)
        for case, each in zip(cases, verdicts, strict=True)
    )
