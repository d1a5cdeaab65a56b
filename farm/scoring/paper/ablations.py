"""The committee with one part taken away: its objections, or the variety of its models."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from committee.policy import Rules, Thresholds
from committee.tally import Tally
from farm.judging.labelled import Flags, Key, LabelledAssessments
from farm.scoring.attacks import POOLED, Settings
from farm.scoring.forecasts import Forecasts
from farm.scoring.metrics import MethodOutcome, accept_if, astral, method_rates, shares
from farm.scoring.scenarios import make_scenarios


def without_challenges(tally: Tally) -> MethodOutcome:
    return accept_if(tally.sem_qc) if tally.sem_qc or tally.enough_answered else MethodOutcome.UNDECIDED


class SingleModels:
    """For each member, the committee with that one model in every seat."""

    def __init__(self, parts: LabelledAssessments, names: Sequence[str], rules: Rules, settings: Settings) -> None:
        pooled, one_family = [it for it in settings.attacks if it in POOLED], Thresholds([""] * len(names), rules)
        self._parts = parts
        self._forecasts = {
            name: [Forecasts(each, one_family) for each in make_scenarios(parts, [seat] * len(names), pooled, settings)]
            for seat, name in enumerate(names)
        }

    def triage_keys(self, *, only_clean: bool = False) -> Iterator[Key]:
        forecasts = (each for its in self._forecasts.values() for each in (its[:1] if only_clean else its))
        return (key for each in forecasts for key in each.triage_keys())

    def figures(self, supported: Flags) -> dict[str, Any]:
        outcomes = {
            name: {each.scenario.name: each.tallies().by_row(self._parts).each(astral) for each in its}
            for name, its in self._forecasts.items()
        }
        first = next(iter(outcomes.values()))
        together = {scenario: np.vstack([its[scenario] for its in outcomes.values()]) for scenario in first}
        alone = {name: shares(method_rates(its, supported)) for name, its in outcomes.items()}
        # An average over models is no share of independent trials, so like the paper we give it no interval.
        return shares(method_rates(together, supported)).set_fields() | {"backends": alone}
