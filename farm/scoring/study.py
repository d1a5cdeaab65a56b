"""One split's study: every scenario's tallies, every method on the same votes, and their figures."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from random import Random
from typing import Any

import numpy as np

from committee.policy import Policy, Thresholds
from committee.roster import Roster
from farm.judging.labelled import Flags, Key, LabelledAssessments
from farm.report.scored import Attacked
from farm.scoring.attacks import POOLED, Settings
from farm.scoring.error_rates import error_correlation, error_rates, pass_matrix
from farm.scoring.figures import Bound, ByLabel, ErrorRates, MethodFigures, ScenarioFigures, TriageEffects
from farm.scoring.forecasts import Forecasts, Tallies, decisions_by_row
from farm.scoring.intervals import Bootstrap, Rate
from farm.scoring.metrics import (
    MethodOutcome,
    MethodOutcomes,
    Rates,
    astral,
    clean_rates,
    estimates,
    method_rates,
    shares,
    with_pooled,
)
from farm.scoring.paper import baselines
from farm.scoring.paper.ablations import SingleModels, without_challenges
from farm.scoring.paper.bound import evaluate_bound
from farm.scoring.replay import checked
from farm.scoring.scenarios import CLEAN, Scenario, make_scenarios, seeded_byzantine

_VOTING = ("astral-noch", "majority", "majority-quorum", "majority-confident", "cp-wbft")


class Study:
    """Made once the attestations are in. Gather `triage_questions`, `run` each scenario, and then take the figures."""

    def __init__(self, parts: LabelledAssessments, roster: Roster, policy: Policy, settings: Settings) -> None:
        """`parts` has an item for each sentence. The protocol decides those, and the figures count whole rows."""
        self.parts, self.roster = parts, roster
        self.table = table = parts.by_row()
        self.names = [member.name for member in roster.members]
        self.thresholds = Thresholds(roster.families, policy.rules)
        self._policy, self._settings, self._supported = policy, settings, table.supported
        self._seats = range(roster.n)
        self.scenarios = make_scenarios(parts, self._seats, settings.attacks, settings)
        self._forecasts = {scenario.name: Forecasts(scenario, self.thresholds) for scenario in self.scenarios}
        self._single_models = SingleModels(parts, self.names, policy.rules, settings)
        # The seat that the simple threshold follows on each claim.
        self._followed = [Random(f"{settings.seed}/followed/{i.clean.id}").choice(self._seats) for i in parts.items]
        self.tallies: dict[str, Tallies] = {}
        self._of_parts: dict[str, Tallies] = {}

    def triage_questions(self) -> Iterator[Key]:
        """All that members will ask in any scenario."""
        return chain(*(each.triage_keys() for each in self._forecasts.values()), self._single_models.triage_keys())

    def run(self, scenario: Scenario) -> None:
        forecast = self._forecasts[scenario.name].tallies()
        self._of_parts[scenario.name] = checked(forecast, scenario, self.roster, self._policy)
        self.tallies[scenario.name] = self._of_parts[scenario.name].by_row(self.parts)

    def method_figures(self) -> dict[str, MethodFigures]:
        bootstrap = Bootstrap([item.clean.text for item in self.table.items], self._settings.seed)
        figures: dict[str, dict[str, Any]] = {}
        for method, outcomes in self._outcomes().items():
            rates = {
                **method_rates(outcomes, self._supported),
                **(self._protocol_rates() if method == "astral" else {}),
            }
            figures[method] = shares(rates).set_fields() | {"intervals": estimates(rates, bootstrap)}
        figures["single-model"] = self._single_models.figures(self._supported)
        return {
            method: MethodFigures(**figures[method], tokens_per_decision=tokens, seconds_per_decision=seconds)
            for method, (tokens, seconds) in self._costs().items()
        }

    def scenario_figures(self) -> dict[str, ScenarioFigures]:
        figures = {}
        for scenario in self.scenarios:
            rates = clean_rates(self.tallies[scenario.name].each(astral), self._supported)
            rates |= {name: Rate(hit, hit | True) for name, hit in self._events(scenario.name).items()}
            screened = sum(
                any(vote and vote.set_aside for vote in cast) for cast in replace(scenario, table=self.table).votes()
            )
            figures[scenario.name] = ScenarioFigures(
                **shares(rates).set_fields(),
                byzantine=[self.names[seat] for seat in sorted(scenario.byzantine)],
                screened=screened / len(self.table.items),
                triage=self._triage_effects(self.tallies[scenario.name]),
            )
        return figures

    def bounds(self) -> dict[str, Bound]:
        unsupported, bounds = ~self._supported, {}
        for scenario in self.scenarios:
            if unsupported.any() and scenario.attack in (None, *POOLED):
                # The bound fixes n − f honest members even when nobody is faulty.
                outside = scenario.byzantine or seeded_byzantine(self.roster.n, self._settings.seed)
                honest, tallies = [seat for seat in self._seats if seat not in outside], self.tallies[scenario.name]
                bounds[scenario.name] = evaluate_bound(
                    pass_matrix(self.table, honest, scenario.variant, self.thresholds)[:, unsupported],
                    tallies.each(lambda tally: bool(tally.standing))[unsupported],
                    (tallies.each(astral) == MethodOutcome.ACCEPT)[unsupported],
                    self.thresholds.k - self.roster.f,
                    self._settings.reversion,
                )
        return bounds

    def attacked_decisions(self) -> Attacked:
        return decisions_by_row(self.table, [self.tallies[each.name] for each in self.scenarios[1:]])

    def assessor_errors(self) -> dict[str, ErrorRates]:
        return {name: error_rates(self.table, seat, self.thresholds) for seat, name in enumerate(self.names)}

    def error_correlation(self) -> list[list[float | None]]:
        return error_correlation(pass_matrix(self.table, self._seats, "clean", self.thresholds) != self._supported)

    def _outcomes(self) -> dict[str, dict[str, MethodOutcomes]]:
        """By method and scenario."""
        decided = np.isin(self._of_parts[CLEAN].each(astral), (MethodOutcome.ACCEPT, MethodOutcome.REJECT))
        confident = baselines.matching_confidence(list(self.scenarios[0].votes()), int(decided.sum()))
        by_scenario = {scenario.name: self._outcomes_in(scenario, confident) for scenario in self.scenarios}
        return {method: {name: its[method] for name, its in by_scenario.items()} for method in by_scenario[CLEAN]}

    def _outcomes_in(self, scenario: Scenario, confident: float) -> dict[str, MethodOutcomes]:
        tallies, votes, limits = self._of_parts[scenario.name], list(scenario.votes()), self.thresholds
        sides, followed = list(map(baselines.Sides.of, votes)), zip(votes, self._followed, strict=True)
        of_parts = {
            "astral-noch": tallies.each(without_challenges),
            "majority": np.array([baselines.majority(each) for each in sides]),
            "majority-quorum": np.array([baselines.majority_quorum(each, limits) for each in sides]),
            "majority-confident": np.array([baselines.majority_confident(each, confident) for each in sides]),
            "cp-wbft": np.array([baselines.cp_wbft(each) for each in sides]),
            "simple-threshold": np.array([baselines.simple_threshold(cast[seat], limits) for cast, seat in followed]),
        }
        return {
            "astral": self.tallies[scenario.name].each(astral),
            **{method: baselines.by_row(its, self.parts) for method, its in of_parts.items()},
            "l1-bft": np.full(len(self._supported), MethodOutcome.ACCEPT),
            "oracle": np.where(self._supported, MethodOutcome.ACCEPT, MethodOutcome.REJECT),
        }

    def _events(self, scenario: str) -> dict[str, Flags]:
        tallies = self.tallies[scenario]
        return {
            "certified": tallies.each(lambda tally: tally.verdict().certified),
            "counter_filing": tallies.each(lambda tally: bool(tally.filed)),
            "crqc": tallies.each(lambda tally: bool(tally.crqcs)),
        }

    def _triage_effects(self, tallies: Tallies) -> TriageEffects:
        """Triage decides an outcome only where a SemQC meets a counter."""
        is_triaged = tallies.each(lambda tally: tally.sem_qc and bool(tally.counter_qcs))
        stands = tallies.each(lambda tally: bool(tally.standing))
        accepted, disputed = (
            ByLabel(supported=int((its & self._supported).sum()), unsupported=int((its & ~self._supported).sum()))
            for its in (is_triaged & ~stands, is_triaged & stands)
        )
        return TriageEffects(accepted=accepted, disputed=disputed)

    def _protocol_rates(self) -> Rates:
        events, everyone = {name: self._events(name) for name in self.tallies}, self._supported | True
        attacked = {
            f"{kind}_attacked": {name: Rate(hit, everyone) for name, hit in hits.items()}
            for kind in ("counter_filing", "crqc")
            if (hits := with_pooled({name: each[kind] for name, each in events.items()}))
        }
        return {**{kind: Rate(hit, everyone) for kind, hit in events[CLEAN].items()}, **attacked}

    def _costs(self) -> dict[str, tuple[float, float]]:
        """The tokens and seconds that a clean claim costs each method, by the prompts that it would have to put."""
        attestations = [Key(seat, item, "clean") for seat in self._seats for item in range(len(self.parts.items))]
        alone = self._single_models.triage_keys(only_clean=True)
        return {
            "astral": self._cost(chain(attestations, self._forecasts[CLEAN].triage_keys())),
            **dict.fromkeys(_VOTING, self._cost(attestations)),
            "simple-threshold": self._cost(Key(seat, item, "clean") for item, seat in enumerate(self._followed)),
            "single-model": self._cost(chain(attestations, alone), shared_by=self.roster.n),
            **dict.fromkeys(("l1-bft", "oracle"), (0.0, 0.0)),
        }

    def _cost(self, keys: Iterable[Key], shared_by: int = 1) -> tuple[float, float]:
        windows = [window for it in map(self.parts.assessments.get, keys) if it for window in it.readings]
        decisions = len(self.table.items) * shared_by
        return sum(each.tokens for each in windows) / decisions, sum(each.seconds for each in windows) / decisions
