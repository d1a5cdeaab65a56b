"""The pages of a score: each split's own, that of the paper's figures, and one of several splits side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from committee.policy import Thresholds
from farm.report.headline import Headline
from farm.report.intervals import clopper_pearson
from farm.report.page import PAGE, write_run_page
from farm.report.scored import PAPER_PAGE, REPORT, SCORED, Attacked, ScoreNotes, read_score_notes
from farm.report.templates import rendered, write_page
from farm.runs.folder import Run
from farm.scoring.attacks import DESCRIPTIONS, POOLED_NAME
from farm.scoring.diversity.candidates import read_candidates
from farm.scoring.figures import Report, read_report
from farm.scoring.forecasts import Forecasts, decisions_by_row
from farm.scoring.paper import tables
from farm.scoring.scenarios import make_scenarios

_HERE = Path(__file__).parent


def write_split_pages(run: Run, report: Report, attacked: Attacked, *, has_siblings: bool) -> Headline:
    _notes(report, attacked, has_siblings=has_siblings).write(run.folder)
    helpers: dict[str, Any] = {"tables": tables, "exact": clopper_pearson, "attacks": DESCRIPTIONS}
    write_page(run.folder / PAPER_PAGE, rendered(_HERE / "paper/paper.html", report=report, **helpers))
    return write_run_page(run)


def score_notes(folder: Path) -> ScoreNotes:
    """Earlier releases stored none, so theirs are worked out from the run's judgments."""
    if (folder / SCORED).exists() or not (folder / REPORT).exists():
        return read_score_notes(folder)
    found = read_candidates(folder)
    table, limits = found.table, Thresholds([each.family for each in found.assessors], found.policy.rules)
    scenarios = make_scenarios(table, range(found.seated), found.settings.attacks, found.settings)[1:]
    attacked = decisions_by_row(table.by_row(), [Forecasts(it, limits).tallies().by_row(table) for it in scenarios])
    return _notes(read_report(folder), attacked, has_siblings=(folder.absolute().parent / REPORT).exists())


def _notes(report: Report, attacked: Attacked, *, has_siblings: bool) -> ScoreNotes:
    return ScoreNotes(
        supported_labels=report.supported_labels,
        caveats=report.caveats,
        under_attack=attacks_in_words(report),
        attacks={attack.value: DESCRIPTIONS[attack] for attack in report.settings.attacks},
        attacked=attacked,
        has_siblings=has_siblings,
    )


def write_joint_page(folder: Path, splits: Sequence[tuple[Report, Headline]]) -> None:
    write_page(folder / PAGE, rendered(_HERE / "splits.html", splits=splits, tables=tables))


def attacks_in_words(report: Report) -> str:
    own = report.methods["astral"]
    if (share := own.asr.get(POOLED_NAME)) is None:
        return ""
    liars = max(len(each.byzantine) for each in report.scenarios.values())
    return (
        f"Under attack, with {liars} of its {len(report.assessors)} members lying, it accepted {share:.1%} of the "
        f"unsupported claims, against {own.false_accept:.1%} with no attack."
    )
