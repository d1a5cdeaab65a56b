"""Warnings about a committee that known answers bring out."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from farm.config.committees import AssessorConfig
from farm.judging.labelled import LabelledAssessments
from farm.training.calibration.fitting import FEWEST_OF_A_CLASS, Fit, raw_log_odds

ALIKE_FROM = 0.9
_LEAST_SPREAD = 1e-6


def flags(table: LabelledAssessments, assessors: Sequence[AssessorConfig], fits: Mapping[int, Fit]) -> Iterator[str]:
    for seat, found in fits.items():
        if found.auc is None:
            yield f"{assessors[seat].name} answered too few claims to be calibrated, so it will vote UNSURE."
        elif found.at_chance:
            name = assessors[seat].name
            yield f"{name} is at chance (AUC {found.auc:.2f}), so it will vote UNSURE. Seat a better model."
    for one, other in combinations(sorted({key.assessor for key in table.assessments}), 2):
        first, second = assessors[one], assessors[other]
        if not first.is_kin(second) and (correlation := likeness(table, one, other)) >= ALIKE_FROM:
            yield f"{first.name} and {second.name} claim different families, but answer alike (r = {correlation:.2f})."


def likeness(table: LabelledAssessments, one: int, other: int) -> float:
    """The correlation of their log-odds within each class, since any two good assessors agree across the classes."""
    values = np.array([raw_log_odds(table, seat, range(len(table.items))) for seat in (one, other)])
    answered, supported = ~np.isnan(values).any(axis=0), table.supported
    classes = [values[:, answered & side] for side in (supported, ~supported)]
    if min(each.shape[1] for each in classes) < FEWEST_OF_A_CLASS:
        return 0.0
    residuals = np.hstack([each - each.mean(axis=1, keepdims=True) for each in classes])
    return float(np.corrcoef(residuals)[0, 1]) if residuals.std(axis=1).min() > _LEAST_SPREAD else 0.0
