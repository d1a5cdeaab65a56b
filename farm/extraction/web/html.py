"""All that a browser shows of a page, whether the page is a file or was fetched. No script is run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from selectolax.lexbor import LexborHTMLParser, LexborNode

from farm.extraction.blocks import Block, Blocks, Omission, decoded
from farm.extraction.notation import (
    EDGE,
    checkbox,
    finished,
    fraction,
    grouped,
    in_font,
    lowered,
    numeral,
    on_one_line,
    raised,
)
from farm.extraction.plain import is_aligned, text_blocks
from farm.extraction.tables import Cell, Row, Tables
from farm.extraction.web.css import Style, Styles, colour, is_hidden, is_nothing, stands_apart

_CHARSET = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
# Browsers read these two names as Windows-1252.
_WESTERN = re.compile(r"(?i)iso-8859-1|latin-?1|(us-)?ascii")
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_MOST_SPANNED = 1000
_BLACK, _WHITE = colour("black"), colour("white")


@dataclass(frozen=True, slots=True)
class _Inherited:
    paper: Any
    """The colour behind the text, or None if it is not known."""
    ink: Any = _BLACK
    is_visible: bool = True
    has_size: bool = True
    is_bold: bool = False
    keeps_lines: bool = False
    font: str = ""

    def under(self, style: Style) -> "_Inherited":
        get = style.get
        behind = get("background-image", get("background-color", get("background", "none")))
        is_clear = behind in ("none", "transparent", "inherit")
        return _Inherited(
            None if "background-clip" in style else self.paper if is_clear else colour(behind),
            colour(get("color", "")) if "color" in style else self.ink,
            get("visibility", "visible" if self.is_visible else "hidden") not in ("hidden", "collapse"),
            not is_nothing(style["font-size"]) if "font-size" in style else self.has_size,
            get("font-weight", "bold" * self.is_bold) in ("bold", "bolder", "600", "700", "800", "900"),
            get("white-space", "pre" * self.keeps_lines).startswith("pre"),
            get("font-family", self.font),
        )

    @property
    def shows_text(self) -> bool:
        is_blank = self.paper is not None and self.ink is not None and (self.ink == self.paper or not self.ink.alpha)
        return self.is_visible and self.has_size and not is_blank


def html_blocks(data: bytes, charset: str | None = None) -> Blocks:
    named = charset or (found[1].decode() if (found := _CHARSET.search(data[:4096])) else None)
    is_western = named is not None and _WESTERN.fullmatch(named)
    return page_blocks(decoded(data, "cp1252" if is_western else None if named in ("utf-16", "UTF-16") else named))


def page_blocks(source: str) -> Blocks:
    page = LexborHTMLParser(source)
    flow = _Flow(styles := Styles(page))
    if (body := page.body) is not None:
        # A page often hides its whole body until a script has run.
        around = _Inherited(None if styles.is_partial else _WHITE)
        for node in filter(None, (page.root, body)):
            around = around.under(styles.of(node, node.attributes.get("style")))
        flow.children(body, replace(around, is_visible=True, paper=None if "bgcolor" in body.attrs else around.paper))
    flow.end_block()
    if (title := page.css_first("head title")) and (text := finished(title.text())):
        yield Block(text, 0)
    yield from flow.blocks
    if page.css_first("frameset, script, img, iframe") and not flow.blocks:
        yield Omission("", "it shows only pictures, frames or what a script writes")


class _Flow:
    def __init__(self, styles: Styles) -> None:
        self.blocks: list[Block] = []
        self.is_all_bold = True
        self._styles = styles
        self._line: list[str] = []
        self._label = ""
        self._counts: dict[int, str] = {}

    def end_block(self, level: int | None = None) -> None:
        if self._line and (text := finished("".join(self._line))):
            self.blocks.append(Block(self._label + text, level))
            self._label = ""
        self._line = []

    def children(self, parent: LexborNode, inherited: _Inherited, *, are_apart: bool = False) -> None:
        for node in parent.iter(include_text=True):
            if node.is_element_node:
                self._element(node, inherited, is_apart=are_apart)
            elif node.is_text_node and inherited.shows_text:
                text = in_font(node.text_content or "", inherited.font) if inherited.font else node.text_content or ""
                self.is_all_bold &= inherited.is_bold or text.isspace()
                first, *others = text.split("\n") if inherited.keeps_lines else [text]
                self._line.append(first)
                for line in others:
                    self.end_block()
                    self._line.append(line)

    def _seen(self, node: LexborNode, inherited: _Inherited) -> tuple[Style, _Inherited] | None:
        attributes = node.attributes
        style = self._styles.of(node, attributes.get("style"))
        if node.tag == "font" or "bgcolor" in attributes:
            old = {"color": "color", "font-family": "face", "background": "bgcolor"}
            style = {name: value for name, key in old.items() if (value := attributes.get(key))} | style
        if not style:
            return style, inherited
        return None if is_hidden(style) else (style, inherited.under(style))

    def _element(self, node: LexborNode, inherited: _Inherited, *, is_apart: bool) -> None:
        if (seen := self._seen(node, inherited)) is None:
            return
        (style, inherited), tag = seen, node.tag or ""
        display, shift = style.get("display", "inline"), style.get("vertical-align")
        is_out_of_line = style.get("float", "none") != "none" or style.get("position") in ("absolute", "fixed")
        if tag in ("input", "select", "math"):
            self._line.append((_equation(node) if tag == "math" else _value(node)) * inherited.is_visible)
        elif shift in ("super", "sub"):
            text = self._text_of(node, inherited)
            is_note = node.css_first("a[href*='#']") or (node.parent and node.parent.tag == "a")
            self._line.append(f" [{text.strip('[]')}]" if is_note else (raised if shift == "super" else lowered)(text))
        elif tag in _HEADINGS:
            self.end_block()
            self._line = [self._text_of(node, inherited).rstrip("¶")]
            self.end_block(_HEADINGS[tag])
        elif tag == "table" and _holds_data(node):
            self.end_block()
            self._table(node, inherited)
        elif tag == "pre" and not any(node.iter()) and is_aligned(node.text()) and inherited.shows_text:
            self.end_block()
            self.blocks += text_blocks(node.text())
        elif is_apart or is_out_of_line or not display.startswith(("inline", "contents")):
            self.end_block()
            self._label = self._number(node) if tag == "li" else self._label
            self.children(node, inherited, are_apart=display.endswith(("flex", "grid")))
            self.end_block()
            self._label *= tag != "li"
        else:
            # Where the style is not known, a class may well set an element apart.
            may_stand_apart = tag == "a" or (self._styles.is_partial and "class" in node.attrs)
            edge = " " if stands_apart(style) else EDGE * may_stand_apart
            self._line.append(edge)
            self.children(node, inherited, are_apart=display.endswith(("flex", "grid")))
            self._line.append(edge)

    def _number(self, item: LexborNode) -> str:
        """Of an item in a numbered list."""
        if (parent := item.parent) is None or parent.tag != "ol":
            return ""
        stated = item.attributes.get("value") or self._counts.get(parent.mem_id) or parent.attributes.get("start")
        number = int(stated) if stated and re.fullmatch(r"-?[0-9]{1,9}", stated) else 1
        self._counts[parent.mem_id] = str(number + (-1 if "reversed" in parent.attrs else 1))
        return f"{numeral(number, parent.attributes.get('type') or '1')}. "

    def _inside(self, node: LexborNode, inherited: _Inherited) -> "_Flow":
        inner = _Flow(self._styles)
        inner.children(node, inherited)
        inner.end_block()
        return inner

    def _text_of(self, node: LexborNode, inherited: _Inherited) -> str:
        return on_one_line(block.text for block in self._inside(node, inherited).blocks)

    def _shown(self, parent: LexborNode, inherited: _Inherited) -> Iterator[tuple[LexborNode, _Inherited]]:
        return (
            (node, seen[1]) for node in parent.iter() if node.is_element_node and (seen := self._seen(node, inherited))
        )

    def _table(self, table: LexborNode, inherited: _Inherited) -> None:
        rows: list[Row] = []
        for section, its in self._shown(table, inherited):
            if section.tag == "caption":
                rows.insert(0, Row({0: Cell(self._text_of(section, its))}))
                continue
            lines = [each for each in self._shown(section, its) if each[0].tag == "tr"]
            group = [Row({}) for _ in lines]
            for at, (line, in_line) in enumerate(lines):
                column = 0
                for node in line.iter():
                    style = self._styles.of(node, node.attributes.get("style")) if node.is_element_node else None
                    if node.tag not in ("td", "th") or style is None or style.get("display") == "none":
                        continue
                    while column in group[at].cells:
                        column += 1
                    # A cell that is struck out still takes up its place.
                    inner = self._inside(node, seen[1]) if (seen := self._seen(node, in_line)) else _Flow(self._styles)
                    cell = Cell(on_one_line(each.text for each in inner.blocks), node.tag == "th" or inner.is_all_bold)
                    across = range(column, column := column + (_span(node, "colspan") or 1))
                    for row in group[at : at + (_span(node, "rowspan") or len(group))]:
                        row.cells.update(dict.fromkeys(across, cell))
            rows += group
        self.blocks += Tables().blocks(rows)


def _holds_data(table: LexborNode) -> bool:
    """A table may only lay a page out."""
    rows = [[cell.tag for cell in row.iter()] for section in table.iter() for row in section.iter()]
    if any("th" in row for row in rows):
        return True
    inner = (each for each in table.css("table") if each.mem_id != table.mem_id)
    holds_a_page = table.css_first("h1, h2, h3") or any(len(rows) < 3 or len(each.text()) > 200 for each in inner)
    return not holds_a_page and table.attributes.get("role") != "presentation" and any(len(row) > 1 for row in rows)


def _span(cell: LexborNode, name: str) -> int:
    found = re.match(r"\s*(\d{1,9})", cell.attributes.get(name) or "")
    return min(int(found[1]), _MOST_SPANNED) if found else 1


def _value(field: LexborNode) -> str:
    attributes = field.attributes
    if field.tag == "select":
        chosen = field.css("option[selected]") or field.css("option")[: "multiple" not in attributes]
        return f" {', '.join(option.text() for option in chosen)} "
    if (kind := (attributes.get("type") or "").lower()) in ("checkbox", "radio"):
        return checkbox("checked" in attributes)
    return "" if kind in ("hidden", "password", "image") else f" {attributes.get('value') or ''} "


def _equation(node: LexborNode) -> str:
    """MathML on one line."""
    if node.tag in ("annotation", "annotation-xml", "mphantom"):
        return ""
    match node.tag, [_equation(child) for child in node.iter() if child.is_element_node]:
        case _, []:
            return node.text().strip() if node.tag != "mspace" else " "
        case "mfrac", [above, below]:
            return fraction(above, below)
        case "msup" | "mover", [base, index]:
            return base + raised(index)
        case "msub" | "munder", [base, index]:
            return base + lowered(index)
        case "msubsup" | "munderover", [base, low, high]:
            return base + lowered(low) + raised(high)
        case "mroot", [base, degree]:
            return f" {raised(degree)}√{grouped(base)}"
        case "msqrt", parts:
            return f"√{grouped(''.join(parts))}"
        case "mfenced", parts:
            return f"({', '.join(parts)})"
        case tag, parts:
            return {"mtable": "; ", "mtr": ", "}.get(tag or "", "").join(parts)
