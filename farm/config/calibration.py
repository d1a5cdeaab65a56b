"""An assessor's calibration: two logistic fits, and the operating point at which they meet τ."""

import math
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Annotated, Self

from pydantic import Field, model_validator

from committee.codec import UNLESS_NONE
from evidence_store.hashing import digest
from farm.config.files import Section

# Where `pass_from` lands. It is the shipped τ, and stays put when a policy moves τ.
PASS_MARK = 0.7
BARELY_SUPPORTED = 0.500001
"""The least probability that is no FAIL."""
_MOST_LOG_ODDS, _SKETCHED = 20.0, 48
_Slope = Annotated[float, Field(ge=0, le=1000)]
_Intercept = Annotated[float, Field(ge=-1000, le=1000)]
_Probability = Annotated[float, Field(ge=0, le=1)]


def calibration_hash(values: Mapping[str, object]) -> bytes:
    return digest("astral/calibration", values)


def claim_mark(claim: str) -> str:
    return sha256(claim.encode()).hexdigest()[:8]


def sketch(marks: Iterable[str]) -> str:
    """The least of the claims' marks. They are a random sample, by which a report can know those claims again."""
    return " ".join(sorted(set(marks))[:_SKETCHED])


def log_odds(probability: float) -> float:
    if not 0 < probability < 1:
        return math.copysign(_MOST_LOG_ODDS, probability - 0.5)
    return max(-_MOST_LOG_ODDS, min(_MOST_LOG_ODDS, math.log(probability / (1 - probability))))


def _logistic(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2


class Calibration(Section):
    """The fits give the probability of support at even prior odds. The last four keys are points on that scale."""

    fitted_on: str
    fitted_for: str | None = None
    """`Assessor.fingerprint` of the model. A recording has none."""
    fitted_claims: Annotated[str | None, UNLESS_NONE] = None
    """The `sketch` of the claims that it was fitted on."""
    slope: _Slope
    intercept: _Intercept
    triage_slope: _Slope
    triage_intercept: _Intercept
    fail_below: _Probability
    pass_from: _Probability
    dismiss_from: _Probability
    refute_below: Annotated[_Probability | None, UNLESS_NONE] = None

    @model_validator(mode="after")
    def _points_are_in_order(self) -> Self:
        if self.fail_below > self.pass_from:
            raise ValueError("`fail_below` is above `pass_from`")
        return self

    @property
    def hash(self) -> bytes:
        return calibration_hash(self.model_dump())

    @property
    def is_always_unsure(self) -> bool:
        return (self.fail_below, self.pass_from) == (0, 1)

    def fitted(self, raw_support: float) -> float:
        return _logistic(self.slope * log_odds(raw_support) + self.intercept)

    def support(self, raw_support: float) -> float:
        """The fit, stretched so that `fail_below` falls on one half and `pass_from` on the pass mark."""
        fitted = self.fitted(raw_support)
        if fitted > self.pass_from:
            return _stretched(fitted, (self.pass_from, 1), (PASS_MARK, 1))
        if fitted > self.fail_below or not self.fail_below:
            return _stretched(fitted, (self.fail_below, self.pass_from), (BARELY_SUPPORTED, PASS_MARK - 0.000001))
        return _stretched(fitted, (0, self.fail_below), (0, 0.5))

    def fitted_in_triage(self, raw_sustain: float) -> float:
        return _logistic(self.triage_intercept - self.triage_slope * log_odds(raw_sustain))

    def ceiling(self, raw_contradiction: float) -> float:
        """The most support that a claim can keep, given the part of its evidence that speaks most against it."""
        fitted, point = self.fitted_in_triage(raw_contradiction), self.refute_below or 0
        return _stretched(fitted, (0, point), (0, 0.5)) if fitted < point else 1.0

    def sustain(self, raw_sustain: float) -> float:
        fitted = self.fitted_in_triage(raw_sustain)
        if fitted > self.dismiss_from:
            return _stretched(fitted, (self.dismiss_from, 1), (0.499999, 0))
        return _stretched(fitted, (0, self.dismiss_from), (1, 0.5))


def _stretched(value: float, source: tuple[float, float], target: tuple[float, float]) -> float:
    share = (value - source[0]) / (source[1] - source[0]) if value > source[0] else 0
    return min(max(target[0] + share * (target[1] - target[0]), min(target)), max(target))
