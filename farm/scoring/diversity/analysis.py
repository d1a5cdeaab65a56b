"""All that `astral diversity` finds out about some candidates."""

import math
from collections.abc import Collection

from committee.policy import Thresholds
from committee.quorum import fault_bound
from farm.config.committees import AssessorConfig
from farm.judging.labelled import Key, LabelledAssessments
from farm.progress import Reporter
from farm.scoring.diversity.candidates import Candidates
from farm.scoring.diversity.correlation import independence, rho_by_families
from farm.scoring.diversity.model import Findings, Swap, TriageUse
from farm.scoring.diversity.seating import CommitteeSearch, possible_committees, replicated
from farm.scoring.error_rates import error_correlation, error_rates, pass_matrix

REPLICATED_SIZES = (7, 13, 31, 67, 100)


def default_size(candidates: Candidates) -> int:
    """The run's own size, unless the pool could then form only that one committee and a smaller one is sound."""
    if len(candidates.assessors) > candidates.seated or candidates.seated <= 4:
        return candidates.seated
    return (candidates.seated - 2) // 3 * 3 + 1


def analyse(candidates: Candidates, size: int, reporter: Reporter) -> tuple[Findings, list[AssessorConfig]]:
    """The findings, and the leading committee of `size` seats."""
    table, names = candidates.table.by_row(), [assessor.name for assessor in candidates.assessors]
    everyone, seated = range(len(names)), tuple(range(candidates.seated))
    thresholds = Thresholds(
        [each.family for each in candidates.assessors], candidates.policy.rules.model_copy(update={"k": None})
    )
    supported, passed = table.supported, pass_matrix(table, everyone, "clean", thresholds)
    search = CommitteeSearch(candidates, reporter)

    def best_swap(out: int) -> Swap:
        # With nobody new among the candidates, the seat can only go to a second copy of another member.
        others = [each for each in everyone if each not in seated] or [each for each in seated if each != out]
        best = search.ranked([(*seated[:out], other, *seated[out + 1 :]) for other in others])[0]
        return Swap(newcomer=names[best[out]], **search.result(best).set_fields())

    committees = possible_committees(len(names), size, candidates.settings.seed)
    ranking = search.ranked(committees)
    more_claims = search.more_claims(ranking)
    findings = Findings(
        claims=search.half_sizes,
        attacks=search.attacks,
        families={each.name: each.family for each in candidates.assessors},
        assessors={names[each]: error_rates(table, each, thresholds) for each in everyone},
        error_correlation=error_correlation(passed != supported),
        rho_by_families=rho_by_families(passed[:, ~supported], thresholds.family_of),
        independence=independence(passed[: candidates.seated] != supported),
        committee=search.result(seated),
        best_single=search.result(search.ranked([(each,) for each in everyone])[0]),
        # The attackers stay as many, though a smaller committee tolerates fewer.
        drop={
            names[out]: search.result(seated[:out] + seated[out + 1 :], fault_bound(candidates.seated))
            for out in seated
            if candidates.seated > 1
        },
        swap={names[out]: best_swap(out) for out in seated if len(names) > 1},
        replicated={
            str(n): search.result(replicated(thresholds.family_of[: candidates.seated], n)) for n in REPLICATED_SIZES
        },
        size=size,
        possible=math.comb(len(names), size),
        ranking=[search.result(seats) for seats in ranking],
        winner=search.result(ranking[0]).members if more_claims is None and len(ranking) > 1 else None,
        more_claims=more_claims,
        # Last, since each trial above adds to it.
        triage=_triage_use(candidates.table, search.triage_needed),
    )
    return findings, [candidates.assessors[seat] for seat in ranking[0]]


def _triage_use(table: LabelledAssessments, needed: Collection[Key]) -> TriageUse:
    unasked = sum(key not in table.assessments or table.assessments[key].stand_in for key in needed)
    return TriageUse(needed=len(needed), stood_in=unasked)
