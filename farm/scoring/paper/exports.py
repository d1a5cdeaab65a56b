"""Scores as a CSV file for a spreadsheet, and as LaTeX tables for a paper."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from evidence_store.files import write_atomically
from farm.runs.sheet import write_sheet
from farm.scoring.figures import Measures, Report
from farm.scoring.paper import tables

SCORES_CSV, SCORES_LATEX = "scores.csv", "scores.tex"
_COMMANDS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    tables.MISSING: "--",
    "τ": r"$\tau$",
} | {sign: f"\\{sign}" for sign in "&%$#_{}"}


def write_scores(folder: Path, reports: Sequence[Report]) -> None:
    sheet, header = io.StringIO(), ["split", "method", "figure", "attack", "share", "low", "high"]
    write_sheet(sheet, [header, *(row for report in reports for row in _rows(report))])
    write_atomically(folder / SCORES_CSV, sheet.getvalue().encode(errors="replace"))
    latex = (
        _latex(report.split, table)
        for report in reports
        for table in (
            tables.methods_table(report, all_published=False),
            tables.intervals_table(report),
            tables.assessors_table(report.assessors),
        )
    )
    write_atomically(folder / SCORES_LATEX, "\n".join(latex).encode(errors="replace"))


def _rows(report: Report) -> Iterator[list[object]]:
    for method, figures in tables.method_rows(report).items():
        for name in Measures.model_fields:
            shares, estimates = getattr(figures, name), getattr(getattr(figures, "intervals", None), name, None)
            for attack, share in shares.items() if isinstance(shares, Mapping) else [("", shares)]:
                estimate = estimates.get(attack) if isinstance(estimates, Mapping) else estimates
                if share is not None:
                    yield [
                        report.split,
                        method,
                        name,
                        attack,
                        share,
                        *(estimate.clopper_pearson if estimate else (None, None)),
                    ]


def _latex(split: str, table: tables.Table) -> str:
    """It needs no package."""

    def escaped(text: str) -> str:
        return re.sub(r"[\s\x00-\x1f]+", " ", text).translate(str.maketrans(_COMMANDS))

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in (table.headers, *table.rows))
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{escaped(f'{split}: {table.title}')}}}"]
    body = [rf"\begin{{tabular}}{{l{'r' * (len(table.headers) - 1)}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([*opening, *body, r"\end{tabular}", r"\end{table}", ""])
