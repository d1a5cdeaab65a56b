"""All that `astral diversity` finds out about a pool."""

import math
from typing import Any

from committee.policy import Thresholds
from committee.quorum import fault_bound
from farm.config.committees import AssessorConfig
from farm.progress import Reporter
from farm.scoring.diversity.correlation import independence, rho_by_families
from farm.scoring.diversity.pool import Candidates
from farm.scoring.diversity.seating import CommitteeSearch, possible_committees, replicated
from farm.scoring.error_rates import error_correlation, error_rates, pass_matrix, supported_flags

REPLICATED_SIZES = (7, 13, 31, 67, 100)


def default_size(pool: Candidates) -> int:
    """The run's own size, unless the pool could then form only that one committee and a smaller one is sound."""
    if len(pool.assessors) > pool.seated or pool.seated <= 4:
        return pool.seated
    return (pool.seated - 2) // 3 * 3 + 1


def analyse(pool: Candidates, size: int, reporter: Reporter) -> tuple[dict[str, Any], list[AssessorConfig]]:
    """The findings, and the winning committee of `size` seats."""
    answers, names = pool.answers, [assessor.name for assessor in pool.assessors]
    everyone, seated = range(len(names)), tuple(range(pool.seated))
    thresholds = Thresholds([each.family for each in pool.assessors], pool.policy.rules.model_copy(update={"k": None}))
    supported, passed = supported_flags(answers), pass_matrix(answers, everyone, "clean", thresholds)
    search = CommitteeSearch(pool, reporter)

    def best_swap(out: int) -> dict[str, Any]:
        # With nobody new in the pool, the seat can only go to a second copy of another member.
        others = [each for each in everyone if each not in seated] or [each for each in seated if each != out]
        best = search.ranked([(*seated[:out], other, *seated[out + 1 :]) for other in others])[0]
        return {"for": names[best[out]]} | search.result(best)

    committees = possible_committees(len(names), size, pool.settings.seed)
    ranking = search.ranked(committees)
    findings = {
        "format": "astral-diversity",
        "version": 1,
        "claims": search.half_sizes,
        "attacks": search.attacks,
        "families": {each.name: each.family for each in pool.assessors},
        "assessors": {names[each]: error_rates(answers, each, thresholds) for each in everyone},
        "error_correlation": error_correlation(passed != supported),
        "rho_by_families": rho_by_families(passed[:, ~supported], thresholds.family_of),
        "independence": independence(passed[: pool.seated] != supported),
        "committee": search.result(seated),
        "best_single": search.result(search.ranked([(each,) for each in everyone])[0]),
        # The attackers stay as many, though a smaller committee tolerates fewer.
        "drop": {
            names[out]: search.result(seated[:out] + seated[out + 1 :], fault_bound(pool.seated))
            for out in seated
            if pool.seated > 1
        },
        "swap": {names[out]: best_swap(out) for out in seated if len(names) > 1},
        "replicated": {
            str(n): search.result(replicated(thresholds.family_of[: pool.seated], n)) for n in REPLICATED_SIZES
        },
        "size": size,
        "possible": math.comb(len(names), size),
        "ranking": [search.result(seats) for seats in ranking],
    }
    unasked = sum(key not in answers.assessments or answers.assessments[key].stand_in for key in answers.consulted)
    findings["triage"] = {"needed": len(answers.consulted), "stood_in": unasked}
    return findings, [pool.assessors[seat] for seat in ranking[0]]
