"""A table as lines: one for each row, in which every cell names its column."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, pairwise, takewhile

from farm.extraction.blocks import Block

CELL_BREAK, EMPTY = " | ", "(empty)"
_MOST_HEADER_ROWS, _SAMPLED_ROWS = 4, 50
_LONGEST_NAME = 80
_MOST_EMPTY_CELLS, _MOST_GAPS = 12, 5
_FIGURE = re.compile(r"[-−+~<>≤≥(]?\s?(?:[A-Z]{0,3}[$€£¥₹]|[A-Z]{3} )?\s?[-−]?\.?\d.{0,24}")
_YEAR, _NUMBER = re.compile(r"\b(?:19|20)\d\d\b(?![-./]\d\d[-./])"), re.compile(r"[-−]?\d[\d.,]*")
_NO_VALUE = re.compile(r"(?i)\W*|n/?a|none|null|nan|tb[acd]|free|unknown")
_COLUMN_NAME = re.compile(
    r"(?i)(?:.*[ _])?(?:name|id|item|product|type|category|description|status|role|title|city|country|region|office"
    r"|department|owner|date|price|cost|fee|amount|quantity|value|note|comment|term|definition|meaning|question"
    r"|answer|feature|option|field|key|setting|location|email|code|model|plan|colou?r|size|day|team)s?"
)


@dataclass(eq=False, slots=True)
class Cell:
    """A merged cell is one object, which stands at each place that it covers."""

    text: str
    is_marked: bool = False
    """Its format sets it off as a header."""


@dataclass(slots=True)
class Row:
    cells: dict[int, Cell]
    """By column."""
    number: int | None = None
    place: str = ""


Names = dict[int, str]


@dataclass
class Tables:
    """Renders tables in turn. One that has no header takes the last one's, as after a page break."""

    presumes_header: bool = False
    """A slight sign is enough to make the first row the header, as in CSV."""
    _names: Names = field(default_factory=dict)

    def sheet_blocks(self, rows: Sequence[Row]) -> Iterator[Block]:
        """Of numbered rows. A blank row ends a table if a title or another header follows it."""
        starts, first = [0], 0
        for at in range(1, len(rows)):
            first += len(set(rows[first].cells.values())) < 2 and first < at
            if (rows[at].number or 0) > (rows[at - 1].number or 0) + 1 and at > first + 1:
                ahead = list(dropwhile(lambda row: len(set(row.cells.values())) < 2, rows[at : at + _SAMPLED_ROWS]))
                if len(ahead) > 1 and _begins_a_table(ahead, rows[first + 1 : at][-_SAMPLED_ROWS:]):
                    starts.append(first := at)
        for start, end in pairwise([*starts, len(rows)]):
            for table in _side_by_side(rows[start:end]):
                self._names = {}
                yield from self.blocks(table)

    def blocks(self, rows: Sequence[Row]) -> Iterator[Block]:
        rows = [filled for row in rows if (filled := _filled(row)).cells]
        columns = sorted({column for row in rows for column in row.cells})
        is_continued = bool(columns) and self._names.keys() >= set(columns) and 2 * len(columns) > len(self._names)
        titles = (
            [] if is_continued or len(columns) < 2 else list(takewhile(lambda row: _is_preamble(row, columns), rows))
        )
        yield from (_block(_unnamed(row, ()), row) for row in titles)
        if not (rows := rows[len(titles) :]):
            return
        depth = _header_depth(rows, None if is_continued else self.presumes_header)
        if depth or not is_continued:
            self._names = _names(rows[:depth], columns) if depth else {}
        # A first row that may be a header is shown again after each cut.
        again = _unnamed(rows[0], columns) if depth is None and len(rows[0].cells) >= len(columns) - 1 else ""
        again = again or (_unnamed(titles[-1], ()) if titles else "")
        group = ""
        for at, row in enumerate(rows[depth or 0 :]):
            if _is_title(row, columns) and len(row.cells) == len(columns) > 1:
                line = _first(row).text
                group = line + CELL_BREAK if len(line) <= _LONGEST_NAME else ""
            else:
                line = group + (_named(row, self._names) if self._names else _unnamed(row, columns))
            yield _block(line, row, again if at and len(again) <= 4 * _LONGEST_NAME else "")


def is_figure(text: str) -> bool:
    return _FIGURE.fullmatch(text) is not None


def _block(text: str, row: Row, header: str = "") -> Block:
    return Block(text, None, row.place, row.number, header)


