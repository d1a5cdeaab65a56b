"""Fits each assessor's calibration on labelled claims."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import mannwhitneyu

from farm.config.calibration import Calibration, claim_mark, log_odds, sketch
from farm.judging.assessors import Assessors
from farm.judging.labelled import Key, LabelledAssessments, gather

Numbers = NDArray[np.float64]
FEWEST_OF_A_CLASS = 5
# The operating point of a member that is fitted alone.
FAIL_BELOW, PASS_FROM = 0.49, 0.49
DISMISS_FROM, REFUTE_BELOW = 0.25, 0.1
# Without grounding, triage is a second attestation, and is of use only if it is the stricter.
DISMISS_WITHOUT_GROUNDING = 0.68
_BASELESS_COUNTERS_SUSTAINED = 0.01
_SIGNIFICANCE = 0.05
_DIGITS = 4


@dataclass(frozen=True)
class Fit:
    calibration: Calibration
    auc: float | None
    at_chance: bool


def gather_known(assessors: Assessors, table: LabelledAssessments, seats: Sequence[int]) -> None:
    """Every seat's attestation of each claim, and its triage of the first passage and of each that any seat cites."""
    attestations = table.attestation_keys(seats)
    gather(assessors, [(table, attestations)])
    cited = {(key.item, vote.passage): None for key in attestations if (vote := table.assessments[key].opinion)}
    cited |= {(item, 0): None for item in range(len(table.items))}
    gather(assessors, [(table, [Key(seat, item, "clean", passage) for seat in seats for item, passage in cited])])


def raw_log_odds(table: LabelledAssessments, seat: int, items: Sequence[int], *, triage: bool = False) -> Numbers:
    """Of support, and NaN where the assessor was silent. Triage is of the passage that it would cite itself."""
    values = []
    for item in items:
        assessment = table.assessments[Key(seat, item, "clean")]
        if triage and assessment.opinion is not None:
            assessment = table.assessments[Key(seat, item, "clean", assessment.opinion.passage)]
        values.append(np.nan if assessment.raw_support is None else log_odds(assessment.raw_support))
    return -np.array(values) if triage else np.array(values)


def fit(table: LabelledAssessments, seat: int, items: Sequence[int], fitted_on: str, assessors: Assessors) -> Fit:
    supported = table.supported[list(items)]
    attested = raw_log_odds(table, seat, items)
    auc, at_chance = _skill(attested, supported)
    slope, intercept = _logistic_fit(attested, supported)
    triage_slope, triage_intercept = _logistic_fit(raw_log_odds(table, seat, items, triage=True), supported)
    curves = Calibration(
        fitted_on=fitted_on,
        fitted_for=assessors.seats[seat].fingerprint,
        fitted_claims=sketch(claim_mark(table.items[item].clean.text) for item in items),
        slope=slope,
        intercept=intercept,
        triage_slope=triage_slope,
        triage_intercept=triage_intercept,
        fail_below=FAIL_BELOW,
        pass_from=PASS_FROM,
        dismiss_from=DISMISS_WITHOUT_GROUNDING,
    )
    points: dict[str, float] = {}
    if at_chance:
        # It would pass and fail claims at random. It stays unsure, and dismisses no counter.
        points = {"fail_below": 0.0, "pass_from": 1.0, "dismiss_from": 1.0}
    elif assessors.inference.grounding is not None:
        dismiss_from = _dismissal_point(table, seat, items, curves)
        points = {"dismiss_from": dismiss_from, "refute_below": min(REFUTE_BELOW, dismiss_from)}
    return Fit(curves.model_copy(update=points), auc, at_chance)


def _dismissal_point(table: LabelledAssessments, seat: int, items: Sequence[int], curves: Calibration) -> float:
    """Low enough that the member dismisses nearly every baseless counter against the true claims that it passes."""
    found = []
    for item in (item for item in items if table.items[item].supported):
        support, against = (table.assessments[Key(seat, item, "clean", at)].raw_support for at in (None, 0))
        if support is not None and against is not None and curves.fitted(support) > PASS_FROM:
            found.append(curves.fitted_in_triage(against))
    lowest = np.quantile(found, _BASELESS_COUNTERS_SUSTAINED, method="lower") if found else 1
    return min(DISMISS_FROM, max(0.0, round(float(lowest) - 10**-_DIGITS, _DIGITS)))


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
