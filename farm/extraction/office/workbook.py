"""The cells of an Excel workbook, as they are shown. Only cells that exist take memory, however far apart they lie."""

import io
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, NamedTuple

from farm.extraction.blocks import Block, Blocks, Omission, Unreadable
from farm.extraction.notation import finished, in_font, lowered, on_one_line, raised, spelt_out
from farm.extraction.office.drawings import EMBEDDED, drawing_blocks, shown_number
from farm.extraction.office.package import Element, Package, attribute, find, is_on
from farm.extraction.tables import Cell, Row, Tables

# The formats that a file names only by number. Dates that follow the reader's region are given in ISO order.
_BUILT_IN = {
    **dict(enumerate(["General", "0", "0.00", "#,##0", "#,##0.00", "$#,##0;($#,##0)", "$#,##0;($#,##0)"])),
    **dict(enumerate(["$#,##0.00;($#,##0.00)"] * 2 + ["0%", "0.00%", "0.00E+00", "# ?/?", "# ??/??"], 7)),
    **dict.fromkeys([14, *range(27, 32), 36, *range(50, 59)], "yyyy-mm-dd"),
    **dict(enumerate(["d-mmm-yy", "d-mmm", "mmm-yy", "h:mm AM/PM", "h:mm:ss AM/PM", "h:mm", "h:mm:ss"], 15)),
    22: "yyyy-mm-dd h:mm",
    **dict.fromkeys([37, 38, 41], "#,##0;(#,##0)"),
    **dict.fromkeys([39, 40, 43], "#,##0.00;(#,##0.00)"),
    42: "$#,##0;($#,##0)",
    **dict(enumerate(["$#,##0.00;($#,##0.00)", "mm:ss", "[h]:mm:ss", "mm:ss.0", "##0.0E+0", "@"], 44)),
}
_ADDRESS, _ESCAPE = re.compile(r"([A-Z]+)(\d+)"), re.compile(r"_x([0-9A-Fa-f]{4})_")
_MOST_MERGED_CELLS = 2_000_000
_TRUE = ("1", "true")


class _Style(NamedTuple):
    code: str = "General"
    is_bold: bool = False
    is_struck: bool = False
    is_white_on_white: bool = False
    font: str = ""


@dataclass
class Sheet:
    name: str
    part: str
    is_hidden: bool
    rows: dict[int, dict[int, Cell]] = field(default_factory=dict)
    """By row from 1, and by column from 0."""
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: list[range] = field(default_factory=list)
    margins: list[str] = field(default_factory=list)
    """What is printed above and below each page."""
    uncomputed: int = 0


class Workbook:
    def __init__(self, file: IO[bytes]) -> None:
        self.package = package = Package(file)
        self._book = package.xml(package.main)
        self._counts_from_1904 = attribute(find(self._book, "workbookPr"), "date1904") in _TRUE
        self._styles = [
            style for part in package.linked(package.main, "styles") for style in _styles(package.xml(part))
        ]
        strings = package.linked(package.main, "sharedStrings")
        self._strings = [_string(each) for part in strings for each in package.stream(part, "si")]

    def sheets(self) -> Iterator[Sheet]:
        links = self.package.links(self.package.main)
        for entry in self._book.iterfind("{*}sheets/{*}sheet"):
            if link := links.get(attribute(entry, "id")):
                yield Sheet(entry.get("name"), link.part, entry.get("state", "visible") != "visible")

    def fill(self, sheet: Sheet) -> Iterator[None]:
        """It pauses after each row."""
        number, merged = 0, []
        for element in self.package.stream(sheet.part, "row", "col", "mergeCell", "oddHeader", "oddFooter"):
            if element.tag.endswith("row"):
                number = int(element.get("r") or number + 1)
                if cells := self._cells(element, sheet):
                    sheet.rows[number] = cells
                if element.get("hidden") in _TRUE or element.get("ht") == "0":
                    sheet.hidden_rows.add(number)
                yield
            elif element.tag.endswith("col"):
                if element.get("hidden") in _TRUE or element.get("width") == "0":
                    sheet.hidden_columns.append(range(int(element.get("min")) - 1, int(element.get("max"))))
            elif element.tag.endswith("mergeCell"):
                merged.append([_position(each) for each in element.get("ref").split(":")])
            else:
                plain = re.sub(r'&(&)|&(?:"[^"]*"|K\w{6}|\d+|[^LCR])', r"\1", element.text or "")
                sheet.margins += filter(None, map(finished, re.split("&[LCR]", plain)))
        _spread(sheet.rows, merged)

    def _cells(self, row: Element, sheet: Sheet) -> dict[int, Cell]:
        cells, column = {}, -1
        for cell in row:
            column = _position(address)[1] if (address := cell.get("r")) else column + 1
            if len(cell):
                style = self._styles[at] if (at := int(cell.get("s", 0))) < len(self._styles) else _Style()
                value, kind = cell.findtext("{*}v"), cell.get("t", "n")
                sheet.uncomputed += not value and kind != "str" and find(cell, "f") is not None
                if (text := self._shown(cell, value or "", kind, style)).strip():
                    cells[column] = Cell(text, style.is_bold)
        return cells

    def _shown(self, cell: Element, value: str, kind: str, style: _Style) -> str:
        if style.is_white_on_white or style.code == ";;;":
            return ""
        if kind == "inlineStr" or (kind == "s" and value):
            whole, own_style = _string(find(cell, "is")) if kind == "inlineStr" else self._strings[int(value)]
            return own_style if style.is_struck else in_font(whole, style.font)
        if style.is_struck or not value:
            return ""
        if kind == "n":
            return shown_number(value, style.code, counts_from_1904=self._counts_from_1904)
        return ("TRUE" if value in _TRUE else "FALSE") if kind == "b" else value.removesuffix("T00:00:00")


