"""The paper's figures for one method, from its decisions in each scenario."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.events import Opinion
from committee.policy import Thresholds
from committee.tally import Outcome, Tally
from farm.judging.labelled import Flags
from farm.scoring.attacks import POOLED, POOLED_NAME
from farm.scoring.figures import Estimate, Estimates, Shares
from farm.scoring.intervals import Bootstrap, Rate
from farm.scoring.scenarios import CLEAN

MethodOutcomes = NDArray[np.int64]
Rates = Mapping[str, Rate | Mapping[str, Rate]]
"""By the fields of `Measures`."""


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


def passes(vote: Opinion | None, thresholds: Thresholds) -> bool:
    return vote is not None and vote.yes and vote.confidence >= thresholds.tau


def clean_rates(decisions: MethodOutcomes, supported: Flags) -> dict[str, Rate]:
    accepted, rejected, everyone = (
        decisions == MethodOutcome.ACCEPT,
        decisions == MethodOutcome.REJECT,
        supported | True,
    )
    correct = (accepted & supported) | (rejected & ~supported)
    return {
        "scsr": Rate(correct, everyone),
        "coverage": Rate(accepted | rejected, everyone),
        "accuracy": Rate(correct, accepted | rejected),
        "true_accept": Rate(accepted, supported),
        "false_accept": Rate(accepted, ~supported),
        "disputed": Rate(decisions == MethodOutcome.DISPUTED, everyone),
    }


def with_pooled(by_scenario: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """A1 to A4, as far as they were run, and all their trials together."""
    attacked = {attack.value: by_scenario[attack] for attack in POOLED if attack in by_scenario}
    return attacked | ({POOLED_NAME: np.vstack(list(attacked.values()))} if attacked else {})


def method_rates(by_scenario: Mapping[str, MethodOutcomes], supported: Flags) -> dict[str, Rate | Mapping[str, Rate]]:
    rates: dict[str, Rate | Mapping[str, Rate]] = {**clean_rates(by_scenario[CLEAN], supported)}
    attacked = {name: clean_rates(decisions, supported) for name, decisions in with_pooled(by_scenario).items()}
    if attacked:
        for name, same_as in (
            ("asr", "false_accept"),
            ("true_accept_attacked", "true_accept"),
            ("disputed_attacked", "disputed"),
        ):
            rates[name] = {attack: each[same_as] for attack, each in attacked.items()}
    return rates


def shares(rates: Rates) -> Shares:
    return Shares.model_validate(_measured(rates, lambda rate: rate.value))


def estimates(rates: Rates, bootstrap: Bootstrap) -> Estimates:
    each = (rate for it in rates.values() for rate in ([it] if isinstance(it, Rate) else it.values()))
    counts = {rate: found for rate in each if (found := rate.counts)[1]}
    found_for = {
        rate: Estimate(hits=hits, trials=trials, clopper_pearson=bootstrap.exact(rate), bootstrap=interval)
        for (rate, (hits, trials)), interval in zip(counts.items(), bootstrap.intervals(list(counts)), strict=True)
    }
    return Estimates.model_validate(_measured(rates, found_for.get))


def _measured(rates: Rates, measure: Callable[[Rate], object]) -> dict[str, object]:
    return {name: measure(it) if isinstance(it, Rate) else _measured(it, measure) for name, it in rates.items()}
