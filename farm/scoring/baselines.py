"""The ways to turn the same votes into a decision: Astral, and the paper's baselines."""

from collections.abc import Sequence
from enum import IntEnum
from statistics import fmean

from committee.events import Opinion
from committee.policy import Thresholds
from committee.tally import Outcome, Tally

Votes = Sequence[Opinion | None]


class MethodOutcome(IntEnum):
    ACCEPT = 0
    REJECT = 1
    DISPUTED = 2
    UNDECIDED = 3


_DECISIONS = {
    Outcome.STABLE: MethodOutcome.ACCEPT,
    Outcome.REJECTED: MethodOutcome.REJECT,
    Outcome.DISPUTED: MethodOutcome.DISPUTED,
}


def accept_if(condition: bool) -> MethodOutcome:
    return MethodOutcome.ACCEPT if condition else MethodOutcome.REJECT


def astral(tally: Tally) -> MethodOutcome:
    return _DECISIONS.get(tally.verdict().outcome, MethodOutcome.UNDECIDED)


def astral_without_challenges(tally: Tally) -> MethodOutcome:
    return accept_if(tally.sem_qc) if tally.sem_qc or tally.enough_answered else MethodOutcome.UNDECIDED


def _sides(votes: Votes) -> tuple[list[int], list[int]]:
    """The confidences of those who say SUPPORT, and of those who say REJECT."""
    cast = [vote for vote in votes if vote is not None]
    return [vote.confidence for vote in cast if vote.yes], [vote.confidence for vote in cast if not vote.yes]


def majority(votes: Votes) -> MethodOutcome:
    """Of the labels that were given. A tie rejects."""
    support, reject = _sides(votes)
    return accept_if(len(support) > len(reject)) if support or reject else MethodOutcome.UNDECIDED


def majority_quorum(votes: Votes, thresholds: Thresholds) -> MethodOutcome:
    return majority(votes) if max(map(len, _sides(votes))) >= thresholds.q else MethodOutcome.UNDECIDED


def majority_confidence(votes: Votes) -> float:
    """The mean confidence of the winning side; below every threshold if nobody voted."""
    support, reject = _sides(votes)
    return fmean(support if len(support) > len(reject) else reject or [-1])


def matching_confidence(clean_votes: Sequence[Votes], decided: int) -> float:
    """The threshold at which a confident majority decides as many clean claims as Astral did, ties aside."""
    confidences = sorted(map(majority_confidence, clean_votes), reverse=True)
    return confidences[decided - 1] if decided else float("inf")


def majority_confident(votes: Votes, threshold: float) -> MethodOutcome:
    return majority(votes) if majority_confidence(votes) >= threshold else MethodOutcome.UNDECIDED


def cp_wbft(votes: Votes) -> MethodOutcome:
    """On a complete graph: the label whose voters have the highest mean confidence, then the most voters."""
    support, reject = ((fmean(side or [-1]), len(side)) for side in _sides(votes))
    return accept_if(support > reject) if any(votes) else MethodOutcome.UNDECIDED


def simple_threshold(vote: Opinion | None, thresholds: Thresholds) -> MethodOutcome:
    return MethodOutcome.UNDECIDED if vote is None else accept_if(passes(vote, thresholds))


def passes(vote: Opinion | None, thresholds: Thresholds) -> bool:
    return vote is not None and vote.yes and vote.confidence >= thresholds.tau
