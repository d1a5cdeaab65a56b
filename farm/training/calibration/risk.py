"""Chooses the loosest operating point that keeps a committee's false acceptance under a target."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from scipy.stats import beta

from committee.forecast import Stance, forecast
from committee.policy import Thresholds
from committee.tally import Outcome
from farm.config.calibration import Calibration
from farm.judging.labelled import LabelledAssessments

CONFIDENCE = 0.95
STRICT_TO_LOOSE = (0.999, 0.995, *(percent / 100 for percent in range(99, 4, -1)))


@dataclass(frozen=True)
class Trial:
    pass_from: float
    false_accepted: int
    unsupported: int
    true_accepted: int
    supported: int

    @property
    def bound(self) -> float:
        """The exact one-sided upper bound on the rate of false acceptance."""
        spared = self.unsupported - self.false_accepted
        return float(beta.ppf(CONFIDENCE, self.false_accepted + 1, spared)) if spared else 1.0


def fewest_unsupported(target: float) -> int:
    """With fewer, even no false acceptance at all would not prove the target."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - target))


def moved_to(calibration: Calibration, pass_from: float) -> Calibration:
    """A stricter point makes members unsure of more claims, and fails no more of them."""
    if calibration.is_always_unsure:
        return calibration
    points = {"fail_below": min(calibration.fail_below, pass_from), "pass_from": pass_from}
    if calibration.refute_below is None:
        # Without grounding, triage is a second attestation, which must not be the looser.
        points["dismiss_from"] = max(calibration.dismiss_from, pass_from)
    return calibration.model_copy(update=points)


def walk(
    raw: LabelledAssessments,
    rows: Sequence[int],
    calibrations: Mapping[int, Calibration],
    thresholds: Thresholds,
    target: float,
) -> tuple[Trial | None, Trial | None]:
    """The last trial that met the target, and the first that did not.

    Stopping at the first miss is what lets every step share one confidence level.
    """
    met = None
    for pass_from in STRICT_TO_LOOSE:
        trial = _try(raw, rows, calibrations, thresholds, pass_from)
        if trial.bound > target:
            return met, trial
        met = trial
    return met, None


def _try(
    raw: LabelledAssessments,
    rows: Sequence[int],
    fitted: Mapping[int, Calibration],
    thresholds: Thresholds,
    pass_from: float,
) -> Trial:
    moved = {seat: moved_to(calibration, pass_from) for seat, calibration in fitted.items()}
    places = {item: at for at, item in enumerate(item for row in rows for item in raw.rows[row])}
    table = LabelledAssessments([raw.items[item] for item in places])
    for key, assessment in raw.assessments.items():
        if key.item in places:
            placed = assessment.calibrated(key.passage, moved[key.assessor])
            table.assessments[key._replace(item=places[key.item])] = placed

    def is_accepted(item: int) -> bool:
        stances = [
            Stance(table.attestations(seat, "clean")[item], partial(table.triage, seat, item, "clean"))
            for seat in range(thresholds.n)
        ]
        return forecast(thresholds, stances).verdict().outcome is Outcome.STABLE

    labels = {row: raw.items[raw.rows[row][0]].supported for row in rows}
    accepted = [labels[row] for row in rows if all(is_accepted(places[item]) for item in raw.rows[row])]
    supported = sum(labels.values())
    return Trial(pass_from, accepted.count(False), len(rows) - supported, accepted.count(True), supported)
