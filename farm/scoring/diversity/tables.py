"""The findings of `astral diversity` as tables."""

from farm.scoring.attacks import POOLED_NAME
from farm.scoring.diversity.model import Findings, Trial
from farm.scoring.diversity.seating import RIVALS
from farm.scoring.paper.tables import Table, assessors_table, correlation_table, names, percent, ratio, tabulate


def _figures(trial: Trial) -> dict[str, str]:
    return {
        "true accept": percent(trial.true_accept),
        "pooled ASR": percent(trial.asr[POOLED_NAME]),
        "margin": percent(trial.margin),
        "its interval": " to ".join(map(percent, trial.margin_interval)),
        "SCSR": percent(trial.scsr),
        "coverage": percent(trial.coverage),
    }


def diversity_tables(found: Findings) -> list[Table]:
    changes = {
        "as seated": found.committee,
        f"best single model: {found.best_single.members[0]}": found.best_single,
        **{f"without {name}": trial for name, trial in found.drop.items()},
        **{f"{swap.newcomer} for {name}": swap for name, swap in found.swap.items()},
        **{f"replicated to {n}": trial for n, trial in found.replicated.items()},
    }
    half = f"on the {found.claims.reporting:,} claims not used to choose (%)"
    return [
        assessors_table(found.assessors),
        correlation_table(found.assessors, found.error_correlation),
        tabulate(
            "Joint false acceptance (%, but for ρ)",
            "assessors from families",
            {f"{row.size} from {row.families}": row for row in found.rho_by_families},
            lambda row: {
                "groups": str(row.groups),
                "all accept": percent(row.joint),
                "if independent": percent(row.independent),
                "ρ": ratio(row.rho),
            },
        ),
        tabulate(
            "Independence of the seated members",
            "votes",
            {str(found.independence.votes): found.independence},
            lambda row: {
                "mean correlation": ratio(row.mean_correlation),
                "effective votes": ratio(row.effective_votes),
                "majority wrong (%)": percent(row.majority_error),
                "if independent": percent(row.majority_error_if_independent),
            },
        ),
        tabulate(
            f"Changes to the committee, {half}",
            "committee",
            changes,
            lambda row: {"attackers": str(row.attackers), **_figures(row)},
        ),
        tabulate(
            f"Committees of {found.size} ({len(found.ranking):,} of {found.possible:,} tried), {half}",
            "rank",
            {str(place): trial for place, trial in enumerate(found.ranking[: RIVALS + 1], 1)},
            lambda row: {
                **_figures(row),
                "margin when chosen": percent(row.choosing.margin),
                "members": names(row.members),
            },
        ),
    ]
