"""What the three Office programs share: shapes with text, their tables, charts and diagrams."""

from collections.abc import Iterator

from xlfmt import format_value

from farm.extraction.blocks import Block, Blocks, Omission
from farm.extraction.notation import finished, in_font, lowered, on_one_line, raised
from farm.extraction.office.equations import equation
from farm.extraction.office.package import Element, Link, Package, attribute, find, name_of
from farm.extraction.tables import Cell, Row, Tables

EMBEDDED = "an embedded object cannot be read"
_TRUE = ("1", "true")


def shown_number(value: str, code: str, *, counts_from_1904: bool = False) -> str:
    """As its format shows it. A number with no format keeps all its digits, since that depends on a column's width."""
    if code.lower() in ("", "general", "@"):
        return f"{float(value):.15g}"
    return " ".join(format_value(float(value), code, date1904=counts_from_1904).split())


def drawing_blocks(package: Package, links: dict[str, Link], element: Element) -> Blocks:
    """In the order of stacking, which is also that in which a screen reader takes them."""
    if is_hidden(element):
        return
    match name_of(element):
        case "txBody" | "rich" | "t" if find(element, "p") is not None:
            yield from map(Block, text_lines(element))
        case "tbl":
            yield from Tables().blocks(list(_rows(element)))
        case "chart" if link := links.get(attribute(element, "id")):
            yield from _chart(package, package.xml(link.part))
        case "relIds" if link := links.get(attribute(element, "dm")):
            yield from drawing_blocks(package, {}, package.xml(link.part))
        case "oleObj":
            yield Omission("", EMBEDDED)
        case name:
            for child in element[:1] if name == "AlternateContent" else element:
                yield from drawing_blocks(package, links, child)


def is_hidden(shape: Element) -> bool:
    return len(shape) > 0 and attribute(find(shape[0], "cNvPr"), "hidden") in _TRUE


def text_lines(body: Element) -> list[str]:
    paragraphs = () if body is None else body.iterchildren("{*}p")
    lines = (line for paragraph in paragraphs for line in "".join(map(_run, paragraph)).split("\n"))
    return list(filter(None, map(finished, lines)))


def _run(run: Element) -> str:
    name, style = name_of(run), find(run, "rPr")
    if name in ("m", "AlternateContent"):
        return equation(run[0])
    is_unseen = attribute(style, "strike") not in ("", "noStrike") or find(style, "noFill") is not None
    if name not in ("r", "fld") or is_unseen or attribute(run, "type") == "slidenum":
        return "\n" * (name == "br")
    text = in_font(run.findtext("{*}t") or "", attribute(find(style, "latin"), "typeface"))
    if any("\uf000" <= letter <= "\uf0ff" for letter in text):
        font = attribute(find(style, "sym"), "typeface")
        text = "".join(in_font(letter, font) if letter >= "\uf000" else letter for letter in text)
    shift = float(attribute(style, "baseline").rstrip("%") or 0)
    return raised(text) if shift > 0 else lowered(text) if shift < 0 else text


def _rows(table: Element) -> Iterator[Row]:
    above: dict[int, Cell] = {}
    has_header = attribute(find(table, "tblPr"), "firstRow") in _TRUE
    for at, row in enumerate(table.iterchildren("{*}tr")):
        cells: dict[int, Cell] = {}
        for column, cell in enumerate(row.iterchildren("{*}tc")):
            merged = (
                above.get(column)
                if cell.get("vMerge") in _TRUE
                else cells.get(column - 1)
                if cell.get("hMerge") in _TRUE
                else None
            )
            cells[column] = merged or Cell(on_one_line(text_lines(find(cell, "txBody"))), has_header and not at)
        yield Row(above := cells)


def _chart(package: Package, chart: Element) -> Blocks:
    """Its titles, and a line for each point, from the values that are saved with it."""
    for title in chart.iter("{*}title"):
        yield from drawing_blocks(package, {}, title)
    for series in chart.iter("{*}ser"):
        name = " ".join(each.text or "" for each in series.iterfind("{*}tx//{*}v"))
        labels, values = (_points(series, *names) for names in (("cat", "xVal"), ("val", "yVal")))
        for index, value in values.items():
            yield Block(finished(" | ".join(filter(None, [labels.get(index), f"{name}: {value}" if name else value]))))


def _points(series: Element, *names: str) -> dict[str, str]:
    points: dict[str, str] = {}
    for data in series.iterchildren(*(f"{{*}}{name}" for name in names)):
        code = data.findtext(".//{*}formatCode")
        for point in data.iter("{*}pt"):
            text = point.findtext("{*}v") or ""
            text = shown_number(text, code) if code and text.lstrip("-")[:1].isdigit() else text
            points[point.get("idx")] = f"{text} {points.get(point.get('idx'), '')}".strip()
    return points
