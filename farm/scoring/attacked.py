"""Each row's outcome under each attack of a scored run, worked out again from the judgments that the run keeps."""

from pathlib import Path

from committee.policy import Thresholds
from farm.scoring.diversity.candidates import read_candidates
from farm.scoring.forecasts import Forecasts
from farm.scoring.scenarios import make_scenarios

Attacked = dict[str, dict[str, str]]
"""By a row's id, and then by attack."""


def attacked_outcomes(folder: Path) -> Attacked:
    found = read_candidates(folder)
    table, limits = found.table, Thresholds([each.family for each in found.assessors], found.policy.rules)
    ids = [item.clean.id for item in table.by_row().items]
    outcomes: Attacked = {claim_id: {} for claim_id in ids}
    for scenario in make_scenarios(table, range(found.seated), found.settings.attacks, found.settings)[1:]:
        ends = Forecasts(scenario, limits).tallies().by_row(table).each(lambda tally: tally.verdict().outcome.value)
        for claim_id, outcome in zip(ids, ends.tolist(), strict=True):
            outcomes[claim_id][scenario.name] = outcome
    return outcomes