def _position(address: str) -> tuple[int, int]:
    if (found := _ADDRESS.fullmatch(address)) is None or len(found[1]) > 3:
        raise ValueError(f"a cell has the address {address[:20]}")
    column = 0
    for letter in found[1]:
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(found[2]), column - 1


def _spread(rows: dict[int, dict[int, Cell]], merged: list[list[tuple[int, int]]]) -> None:
    """A merged cell stands in each row and column that it covers, of those that hold anything."""
    numbers, columns, count = sorted(rows), sorted({column for cells in rows.values() for column in cells}), 0
    for (top, left), (bottom, right) in ((corners[0], corners[-1]) for corners in merged):
        if cell := rows.get(top, {}).get(left):
            across = columns[bisect_left(columns, left) : bisect_right(columns, right)]
            for number in numbers[bisect_left(numbers, top) : bisect_right(numbers, bottom)]:
                rows[number].update(dict.fromkeys(across, cell))
                if (count := count + len(across)) > _MOST_MERGED_CELLS:
                    raise Unreadable(f"it is too large: it merges more than {_MOST_MERGED_CELLS:,} cells")


def _styles(sheet: Element) -> Iterator[_Style]:
    codes = _BUILT_IN | {int(each.get("numFmtId")): each.get("formatCode") for each in sheet.iterfind("{*}numFmts/*")}
    fonts, fills = sheet.findall("{*}fonts/*"), sheet.findall("{*}fills/*")
    # A table's style or a conditional format may put a colour behind white text.
    has_other_fills = sheet.find("{*}dxfs/*") is not None
    for style in sheet.iterfind("{*}cellXfs/*"):
        font, fill = (
            next(iter(its[int(style.get(key, 0)) :]), None) for its, key in ((fonts, "fontId"), (fills, "fillId"))
        )
        is_white = attribute(colour := find(font, "color"), "rgb")[-6:].upper() == "FFFFFF"
        is_white |= attribute(colour, "theme") == "0" and not attribute(colour, "tint")
        is_unfilled = (pattern := find(fill, "patternFill")) is not None and pattern.get(
            "patternType", "none"
        ) == "none"
        is_bold = is_on(find(font, "b"))
        yield _Style(
            codes.get(int(style.get("numFmtId", 0)), "General"),
            is_bold,
            is_on(find(font, "strike")),
            is_white and is_unfilled and not (has_other_fills or is_bold),
            attribute(find(font, "name")),
        )


def _string(item: Element) -> tuple[str, str]:
    """Its text, and that of the runs alone whose own style overrules the cell's."""
    whole = styled = ""
    for child in () if item is None else item.iterchildren("{*}t", "{*}r"):
        if not len(child):
            whole += child.text or ""
        elif not is_on(find(style := find(child, "rPr"), "strike")):
            text = in_font(child.findtext("{*}t") or "", attribute(find(style, "rFont")))
            shift = {"superscript": raised, "subscript": lowered}.get(attribute(find(style, "vertAlign")), str)
            whole, styled = whole + shift(text), styled + shift(text) * (style is not None)
    if "_x" in whole:
        whole = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), whole).replace("\r\n", "\n")
    return spelt_out(whole), spelt_out(styled)


def workbook_blocks(data: bytes) -> Blocks:
    book = Workbook(io.BytesIO(data))
    for sheet in (each for each in book.sheets() if not each.is_hidden):
        yield from (Block("") for _ in book.fill(sheet))
        yield from (each._replace(place=f"sheet {sheet.name}") for each in _sheet_blocks(book.package, sheet))


def _sheet_blocks(package: Package, sheet: Sheet) -> Blocks:
    hidden = {column for columns in sheet.hidden_columns for column in columns[: 2**14]}
    rows = [
        Row({column: cell for column, cell in cells.items() if column not in hidden}, number)
        for number, cells in sorted(sheet.rows.items())
        if number not in sheet.hidden_rows
    ]
    for cell in {cell for row in rows for cell in row.cells.values()}:
        cell.text = on_one_line(cell.text.split("\n"))
    yield Block("" if not rows or re.fullmatch(r"Sheet ?\d*", sheet.name) else sheet.name, 1)
    # A sheet of two columns is often a list of names and values.
    is_wide = any(len(row.cells) > 2 for row in rows)
    yield from Tables(presumes_header=is_wide).sheet_blocks([row for row in rows if row.cells])
    yield from map(Block, sheet.margins)
    for part in package.linked(sheet.part, "drawing"):
        yield from drawing_blocks(package, package.links(part), package.xml(part))
    if sheet.uncomputed:
        yield Omission("", "some formulas have no saved value; open the file in a spreadsheet, and save it")
    if package.linked(sheet.part, "oleObject") or package.linked(sheet.part, "package"):
        yield Omission("", EMBEDDED)
