"""Fits each assessor's calibration on claims with known table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import mannwhitneyu

from farm.config.calibration import Calibration, log_odds
from farm.judging.assessors import Assessors
from farm.judging.labelled import Key, LabelledAssessments, gather

Numbers = NDArray[np.float64]
FEWEST_OF_A_CLASS = 5
# The operating point, chosen on the training samples. docs/calibration.md gives the reasons.
FAIL_BELOW, PASS_FROM, DISMISS_FROM = 0.49, 0.49, 0.68
_SIGNIFICANCE = 0.05
_DIGITS = 4


@dataclass(frozen=True)
class Fit:
    calibration: Calibration
    auc: float | None
    at_chance: bool


def gather_known(assessors: Assessors, table: LabelledAssessments, seats: Sequence[int]) -> None:
    """Every seat's attestation of each claim, and its triage of each passage that any seat would cite."""
    attestations = table.attestation_keys(seats)
    gather(assessors, [(table, attestations)])
    cited = {(key.item, vote.passage): None for key in attestations if (vote := table.assessments[key].opinion)}
    gather(assessors, [(table, [Key(seat, item, "clean", passage) for seat in seats for item, passage in cited])])


def raw_log_odds(table: LabelledAssessments, seat: int, items: Sequence[int], *, triage: bool = False) -> Numbers:
    """Of support, and NaN where the assessor was silent. Triage is of the passage that it would cite itself."""
    values = []
    for item in items:
        assessment = table.assessments[Key(seat, item, "clean")]
        if triage and assessment.opinion is not None:
            assessment = table.assessments[Key(seat, item, "clean", assessment.opinion.passage)]
        values.append(np.nan if assessment.probability is None else log_odds(assessment.probability))
    return -np.array(values) if triage else np.array(values)


def fit(table: LabelledAssessments, seat: int, items: Sequence[int], fitted_on: str, fitted_for: str | None) -> Fit:
    supported = table.supported[list(items)]
    attested = raw_log_odds(table, seat, items)
    auc, at_chance = _skill(attested, supported)
    slope, intercept = _logistic_fit(attested, supported)
    triage_slope, triage_intercept = _logistic_fit(raw_log_odds(table, seat, items, triage=True), supported)
    # An assessor at chance would pass and fail claims at random. It stays unsure, and dismisses no counter.
    fail_below, pass_from, dismiss_from = (0.0, 1.0, 1.0) if at_chance else (FAIL_BELOW, PASS_FROM, DISMISS_FROM)
    calibration = Calibration(
        fitted_on=fitted_on,
        fitted_for=fitted_for,
        slope=slope,
        intercept=intercept,
        triage_slope=triage_slope,
        triage_intercept=triage_intercept,
        fail_below=fail_below,
        pass_from=pass_from,
        dismiss_from=dismiss_from,
    )
    return Fit(calibration, auc, at_chance)


def has_both_classes(supported: Sequence[bool]) -> bool:
    counts = Counter(supported)
    return min(counts[True], counts[False]) >= FEWEST_OF_A_CLASS


def _skill(values: Numbers, supported: NDArray[np.bool_]) -> tuple[float | None, bool]:
    """The AUC, and whether luck could well have given it."""
    answered = ~np.isnan(values)
    if not has_both_classes(supported[answered].tolist()):
        return None, True
    true, false = values[answered & supported], values[answered & ~supported]
    test = mannwhitneyu(true, false, alternative="greater")
    return float(test.statistic / (len(true) * len(false))), not test.pvalue <= _SIGNIFICANCE


def _logistic_fit(values: Numbers, supported: NDArray[np.bool_]) -> tuple[float, float]:
    """Both classes weigh the same, so that a file's share of true claims does not set the operating point."""
    answered = ~np.isnan(values)
    values, supported = values[answered], supported[answered]
    if not has_both_classes(supported.tolist()):
        return 0.0, 0.0
    alike = np.where(supported, supported.sum(), (~supported).sum())
    # Platt's softened targets keep the slope finite when the classes do not overlap.
    softening = 1 / (alike.min() + 2)
    targets = np.where(supported, 1 - softening, softening)

    def loss(point: Numbers) -> tuple[float, Numbers]:
        fitted = point[0] * values + point[1]
        errors = (expit(fitted) - targets) / alike
        value = ((np.logaddexp(0, fitted) - targets * fitted) / alike).sum()
        return float(value), np.array([errors @ values, errors.sum()])

    found = minimize(loss, np.zeros(2), jac=True, bounds=[(0, 1000), (-1000, 1000)], tol=1e-12)
    return round(float(found.x[0]), _DIGITS), round(float(found.x[1]), _DIGITS)
