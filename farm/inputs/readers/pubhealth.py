"""PUBHEALTH: the article is the one passage."""

from collections.abc import Iterator

from evidence_store.snapshot import Passage, Snapshot
from farm.inputs.files.opening import File
from farm.inputs.files.raw import RawRow, column_name
from farm.inputs.rows import Content, Fields, Unusable, text_of

_LABELS = ("true", "false", "mixture", "unproven")


def is_pubhealth(file: File) -> bool:
    return file.suffix == ".tsv" and {"claim_id", "main_text"} <= set(_header(next(file.lines(), "")))


def split_rows(file: File) -> Iterator[RawRow]:
    """Split at tabs first: the files have unclosed quotes, over which a CSV reader merges rows."""
    text = file.lines()
    header = _header(next(text))
    lines = ((number, line.removesuffix("\n").split("\t")) for number, line in enumerate(text, 2) if line.strip())
    following = next(lines, None)
    while following is not None:
        (number, cells), following = following, next(lines, None)
        # A line break inside a cell leaves two short lines that make one whole row.
        if len(cells) < len(header) and following and len(cells) + len(following[1]) - 1 == len(header):
            (_, tail), following = following, next(lines, None)
            cells = [*cells[:-1], f"{cells[-1]} {tail[0]}", *tail[1:]]
        fields = dict(zip(header, map(_unquoted, cells), strict=False))
        problem = None if len(cells) == len(header) else f"{len(cells)} cells under {len(header)} columns"
        if not fields.get("claim_id", "").isdigit():
            fields, problem = {}, "`claim_id` is not a number, so this is a fragment of another row"
        yield RawRow(f"line {number}", fields, problem)


def read_row(fields: Fields) -> Content:
    label = text_of(fields, "label", "").casefold()
    if label and label not in _LABELS:
        raise Unusable(f"`label` is not one of {', '.join(_LABELS)}")
    return Content(text_of(fields, "claim"), Snapshot((Passage(text_of(fields, "main_text")),)), label or None)


def _header(line: str) -> list[str]:
    return [column_name(_unquoted(cell)) for cell in line.split("\t")]


def _unquoted(cell: str) -> str:
    cell = cell.replace("\N{NO-BREAK SPACE}", " ").strip()
    return cell[1:].removesuffix('"').replace('""', '"').strip() if cell.startswith('"') else cell