def _filled(row: Row) -> Row:
    return Row({at: row.cells[at] for at in sorted(row.cells) if row.cells[at].text}, row.number, row.place)


def _first(row: Row) -> Cell:
    return next(iter(row.cells.values()))


def _is_title(row: Row, columns: Sequence[int]) -> bool:
    return columns[0] in row.cells and len(set(row.cells.values())) == 1


def _is_preamble(row: Row, columns: Sequence[int]) -> bool:
    """A title, or a line such as "Account: | 17", above a wider table."""
    texts = _texts(row)
    is_pair = list(row.cells) == columns[:2] and len(columns) > 2 and len(texts) == 2
    return _is_title(row, columns) or (is_pair and (texts[0].endswith(":") or "9" in _shape(texts[1])[:2]))


def _header_depth(rows: Sequence[Row], presumed: bool | None) -> int | None:
    """How many rows name the columns, or None if nothing tells. With `presumed` None, a table may be going on."""
    if len(rows) < 2:
        return 0
    marks = [all(cell.is_marked for cell in row.cells.values()) for row in rows[: _MOST_HEADER_ROWS + 1]]
    depth = len(list(takewhile(bool, marks)))
    if depth in (0, len(marks)):
        is_header = _has_two_header_rows(rows) or _heads(rows[0], rows[1:_SAMPLED_ROWS])
        if is_header is None and not (presumed and _looks_like_names(rows[0], rows[1])):
            is_list_of_pairs = len(rows[0].cells) <= 2 or all(_first(row).is_marked for row in rows)
            return 0 if presumed is None or (is_list_of_pairs and not presumed) else None
        if is_header is False:
            return 0
        depth = 1
    # A total or a group's name in bold, just below the header, is no part of it.
    ends = (
        at
        for at in range(1, depth)
        if _is_title(rows[at], [min(rows[0].cells)]) or _heads(rows[at], rows[at + 1 : _SAMPLED_ROWS]) is False
    )
    depth = next(ends, depth)
    while depth < min(_MOST_HEADER_ROWS, len(rows) - 1) and _goes_on_heading(rows, depth):
        depth += 1
    return depth


def _has_two_header_rows(rows: Sequence[Row]) -> bool:
    """Whether the second row names columns of figures, and the first has fewer names, such as years, above those."""
    is_wording = not any(map(is_figure, _texts(rows[1])))
    is_fewer = 1 < len(_texts(rows[0])) < len(_texts(rows[1]))
    return is_fewer and is_wording and len(rows) > 2 and bool(_heads(rows[1], rows[2:_SAMPLED_ROWS]))


def _looks_like_names(row: Row, following: Row) -> bool:
    is_lower = all(text.islower() for text in _texts(row)) and not all(text.islower() for text in _texts(following))
    is_over_figures = not any(map(is_figure, _texts(row))) and any(map(is_figure, _texts(following)))
    return is_lower or is_over_figures or any(_COLUMN_NAME.fullmatch(text) for text in _texts(row))


def _goes_on_heading(rows: Sequence[Row], at: int) -> bool:
    """Whether a row that no format marks is a header's second or later row."""
    above, row = rows[at - 1].cells, rows[at].cells
    is_group = len(_texts(rows[at])) == 1 and min(row) <= min(rows[at + 1].cells)
    if (verdict := _heads(rows[at], rows[at + 1 : _SAMPLED_ROWS])) is False or is_group:
        return False
    if any(rows[0].cells.get(column) is cell for column, cell in row.items()):
        return True
    spans = Counter(above.values())
    divides = all(column not in above or spans[above[column]] > 1 for column in row) and max(spans.values()) > 1
    if verdict:
        return max(spans.values()) > 1 or row.keys() != above.keys()
    return divides and at == 1 and not any(map(is_figure, _texts(rows[at])))


def _side_by_side(rows: Sequence[Row]) -> list[Sequence[Row]]:
    """An empty column parts two tables if they begin on different rows. Otherwise it may only be a spacer."""
    columns = sorted({column for row in rows for column in row.cells})
    for gap in [after for before, after in pairwise(columns) if after > before + 1][:_MOST_GAPS]:
        sides = [
            [
                Row(cells, row.number)
                for row in rows
                if (cells := {at: it for at, it in row.cells.items() if (at < gap) == is_left})
            ]
            for is_left in (True, False)
        ]
        left, right = (next((row.number for row in side if len(_texts(row)) > 1), None) for side in sides)
        if left and right and abs(left - right) > 1:
            return [sides[0], *_side_by_side(sides[1])]
    return [rows]


