"""CSV that Excel opens rightly, in which no text is ever a formula."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TextIO

from farm.log_commands import without_log_commands
from farm.runs.folder import Run
from farm.runs.rulings import rulings_of

# A spreadsheet that splits on semicolons or tabs sees no quotes around a cell, so a new one starts after each.
_FORMULA = re.compile(
    r"""(?:^|(?<=[;\t\r\n]))(?=(?:(?![\t\r\n])[\s\x00-\x1f\u200b\ufeff"])*[-=+@\uff0b\uff0d\uff1d\uff20])|^(?=[\t\r\n])"""
)
# Excel's limit, less room for a mark at the end.
_LONGEST_CELL = 32_766
_OWN = ("id", "decision", "certified", "score", "claim", "question", "quote", "source", "finding", "reason", "label")
_LISTS = ("passed", "failed", "unsure", "unheard")


def write_sheet(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    # Without the byte-order mark, Excel takes the file for its own code page.
    file.write("\ufeff")
    csv.writer(file).writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
    if not isinstance(text, str):
        return text
    text = without_log_commands(_FORMULA.sub("'", text), "'").replace("\0", "\ufffd")
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"


def verdict_rows(run: Run) -> Iterator[list[object]]:
    """The header, and then each verdict with the input's other columns."""
    rulings, rows = rulings_of(run), run.verdicts()
    first = next(rows)
    added = ["ruled", "person's ruling"]
    yield [*_OWN, *_LISTS, *added, *(f"input_{name}" if name in added else name for name in first.extra or ())]
    for row in chain([first], rows):
        ruled = rulings.get(row.id) if row.block is not None else None
        said = (ruled.decision, "; ".join(ruled.history)) if ruled else ("", "")
        lists = (", ".join(getattr(row, name) or ()) for name in _LISTS)
        yield [*(getattr(row, name) for name in _OWN), *lists, *said, *(row.extra or {}).values()]
