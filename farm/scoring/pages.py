"""The pages of a score: each split's own, that of the paper's figures, and one of several splits side by side."""

from collections.abc import Sequence
from pathlib import Path

from farm.report.headline import Headline
from farm.report.intervals import clopper_pearson
from farm.report.page import PAGE, write_run_page
from farm.report.scored import PAPER_PAGE, ScoreNotes
from farm.report.templates import write_page
from farm.runs.folder import Run
from farm.scoring.attacks import DESCRIPTIONS, POOLED_NAME
from farm.scoring.figures import Report
from farm.scoring.paper import tables

_HERE = Path(__file__).parent


def write_split_pages(run: Run, report: Report, attacked: dict[str, list[str]], *, has_siblings: bool) -> Headline:
    ScoreNotes(
        supported_labels=report.supported_labels,
        caveats=report.caveats,
        under_attack=attacks_in_words(report),
        attacks={attack.value: DESCRIPTIONS[attack] for attack in report.settings.attacks},
        attacked=attacked,
        has_siblings=has_siblings,
    ).write(run.folder)
    values = {"report": report, "tables": tables, "exact": clopper_pearson, "attacks": DESCRIPTIONS}
    write_page(run.folder / PAPER_PAGE, _HERE / "paper/paper.html", "", **values)
    return write_run_page(run)


def write_joint_page(folder: Path, splits: Sequence[tuple[Report, Headline]]) -> None:
    write_page(folder / PAGE, _HERE / "splits.html", splits=splits, tables=tables)


def attacks_in_words(report: Report) -> str:
    own = report.methods["astral"]
    if (share := own.asr.get(POOLED_NAME)) is None:
        return ""
    liars = max(len(each.byzantine) for each in report.scenarios.values())
    return (
        f"Under attack, with {liars} of its {len(report.assessors)} members lying, it accepted {share:.1%} of the "
        f"unsupported claims, against {own.false_accept:.1%} with no attack."
    )
