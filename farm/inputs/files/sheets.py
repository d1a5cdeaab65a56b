"""CSV, TSV and Excel files as rows."""

import csv
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from farm.errors import InputError
from farm.extraction.blocks import Unreadable, naming_damage
from farm.inputs.files.opening import MAX_FILE_BYTES, File
from farm.inputs.files.raw import RawRow, check_columns, column_name

if TYPE_CHECKING:
    from farm.extraction.tables import Cell

# A sheet may have a title and some blank rows above its header.
_HEADER_SEARCH_LINES = 20


class Wanted(NamedTuple):
    """What marks a sheet's header: a column with one of these names, among at least so many."""

    claim_names: Collection[str]
    fewest: int = 2

    def is_header(self, cells: Sequence[str], where: str) -> bool:
        named = [name for name in map(column_name, cells) if name]
        if len(named) < self.fewest or not any(name in self.claim_names for name in named):
            return False
        if repeated := [name for name, count in Counter(named).items() if count > 1]:
            raise InputError(f"{where}: the column `{repeated[0]}` appears twice")
        check_columns(where, len(named))
        return True


def text_sheet(file: File, wanted: Wanted) -> Iterator[RawRow]:
    # Oversized cells are refused row by row, later.
    csv.field_size_limit(MAX_FILE_BYTES)
    header_line, delimiter, header = _find_header(file, wanted)
    lines: Iterator[str] = islice(file.lines(), header_line, None)
    filled = filter(str.strip, islice(file.lines(), header_line, None))
    if delimiter == "\t" and all(line.count("\t") == len(header) - 1 for line in filled):
        # Each line is a whole row, and TSV is often written with no quoting at all.
        lines = ("\t".join(map(_quoted, line.rstrip("\n").split("\t"))) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    where, names, spellings = f"line {header_line + 1}", list(map(column_name, header)), _spellings(header)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                spilt = any(cell.strip() for cell in cells[len(header) :])
                problem = f"{len(cells)} cells under {len(header)} columns; quote text that holds {delimiter!r}"
                yield RawRow(where, dict(zip(names, cells, strict=False)), problem if spilt else None, spellings)
            where = f"line {header_line + reader.line_num + 1}"
    except csv.Error as error:
        # Past a broken quote nobody can tell where the rows begin.
        raise InputError(f"{file}, {where}: a quoted cell is not closed properly ({error})") from error


def workbook(file: File, wanted: Wanted) -> list[RawRow]:
    found = {
        name: (rows, at)
        for name, rows in _worksheets(file).items()
        for at in sorted((at for at in rows if at <= _HEADER_SEARCH_LINES), reverse=True)
        if wanted.is_header([cell.text for cell in dict.fromkeys(rows[at].values())], f"{file}, row {at}")
    }
    if not found:
        raise _no_header(file)
    if len(found) > 1:
        raise InputError(f"{file} has claims on several sheets ({', '.join(found)}); save each as a file of its own")
    [(rows, at)] = found.values()
    # A merged name heads the first of its columns.
    header = {cell.text: column for column, cell in sorted(rows[at].items(), reverse=True)}
    names = {column: column_name(text) for text, column in reversed(header.items())}
    spellings = _spellings(list(header))
    return [
        RawRow(
            f"row {number}",
            {name: cells[at].text if at in cells else "" for at, name in names.items()},
            None,
            spellings,
        )
        for number, cells in sorted(rows.items())
        if number > at and not names.keys().isdisjoint(cells)
    ]


def _worksheets(file: File) -> "dict[str, dict[int, dict[int, Cell]]]":
    """Hidden rows are read too, since every row of the input gets a verdict."""
    from farm.extraction.office.workbook import Workbook

    try:
        with file.path.open("rb") as data, naming_damage():
            sheets = list((book := Workbook(data)).sheets())
            for sheet in sheets:
                deque(book.fill(sheet), 0)
    except (OSError, Unreadable) as error:
        raise InputError(f"cannot read {file}: {getattr(error, 'strerror', None) or error}") from error
    return {sheet.name: sheet.rows for sheet in sheets}


def _spellings(header: Sequence[str]) -> dict[str, str]:
    return {column_name(cell): cell.strip() for cell in header}


def _find_header(file: File, wanted: Wanted) -> tuple[int, str, list[str]]:
    """The first line with a claim's column, and the separator that gives it the most columns."""
    for number, line in enumerate(islice(file.lines(), _HEADER_SEARCH_LINES), 1):
        headers = {delimiter: next(csv.reader([line], delimiter=delimiter), []) for delimiter in ",\t;|"}
        fitting = [each for each, cells in headers.items() if wanted.is_header(cells, f"{file}, line {number}")]
        if fitting:
            delimiter = max(fitting, key=lambda each: len(headers[each]))
            return number, delimiter, headers[delimiter]
    raise _no_header(file)


def _no_header(file: File) -> InputError:
    return InputError(
        f"{file}: found no header with `claim` and `evidence` columns. "
        "If they have other names, give --column claim=NAME --column evidence=NAME"
    )


def _quoted(cell: str) -> str:
    already = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
    return cell if already else '"' + cell.replace('"', '""') + '"'
