"""What `astral diversity` finds, as `--json` prints it."""

from collections.abc import Mapping

from pydantic import Field

from farm.report.intervals import Interval
from farm.scoring.attacks import Attack
from farm.scoring.figures import ErrorRates, Figures, Shares


class Merit(Shares):
    margin: float
    """True acceptance less pooled ASR."""


class Trial(Merit):
    """A committee's figures on the reporting half of the claims."""

    members: list[str]
    attackers: int
    margin_interval: Interval
    choosing: Merit
    """Those on the other half, which alone may be used to choose."""


class Swap(Trial):
    newcomer: str = Field(serialization_alias="for")


class JointFailure(Figures):
    families: int
    size: int
    groups: int
    joint: float
    independent: float
    rho: float | None


class Independence(Figures):
    votes: int
    mean_correlation: float | None
    effective_votes: float | None
    majority_error: float
    majority_error_if_independent: float


class HalfSizes(Figures):
    choosing: int
    reporting: int


class TriageUse(Figures):
    needed: int
    stood_in: int


class Findings(Figures):
    claims: HalfSizes
    attacks: list[Attack]
    families: Mapping[str, str]
    assessors: Mapping[str, ErrorRates]
    error_correlation: list[list[float | None]]
    rho_by_families: list[JointFailure]
    independence: Independence
    committee: Trial
    best_single: Trial
    drop: Mapping[str, Trial]
    swap: Mapping[str, Swap]
    replicated: Mapping[str, Trial]
    size: int
    possible: int
    ranking: list[Trial]
    winner: list[str] | None
    """The first of the ranking, if on the reporting half it clearly beats each of the next."""
    more_claims: int | None
    """Otherwise, about how many more claims it would take to tell."""
    triage: TriageUse
