"""Tries committees out on the candidates' judgments. Choices are made on one half, and reported on the other."""

import math
from collections.abc import Sequence
from itertools import combinations, cycle, islice
from random import Random

import numpy as np
from numpy.typing import NDArray

from committee.policy import Thresholds, millionths
from committee.quorum import fault_bound
from farm.errors import InputError
from farm.judging.labelled import Flags, Key
from farm.progress import Reporter
from farm.report.intervals import Difference, clusters, paired
from farm.scoring.attacks import POOLED, POOLED_NAME, Attack
from farm.scoring.diversity.candidates import Candidates
from farm.scoring.diversity.model import HalfSizes, Merit, Trial
from farm.scoring.forecasts import Forecasts
from farm.scoring.metrics import MethodOutcome, MethodOutcomes, astral, method_rates, shares
from farm.scoring.scenarios import Scenario, most_reliable_rejecters

Seats = tuple[int, ...]
MOST_COMMITTEES, RIVALS, _WORTH_TELLING = 2000, 9, 0.05
_TASK = "committees"


def halves(candidates: Candidates) -> tuple[Flags, Flags]:
    """Each half gets half of each label, and all the rows of one claim stay together."""
    table = candidates.table.by_row()
    supported, cluster = table.supported, clusters([item.clean.text for item in table.items])
    label_of = dict(zip(cluster.tolist(), supported.tolist(), strict=True))
    order = Random(candidates.settings.seed).sample(list(label_of), len(label_of))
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
    def __init__(self, candidates: Candidates, reporter: Reporter) -> None:
        self._reporter = reporter
        self._candidates = candidates
        self._rows = candidates.table.by_row()
        self._supported = self._rows.supported
        self._choosing, self._reporting = halves(candidates)
        # A2 needs no judgments beyond the clean ones.
        self.attacks = [attack for attack in candidates.settings.attacks if attack in POOLED] or [Attack.FABRICATION]
        self.half_sizes = HalfSizes(choosing=int(self._choosing.sum()), reporting=int(self._reporting.sum()))
        self._tried: dict[tuple[Seats, int], Trial] = {}
        self._cluster = clusters([item.clean.text for item in self._rows.items])
        self._gains: dict[tuple[Seats, int], NDArray[np.float16]] = {}
        """What each row adds to a committee's margin."""
        self.triage_needed: set[Key] = set()

    def result(self, seats: Seats, attackers: int | None = None) -> Trial:
        candidates, rules = self._candidates, self._candidates.policy.rules
        attackers = fault_bound(len(seats)) if attackers is None else attackers
        if (seats, attackers) not in self._tried:
            if len(seats) != candidates.seated:
                rules = rules.model_copy(update={"k": None})
            # By name, so that the order of a committee file changes nothing.
            ordered = sorted(seats, key=lambda seat: candidates.assessors[seat].name)
            thresholds = Thresholds([candidates.assessors[seat].family for seat in ordered], rules)
            outcomes = {}
            for attack in (None, *self.attacks):
                forecasts = Forecasts(self._scenario(ordered, attack, attackers), thresholds)
                self.triage_needed.update(forecasts.triage_keys())
                outcomes[forecasts.scenario.name] = forecasts.tallies().by_row(candidates.table).each(astral)
            clean, *attacked = (each == MethodOutcome.ACCEPT for each in outcomes.values())
            gains = self._gains[seats, attackers] = np.where(self._supported, clean, -np.mean(attacked, 0)).astype(
                np.float16
            )
            self._tried[seats, attackers] = Trial(
                margin_interval=self._on_the_reporting_half(gains)[1:],
                members=[candidates.assessors[seat].name for seat in seats],
                attackers=attackers,
                choosing=self._merit(outcomes, self._choosing),
                **self._merit(outcomes, self._reporting).set_fields(),
            )
        return self._tried[seats, attackers]

    def more_claims(self, ranking: Sequence[Seats]) -> int | None:
        """None if the first clearly beats its rivals. A lead that is smaller than `_WORTH_TELLING` counts as that."""
        leader, *rivals = (self._gains[seats, fault_bound(len(seats))] for seats in ranking[: RIVALS + 1])
        leads = [lead for rival in rivals if (lead := self._on_the_reporting_half(leader - rival)).low <= 0]
        # An interval narrows with the root of the number of claims.
        growth = [((lead.high - lead.low) / 2 / max(abs(lead.value), _WORTH_TELLING)) ** 2 for lead in leads]
        return max(10, math.ceil(len(self._supported) * (max(growth) - 1) / 10) * 10) if leads else None

    def _on_the_reporting_half(self, gains: NDArray[np.float16]) -> Difference:
        strata = [(side & self._reporting, 1.0) for side in (self._supported, ~self._supported)]
        return paired(gains.astype(float), self._cluster, strata)

    def _scenario(self, seats: Sequence[int], attack: Attack | None, attackers: int) -> Scenario:
        table, forged = self._candidates.table, millionths(self._candidates.settings.forged_confidence)
        if attack is Attack.MODEL_AWARE:
            victims = most_reliable_rejecters(self._rows, seats, attackers, np.flatnonzero(self._choosing).tolist())
            return Scenario(table, seats, attack, victims, forged)
        # Fixed attackers would hide the errors of the models whose seats they take.
        return Scenario(table, seats, attack, frozenset(range(attackers if attack else 0)), forged, rotates=True)

    def _merit(self, outcomes: dict[str, MethodOutcomes], half: Flags) -> Merit:
        found = shares(method_rates({name: row[half] for name, row in outcomes.items()}, self._supported[half]))
        return Merit(**found.set_fields(), margin=(found.true_accept or 0) - (found.asr[POOLED_NAME] or 0))

    def ranked(self, committees: Sequence[Seats]) -> list[Seats]:
        """By true acceptance less pooled ASR, which rejecting everything cannot win; ties go to the more useful."""

        def merit(seats: Seats) -> tuple[float, ...]:
            figures = self.result(seats).choosing
            self._reporter.advance(_TASK, 1)
            return figures.margin, figures.scsr or 0, figures.true_accept_attacked[POOLED_NAME] or 0

        self._reporter.expect(_TASK, len(committees))
        return sorted(committees, key=merit, reverse=True)
