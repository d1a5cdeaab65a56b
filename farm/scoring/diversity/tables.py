"""The assessments of `astral diversity` as tables."""

from collections.abc import Mapping
from typing import Any

from farm.scoring.report.tables import MISSING, Column, Table, assessors_table, names, percent, ratio, tabulate

_LISTED_COMMITTEES = 10
_FIGURES: list[Column] = [
    ("true accept", "true_accept", percent),
    ("pooled ASR", "asr.pooled", percent),
    ("margin", "margin", percent),
    ("SCSR", "scsr", percent),
    ("coverage", "coverage", percent),
]


def diversity_tables(found: Mapping[str, Any]) -> list[Table]:
    assessors = list(found["assessors"])
    correlations = [
        [f"{number} {name}", *(MISSING if r is None else ratio(r) for r in row)]
        for number, (name, row) in enumerate(zip(assessors, found["error_correlation"], strict=True), 1)
    ]
    groups = {f"{row['size']} from {row['families']}": row for row in found["rho_by_families"]}
    group_columns: list[Column] = [
        ("groups", "groups", str),
        ("all accept", "joint", percent),
        ("if independent", "independent", percent),
        ("ρ", "rho", ratio),
    ]
    vote_columns: list[Column] = [
        ("mean correlation", "mean_correlation", ratio),
        ("effective votes", "effective_votes", ratio),
        ("majority wrong (%)", "majority_error", percent),
        ("if independent", "majority_error_if_independent", percent),
    ]
    changes = {
        "as seated": found["committee"],
        f"best single model: {found['best_single']['members'][0]}": found["best_single"],
        **{f"without {name}": result for name, result in found["drop"].items()},
        **{f"{result['for']} for {name}": result for name, result in found["swap"].items()},
        **{f"replicated to {n}": result for n, result in found["replicated"].items()},
    }
    ranking = {str(place): result for place, result in enumerate(found["ranking"][:_LISTED_COMMITTEES], 1)}
    votes, half = found["independence"], f"on the {found['claims']['reporting']:,} claims not used to choose (%)"
    return [
        assessors_table(found["assessors"]),
        Table("Correlation of errors", ["", *map(str, range(1, len(assessors) + 1))], correlations),
        tabulate("Joint false acceptance (%, but for ρ)", "assessors from families", groups, group_columns),
        tabulate("Independence of the seated members", "votes", {str(votes["votes"]): votes}, vote_columns),
        tabulate(
            f"Changes to the committee, {half}", "committee", changes, [("attackers", "attackers", str), *_FIGURES]
        ),
        tabulate(
            f"Committees of {found['size']} ({len(found['ranking']):,} of {found['possible']:,} tried), {half}",
            "rank",
            ranking,
            [*_FIGURES, ("margin when chosen", "choosing.margin", percent), ("members", "members", names)],
        ),
    ]
