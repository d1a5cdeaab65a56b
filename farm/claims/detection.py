"""Tells a file's format by its columns, in one pass over its rows."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from farm.claims.formats import Format
from farm.claims.tables import RawRow
from farm.errors import InputError

# Beside `claim`, the column that each format cannot do without. Those that others share come last.
_TELLING_COLUMN = {
    Format.AVERITEC: "questions",
    Format.CLIMATE_FEVER: "evidences",
    Format.PUBHEALTH: "main_text",
    Format.SCIFACT: "cited_doc_ids",
    Format.CLAIMS: "evidence",
    Format.FEVER: "evidence",
}


def choose_format(path: Path, rows: Iterator[RawRow], given: Format | None) -> tuple[Format, int]:
    """The format, and the number of rows. A file that lacks the format's columns is refused."""
    if (first := next(rows, None)) is None:
        raise InputError(f"{path} holds no claims")
    columns, count, has_fever_labels, has_fever_brackets = set[str](), 0, True, False
    for row in chain([first], rows):
        columns.update(row.fields)
        count += 1
        has_fever_labels &= row.fields.get("label") in ("SUPPORTS", "REFUTES", None)
        if has_fever_labels and not has_fever_brackets and isinstance(evidence := row.fields.get("evidence"), list):
            has_fever_brackets = "-LRB-" in str(evidence)
    # FEVERlite has the columns of a claims file, but FEVER's labels and FEVER's spelling of brackets.
    is_feverlite = columns == {"claim", "evidence", "label"} and has_fever_labels and has_fever_brackets
    is_fever = is_feverlite or first.fields.get("verifiable") in ("VERIFIABLE", "NOT VERIFIABLE")
    chosen = given or (Format.FEVER if is_fever else _by_columns(columns))
    if missing := [name for name in ("claim", _TELLING_COLUMN[chosen]) if name not in columns]:
        found = ", ".join(sorted(columns)[:20]) or f"none ({first.where}: {first.problem})"
        raise InputError(f"{path} has no `{missing[0]}` field, which the {chosen} format needs. Found: {found}")
    return chosen, count


def _by_columns(columns: set[str]) -> Format:
    # A user's own extra column must not turn a claims file into a benchmark.
    if "evidence" in columns and "cited_doc_ids" not in columns:
        return Format.CLAIMS
    return next((name for name, column in _TELLING_COLUMN.items() if column in columns), Format.CLAIMS)
