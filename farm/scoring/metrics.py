"""The paper's figures for one method, from its decisions in each scenario."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.scoring.attacks import POOLED
from farm.scoring.baselines import MethodOutcome
from farm.scoring.intervals import Bootstrap, Flags, Rate, clopper_pearson
from farm.scoring.scenarios import CLEAN

MethodOutcomes = NDArray[np.int8]
Rates = Mapping[str, "Rate | Rates"]


def as_row(decisions: Iterable[MethodOutcome]) -> MethodOutcomes:
    return np.fromiter(decisions, dtype=np.int8)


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
    return attacked | ({"pooled": np.vstack(list(attacked.values()))} if attacked else {})


def method_rates(by_scenario: Mapping[str, MethodOutcomes], supported: Flags) -> dict[str, Rate | Rates]:
    rates: dict[str, Rate | Rates] = {**clean_rates(by_scenario[CLEAN], supported)}
    attacked = {name: clean_rates(decisions, supported) for name, decisions in with_pooled(by_scenario).items()}
    if attacked:
        for name, same_as in (
            ("asr", "false_accept"),
            ("true_accept_attacked", "true_accept"),
            ("disputed_attacked", "disputed"),
        ):
            rates[name] = {attack: each[same_as] for attack, each in attacked.items()}
    return rates


def values(rates: Rates) -> dict[str, Any]:
    """A share with no trials behind it is None."""
    return {name: rate.value if isinstance(rate, Rate) else values(rate) for name, rate in rates.items()}


def intervals(rates: Rates, bootstrap: Bootstrap) -> dict[str, Any]:
    def describe(rate: Rate) -> dict[str, Any] | None:
        hits, trials = rate.counts
        if not trials:
            return None
        both = {"clopper_pearson": clopper_pearson(hits, trials), "bootstrap": bootstrap.interval(rate)}
        return {"hits": hits, "trials": trials} | both

    return {name: describe(r) if isinstance(r, Rate) else intervals(r, bootstrap) for name, r in rates.items()}
