"""One split's study: every scenario through the protocol, every method on the same votes, and the figures."""

from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

import numpy as np

from committee.policy import Policy, Thresholds
from committee.roster import Roster
from committee.tally import Tally
from farm.judging.labelled import Key, LabelledAssessments
from farm.scoring import baselines
from farm.scoring.attacks import POOLED, Settings
from farm.scoring.baselines import MethodOutcome
from farm.scoring.bound import evaluate_bound
from farm.scoring.error_rates import error_correlation, error_rates, pass_matrix, supported_flags
from farm.scoring.intervals import Bootstrap, Rate
from farm.scoring.metrics import MethodOutcomes, as_row, clean_rates, intervals, method_rates, values, with_pooled
from farm.scoring.replay import try_scenario
from farm.scoring.scenarios import CLEAN, Scenario, make_scenarios, seeded_byzantine


class Study:
    """Made once the attestations are in. Gather `triage_questions`, then call `run` and `report`."""

    def __init__(self, answers: LabelledAssessments, roster: Roster, policy: Policy, settings: Settings) -> None:
        self.answers = answers
        self.roster = roster
        self._policy = policy
        self._settings = settings
        self._seats = range(roster.n)
        self._items = range(len(answers.items))
        self._supported = supported_flags(answers)
        self.thresholds = Thresholds(roster.families, policy.rules)
        self._one_family = Thresholds([""] * roster.n, policy.rules)
        self.scenarios = make_scenarios(answers, self._seats, settings.attacks, settings)
        pooled = [attack for attack in settings.attacks if attack in POOLED]
        self._single_models = [make_scenarios(answers, [seat] * roster.n, pooled, settings) for seat in self._seats]
        self.tallies: dict[str, list[Tally]] = {}

    def triage_questions(self) -> list[Key]:
        """All that members will ask in any scenario. It follows from the attestations alone."""
        alone = [scenario for scenarios in self._single_models for scenario in scenarios]
        return self._triage_in(self.scenarios, self.thresholds) + self._triage_in(alone, self._one_family)

    def _triage_in(self, scenarios: Sequence[Scenario], thresholds: Thresholds) -> list[Key]:
        self.answers.consulted.clear()
        for scenario in scenarios:
            list(scenario.forecasts(thresholds))
        return list(self.answers.consulted)

    def run(self, scenario: Scenario) -> None:
        self.tallies[scenario.name] = list(try_scenario(scenario, self.roster, self._policy))

    def report(self) -> dict[str, Any]:
        bootstrap = Bootstrap([item.clean.decision.claim for item in self.answers.items], self._settings.seed)
        names = [member.name for member in self.roster.members]
        decisions, backends = self._decisions(), self._single_model_decisions()
        rates = {method: method_rates(each, self._supported) for method, each in decisions.items()}
        rates["astral"] |= self._protocol_rates()
        figures = {m: values(each) | {"intervals": intervals(each, bootstrap)} for m, each in rates.items()}
        # An average over backends is no share of independent trials, so like the paper we give it no interval.
        together = {name: np.vstack([each[name] for each in backends]) for name in backends[0]}
        figures["single-model"] = values(method_rates(together, self._supported))
        figures["single-model"]["backends"] = {
            name: values(method_rates(each, self._supported)) for name, each in zip(names, backends, strict=True)
        }
        costs = self._costs()
        errors = pass_matrix(self.answers, self._seats, "clean", self.thresholds) != self._supported
        return {
            "methods": {method: figures[method] | costs[method] for method in costs},
            "scenarios": {
                scenario.name: {"byzantine": [names[seat] for seat in sorted(scenario.byzantine)]}
                | values(clean_rates(decisions["astral"][scenario.name], self._supported))
                | values({name: Rate(hit, hit | True) for name, hit in self._events(scenario.name).items()})
                | {"screened": self._screened(scenario), "triage": self._triage_effects(scenario.name)}
                for scenario in self.scenarios
            },
            "bound": self._bounds(decisions["astral"]),
            "assessors": {names[seat]: error_rates(self.answers, seat, self.thresholds) for seat in self._seats},
            "error_correlation": error_correlation(errors),
        }

    def _followed(self, item: int) -> int:
        """The seat that the simple threshold follows on a claim."""
        return Random(f"{self._settings.seed}/followed/{self.answers.items[item].clean.id}").choice(self._seats)

    def _decisions(self) -> dict[str, dict[str, MethodOutcomes]]:
        limits = self.thresholds
        votes = {s.name: [[its.opinion for its in s.stances(item)] for item in self._items] for s in self.scenarios}
        decided = sum(
            baselines.astral(tally) in (MethodOutcome.ACCEPT, MethodOutcome.REJECT) for tally in self.tallies[CLEAN]
        )
        confident = baselines.matching_confidence(votes[CLEAN], decided)

        def decide(name: str, item: int) -> dict[str, MethodOutcome]:
            cast, tally = votes[name][item], self.tallies[name][item]
            return {
                "astral": baselines.astral(tally),
                "astral-noch": baselines.astral_without_challenges(tally),
                "majority": baselines.majority(cast),
                "majority-quorum": baselines.majority_quorum(cast, limits),
                "majority-confident": baselines.majority_confident(cast, confident),
                "cp-wbft": baselines.cp_wbft(cast),
                "simple-threshold": baselines.simple_threshold(cast[self._followed(item)], limits),
                "l1-bft": MethodOutcome.ACCEPT,
                "oracle": baselines.accept_if(self.answers.items[item].supported),
            }

        table = {name: [decide(name, item) for item in self._items] for name in votes}
        return {m: {name: as_row(row[m] for row in rows) for name, rows in table.items()} for m in table[CLEAN][0]}

    def _single_model_decisions(self) -> list[dict[str, MethodOutcomes]]:
        """For each backend: Astral with that one model in every seat."""
        return [
            {each.name: as_row(map(baselines.astral, each.forecasts(self._one_family))) for each in scenarios}
            for scenarios in self._single_models
        ]

    def _events(self, scenario: str) -> dict[str, Any]:
        tallies = self.tallies[scenario]
        return {
            "certified": np.array([tally.verdict().certified for tally in tallies]),
            "counter_filing": np.array([bool(tally.filed) for tally in tallies]),
            "crqc": np.array([bool(tally.crqcs) for tally in tallies]),
        }

    def _screened(self, scenario: Scenario) -> float:
        votes = ([stance.opinion for stance in scenario.stances(item)] for item in self._items)
        return sum(any(vote and vote.set_aside for vote in cast) for cast in votes) / len(self._items)

    def _triage_effects(self, scenario: str) -> dict[str, dict[str, int]]:
        """Triage decides an outcome only where a SemQC meets a counter."""
        counts = {result: {"supported": 0, "unsupported": 0} for result in ("accepted", "disputed")}
        for tally, supported in zip(self.tallies[scenario], self._supported, strict=True):
            if tally.sem_qc and tally.counter_qcs:
                counts["disputed" if tally.standing else "accepted"]["supported" if supported else "unsupported"] += 1
        return counts

    def _protocol_rates(self) -> dict[str, Any]:
        events, everyone = {name: self._events(name) for name in self.tallies}, self._supported | True
        rates: dict[str, Any] = {kind: Rate(hit, everyone) for kind, hit in events[CLEAN].items()}
        for kind in ("counter_filing", "crqc"):
            if attacked := with_pooled({name: each[kind] for name, each in events.items()}):
                rates[f"{kind}_attacked"] = {name: Rate(hit, everyone) for name, hit in attacked.items()}
        return rates

    def _bounds(self, decisions: dict[str, MethodOutcomes]) -> dict[str, Any]:
        unsupported, bounds = ~self._supported, {}
        for scenario in self.scenarios:
            if unsupported.any() and scenario.attack in (None, *POOLED):
                # The bound fixes n − f honest members even when nobody is faulty.
                outside = scenario.byzantine or seeded_byzantine(self.roster.n, self._settings.seed)
                honest = [seat for seat in self._seats if seat not in outside]
                bounds[scenario.name] = evaluate_bound(
                    pass_matrix(self.answers, honest, scenario.variant, self.thresholds)[:, unsupported],
                    np.array([bool(tally.standing) for tally in self.tallies[scenario.name]])[unsupported],
                    (decisions[scenario.name] == MethodOutcome.ACCEPT)[unsupported],
                    self.thresholds.k - self.roster.f,
                    self._settings.reversion,
                )
        return bounds

    def _costs(self) -> dict[str, dict[str, float]]:
        """What a clean claim costs each method, by the prompts that it would have to put."""
        attestations = [Key(seat, item, "clean") for seat in self._seats for item in self._items]
        triage = self._triage_in(self.scenarios[:1], self.thresholds)
        alone = self._triage_in([scenarios[0] for scenarios in self._single_models], self._one_family)
        voting = self._cost(attestations)
        return {
            "astral": self._cost(attestations + triage),
            **dict.fromkeys(("astral-noch", "majority", "majority-quorum", "majority-confident", "cp-wbft"), voting),
            "simple-threshold": self._cost(Key(self._followed(item), item, "clean") for item in self._items),
            "single-model": self._cost(attestations + alone, shared_by=self.roster.n),
            **dict.fromkeys(("l1-bft", "oracle"), self._cost([])),
        }

    def _cost(self, keys: Iterable[Key], shared_by: int = 1) -> dict[str, float]:
        readings = [reading for key in keys for reading in self.answers.assessments[key].readings]
        decisions = len(self._items) * shared_by
        return {
            "tokens_per_decision": sum(reading.tokens for reading in readings) / decisions,
            "seconds_per_decision": sum(reading.seconds for reading in readings) / decisions,
        }
