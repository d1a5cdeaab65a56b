"""The paper's baselines: other ways to turn the same votes into a decision."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from committee.events import Opinion
from committee.policy import Thresholds
from farm.judging.labelled import LabelledAssessments
from farm.scoring.metrics import MethodOutcome, accept_if, passes

Votes = Sequence[Opinion | None]


def by_row(outcomes: NDArray[np.int64], table: LabelledAssessments) -> NDArray[np.int64]:
    """A row is accepted if all its sentences are, and rejected if any is."""
    if not table.has_sentences:
        return outcomes
    return np.array([min(filter(None, outcomes[items]), default=MethodOutcome.ACCEPT) for items in table.rows])


class Sides(NamedTuple):
    """The confidences of those who say SUPPORT, and of those who say REJECT."""

    support: list[int]
    reject: list[int]

    @classmethod
    def of(cls, votes: Votes) -> Self:
        cast = [vote for vote in votes if vote is not None]
        return cls([vote.confidence for vote in cast if vote.yes], [vote.confidence for vote in cast if not vote.yes])


def _mean(confidences: Sequence[int]) -> float:
    """Below every threshold if there are none."""
    return sum(confidences) / len(confidences) if confidences else -1


def majority(sides: Sides) -> MethodOutcome:
    """Of the labels that were given. A tie rejects."""
    return accept_if(len(sides.support) > len(sides.reject)) if any(sides) else MethodOutcome.UNDECIDED


def majority_quorum(sides: Sides, thresholds: Thresholds) -> MethodOutcome:
    return majority(sides) if max(map(len, sides)) >= thresholds.q else MethodOutcome.UNDECIDED


def majority_confidence(sides: Sides) -> float:
    return _mean(sides.support if len(sides.support) > len(sides.reject) else sides.reject)


def matching_confidence(clean_votes: Sequence[Votes], decided: int) -> float:
    """The threshold at which a confident majority decides as many clean claims as Astral did, ties aside."""
    confidences = sorted((majority_confidence(Sides.of(votes)) for votes in clean_votes), reverse=True)
    return confidences[decided - 1] if decided else float("inf")


def majority_confident(sides: Sides, threshold: float) -> MethodOutcome:
    return majority(sides) if majority_confidence(sides) >= threshold else MethodOutcome.UNDECIDED


def cp_wbft(sides: Sides) -> MethodOutcome:
    """On a complete graph: the label whose voters have the highest mean confidence, then the most voters."""
    support, reject = ((_mean(side), len(side)) for side in sides)
    return accept_if(support > reject) if any(sides) else MethodOutcome.UNDECIDED


def simple_threshold(vote: Opinion | None, thresholds: Thresholds) -> MethodOutcome:
    return MethodOutcome.UNDECIDED if vote is None else accept_if(passes(vote, thresholds))
