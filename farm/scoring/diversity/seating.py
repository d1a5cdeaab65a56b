"""Tries committees out on a pool's judgments. Choices are made on one half, and reported on the other."""

import math
from collections.abc import Sequence
from itertools import combinations, cycle, islice
from random import Random
from typing import Any

import numpy as np

from committee.policy import Thresholds, millionths
from committee.quorum import fault_bound
from farm.errors import InputError
from farm.progress import Reporter
from farm.scoring.attacks import POOLED, Attack
from farm.scoring.baselines import astral
from farm.scoring.diversity.pool import Candidates
from farm.scoring.error_rates import supported_flags
from farm.scoring.intervals import Flags, clusters
from farm.scoring.metrics import MethodOutcomes, as_row, method_rates, values
from farm.scoring.scenarios import Scenario, most_reliable_rejecters

Seats = tuple[int, ...]
MOST_COMMITTEES = 2000
_TASK = "committees"


def halves(pool: Candidates) -> tuple[Flags, Flags]:
    """Each half gets half of each label, and all the rows of one claim stay together."""
    supported = supported_flags(pool.answers)
    cluster = clusters([item.clean.decision.claim for item in pool.answers.items])
    label_of = dict(zip(cluster.tolist(), supported.tolist(), strict=True))
    order = Random(pool.settings.seed).sample(list(label_of), len(label_of))
    choosing = np.isin(cluster, sorted(order, key=label_of.__getitem__)[::2])
    if any(len(set(supported[half])) < 2 for half in (choosing, ~choosing)):
        raise InputError("comparing committees takes at least two supported and two unsupported claims")
    return choosing, ~choosing


def replicated(families: Sequence[str], n: int) -> Seats:
    """n seats dealt round the families, and within a family round its members."""
    members = {family: cycle([at for at, its in enumerate(families) if its == family]) for family in families}
    return tuple(next(members[family]) for family in islice(cycle(members), n))


def possible_committees(pool_size: int, size: int, seed: int) -> list[Seats]:
    """All of them, or a seeded sample where there are too many."""
    if math.comb(pool_size, size) <= MOST_COMMITTEES:
        return list(combinations(range(pool_size), size))
    draw = Random(seed)
    return sorted({tuple(sorted(draw.sample(range(pool_size), size))) for _ in range(MOST_COMMITTEES)})


class CommitteeSearch:
    def __init__(self, pool: Candidates, reporter: Reporter) -> None:
        self._reporter = reporter
        self._pool = pool
        self._supported = supported_flags(pool.answers)
        self._choosing, self._reporting = halves(pool)
        # A2 needs no judgments beyond the clean ones.
        self.attacks = [attack for attack in pool.settings.attacks if attack in POOLED] or [Attack.FABRICATION]
        self.half_sizes = {"choosing": int(self._choosing.sum()), "reporting": int(self._reporting.sum())}
        self._tried: dict[tuple[Seats, int], dict[str, Any]] = {}

    def result(self, seats: Seats, attackers: int | None = None) -> dict[str, Any]:
        """The figures on the reporting half, and under `choosing`, those that may be used to choose."""
        pool, rules = self._pool, self._pool.policy.rules
        attackers = fault_bound(len(seats)) if attackers is None else attackers
        if (seats, attackers) not in self._tried:
            if len(seats) != pool.seated:
                rules = rules.model_copy(update={"k": None})
            # By name, so that the order of a committee file changes nothing.
            ordered = sorted(seats, key=lambda seat: pool.assessors[seat].name)
            thresholds = Thresholds([pool.assessors[seat].family for seat in ordered], rules)
            scenarios = (self._scenario(ordered, attack, attackers) for attack in (None, *self.attacks))
            decisions = {each.name: as_row(map(astral, each.forecasts(thresholds))) for each in scenarios}
            about = {"members": [pool.assessors[seat].name for seat in seats], "attackers": attackers}
            figures = {"choosing": self._figures(decisions, self._choosing)} | self._figures(decisions, self._reporting)
            self._tried[seats, attackers] = about | figures
        return self._tried[seats, attackers]

    def _scenario(self, seats: Sequence[int], attack: Attack | None, attackers: int) -> Scenario:
        answers, forged = self._pool.answers, millionths(self._pool.settings.forged_confidence)
        if attack is Attack.MODEL_AWARE:
            victims = most_reliable_rejecters(answers, seats, attackers, np.flatnonzero(self._choosing).tolist())
            return Scenario(answers, seats, attack, victims, forged)
        # Fixed attackers would hide the errors of the models whose seats they take.
        return Scenario(answers, seats, attack, frozenset(range(attackers if attack else 0)), forged, rotates=True)

    def _figures(self, decisions: dict[str, MethodOutcomes], half: Flags) -> dict[str, Any]:
        found = values(method_rates({name: row[half] for name, row in decisions.items()}, self._supported[half]))
        return found | {"margin": found["true_accept"] - found["asr"]["pooled"]}

    def ranked(self, committees: Sequence[Seats]) -> list[Seats]:
        """By true acceptance less pooled ASR, which rejecting everything cannot win; ties go to the more useful."""

        def merit(seats: Seats) -> tuple[float, ...]:
            figures = self.result(seats)["choosing"]
            self._reporter.advance(_TASK, 1)
            return figures["margin"], figures["scsr"], figures["true_accept_attacked"]["pooled"]

        self._reporter.expect(_TASK, len(committees))
        return sorted(committees, key=merit, reverse=True)