def _begins_a_table(rows: Sequence[Row], before: Sequence[Row]) -> bool:
    first = rows[0].cells
    is_marked = all(cell.is_marked for cell in first.values()) and not any(map(is_figure, _texts(rows[0])))
    is_wider = not first.keys() <= {column for row in before for column in row.cells}
    return is_marked or bool(_heads(rows[0], rows[1:])) or (is_wider and _heads(rows[0], before) is not False)


def _texts(row: Row) -> list[str]:
    return [cell.text for cell in dict.fromkeys(row.cells.values())]


def _heads(row: Row, below: Sequence[Row]) -> bool | None:
    """Whether a row differs from those below it as a header does, or is like them, or neither."""
    like = unlike = other_units = 0
    for column, cell in row.cells.items():
        cells = (each.cells[column] for each in below if each.cells.get(column, cell) is not cell)
        texts = [each.text for each in cells if not _NO_VALUE.fullmatch(each.text)]
        figures = [_shape(text) for text in texts if is_figure(text)]
        if not is_figure(cell.text):
            unlike += 3 * len(figures) >= 2 * len(texts) > 0 and not _NO_VALUE.fullmatch(cell.text)
            like += 3 * texts.count(cell.text) > len(texts) > 0 and len(set(texts)) > 1
        elif 2 * len(figures) > len(texts) and _shape(cell.text) not in figures:
            other_units += 1
        else:
            like += 1
    named = sum(bool(_COLUMN_NAME.fullmatch(cell.text)) for cell in row.cells.values())
    if like:
        return None if unlike + other_units > like else False
    if len(row.cells) == 2 and all(len(each.cells) <= 2 for each in below):
        # It may be a list of names and values, such as "Owner | Ann" above "Age | 41".
        shapes = {_shape(each.cells[at].text) for each in below for at in list(each.cells)[1:]}
        return True if named == 2 or (unlike and len(below) > 1 and len(shapes) == 1) else None
    # So may a form's row, such as "Name | Ann | City | Porto".
    is_form = len(row.cells) in (4, 6) and not any(map(_COLUMN_NAME.fullmatch, _texts(row)[1::2]))
    is_form &= all(_COLUMN_NAME.fullmatch(text.rstrip(":")) or text.endswith(":") for text in _texts(row)[::2])
    return True if not is_form and (unlike or other_units > 1 or named) else None


def _shape(figure: str) -> str:
    return _NUMBER.sub("9", _YEAR.sub("Y", figure))


def _names(header: Sequence[Row], columns: Sequence[int]) -> Names:
    """An upper row's name also covers the blank cells on its right, as a merged cell does once it is saved as CSV."""
    parts: dict[int, list[str]] = {column: [] for column in columns}
    for row in header:
        is_spread, text = row is not header[-1] and len(_texts(row)) == len(row.cells), ""
        is_spread &= row.number is not None or (row is header[0] and columns[0] not in row.cells)
        for column in columns:
            text = row.cells[column].text if column in row.cells else text * is_spread
            parts[column].append(text)
    return {column: " ".join(dict.fromkeys(filter(None, texts))).rstrip(":") for column, texts in parts.items()}


def _named(row: Row, names: Names) -> str:
    """An empty cell is said to be so, unless most of a wide table is empty."""
    cells: dict[object, tuple[list[str], str]] = {}
    for column in names if len(names) - len(row.cells) <= _MOST_EMPTY_CELLS else row.cells:
        if (cell := row.cells.get(column)) or names[column]:
            cells.setdefault(cell or column, ([], cell.text if cell else EMPTY))[0].append(names[column])
    labelled = ((" and ".join(dict.fromkeys(filter(None, its))), text) for its, text in cells.values())
    return CELL_BREAK.join(f"{name}: {text}" if name else text for name, text in labelled)


def _unnamed(row: Row, columns: Sequence[int]) -> str:
    texts = _texts(row)
    if len(texts) > 1 and all(text.endswith(":") for text in texts[::2]) and not len(texts) % 2:
        return CELL_BREAK.join(f"{name} {value}" for name, value in zip(texts[::2], texts[1::2], strict=True))
    if len(columns) > 2 and len(columns) - len(row.cells) <= _MOST_EMPTY_CELLS:
        before = columns[: columns.index(max(row.cells)) + 1]
        texts = [cell.text for cell in dict.fromkeys(row.cells.get(column) or Cell(EMPTY) for column in before)]
    return CELL_BREAK.join(texts)
