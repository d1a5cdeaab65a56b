"""A Word document with its changes accepted: the body, with each note and text box after the paragraph that has it."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from farm.extraction.blocks import Block, Blocks, Omission
from farm.extraction.notation import checkbox, finished, in_font, lowered, numeral, on_one_line, raised
from farm.extraction.office.drawings import EMBEDDED, drawing_blocks
from farm.extraction.office.equations import equation
from farm.extraction.office.package import Element, Package, attribute, find, is_on, name_of
from farm.extraction.office.word_styles import Properties, Styles, properties
from farm.extraction.tables import Cell, Row, Tables
from farm.text.sentences import unwrapped

_SIGNS = {"tab": "\t", "ptab": "\t", "noBreakHyphen": "-", "cr": "\n", "br": "\n"}
_IDLE_TAB = re.compile(r"(:|^\W|^\(?\w{1,3}[.)]|^\d+(?:\.\d+)+\.?) *\t+")
# 40% of a sheet of A4, in Office's units.
_SCANNED_AREA, _LONGEST_STAMP = 0.4 * 7_560_000 * 10_692_000, 400
_UNSEEN = ("vanish", "strike", "dstrike")
_NO_SHADE = ("", "auto", "FFFFFF")
_Found = list[Block | Omission]


@dataclass
class _Paragraph:
    style: Properties
    """Of its runs."""
    is_shaded: bool
    page: int | None = None
    texts: list[str] = field(default_factory=list)
    after: _Found = field(default_factory=list)
    is_bold: bool = True


def word_blocks(data: bytes) -> Blocks:
    """Word stores no pages, only where they last broke. A file without such marks has no page numbers."""
    return _Document(Package(io.BytesIO(data))).blocks()


class _Document:
    def __init__(self, package: Package) -> None:
        self._package, self._styles = package, Styles(package)
        self._root, self._links = package.xml(package.main), package.links(package.main)
        self._is_rendered = next(self._root.iter("{*}lastRenderedPageBreak"), None) is not None
        has_breaks = any(attribute(each, "type") == "page" for each in self._root.iter("{*}br"))
        self._is_paged, self._page = self._is_rendered or has_breaks, 1
        self._notes = {
            (name_of(note), attribute(note, "id")): note
            for kind in ("footnotes", "endnotes")
            for part in package.linked(package.main, kind)
            for note in package.xml(part)
        }
        self._marks: Counter[str] = Counter()
        self._fields: list[bool] = []
        """For each open field, whether its result has begun. What comes before is its code."""
        self._is_all_bold = True
        self._asides: _Found | None = None
        """Within a table: the notes, which follow it."""

    def blocks(self) -> Blocks:
        letters = 0
        for each in self._flow(find(self._root, "body"), is_shaded=find(self._root, "background") is not None):
            letters += len(each.text) if isinstance(each, Block) else 0
            yield each
        areas = (int(each.get("cx", 0)) * int(each.get("cy", 0)) for each in self._root.iter("{*}extent"))
        is_stamped = letters < _LONGEST_STAMP and any(area > _SCANNED_AREA for area in areas)
        if (is_stamped or not letters) and any(link.kind == "image" for link in self._links.values()):
            yield Omission("", "it is scanned, or shows only pictures; run OCR on it")
        # No heading of the body stands over a page's header.
        yield Block("", 0)
        self._is_paged, links = False, self._links
        for part in dict.fromkeys(links[each].part for each in self._margins() if each in links):
            self._links = self._package.links(part)
            yield from self._flow(self._package.xml(part), is_shaded=True)

    def _margins(self) -> Iterator[str]:
        """The ids of the headers and footers that some page shows."""
        settings = map(self._package.xml, self._package.linked(self._package.main, "settings"))
        has_even = any(is_on(find(each, "evenAndOddHeaders")) for each in settings)
        for section in self._root.iter("{*}sectPr"):
            shown = {"first": is_on(find(section, "titlePg")), "even": has_even}
            for each in section.iterchildren("{*}headerReference", "{*}footerReference"):
                if shown.get(attribute(each, "type"), True):
                    yield attribute(each, "id")

    def _place(self, page: int | None = None) -> str:
        return f"page {page or self._page}" if self._is_paged else ""

    def _flow(self, parent: Element, *, is_shaded: bool) -> Blocks:
        """Lines that have the same number of tabs are a table."""
        found = self._paragraphs_and_tables(parent, is_shaded=is_shaded)
        for tabs, run in groupby(found, lambda each: each.text.count("\t") if isinstance(each, Block) else 0):
            if not tabs:
                yield from run
                continue
            lines = [each for each in run if isinstance(each, Block)]
            rows = [Row(dict(enumerate(map(Cell, each.text.split("\t")))), None, each.place) for each in lines]
            yield from Tables().blocks(rows)

    def _paragraphs_and_tables(self, parent: Element, *, is_shaded: bool) -> Blocks:
        for element in _children(parent):
            match name_of(element):
                case "p":
                    yield from self._paragraph(element, is_shaded=is_shaded)
                case "tbl":
                    yield from self._table(element)
                case "oMathPara" | "oMath":
                    yield Block(finished(equation(element)), place=self._place())
                case "altChunk":
                    yield Omission(self._place(), "a part is in another format; open the file in Word, and save it")

    def _paragraph(self, element: Element, *, is_shaded: bool) -> Blocks:
        own = properties(find(element, "pPr"))
        style = self._styles.of(own.get("pStyle", ""), "pPr") | own
        is_shaded |= style.get("shd", "") not in _NO_SHADE
        paragraph = _Paragraph(self._styles.of(own.get("pStyle", ""), "rPr"), is_shaded)
        self._inline(element, paragraph)
        text, place = "".join(paragraph.texts), self._place(paragraph.page)
        if text.strip():
            self._is_all_bold &= paragraph.is_bold
            lines = list(map(_with_tabs, unwrapped(self._styles.next_number(style) + text).split("\n")))
            level = int(style.get("outlineLvl") or 9) + 1
            # Many people make a heading by setting a short line in bold.
            is_bold_line = (
                paragraph.is_bold
                and len(lines) == 1
                and "\t" not in lines[0]
                and not lines[0].endswith((".", ":", "!"))
            )
            if level < 10 or is_bold_line:
                yield Block(on_one_line(lines), level, place)
            else:
                yield from (Block(line, place=place) for line in lines)
        after = (each._replace(place=place) for each in paragraph.after)
        if self._asides is None:
            yield from after
        else:
            self._asides += after

    def _inline(self, parent: Element, paragraph: _Paragraph) -> None:
        for element in _children(parent):
            if (name := name_of(element)) == "r":
                self._run(element, paragraph)
            elif name in ("oMath", "oMathPara"):
                paragraph.texts.append(equation(element))
                paragraph.is_bold = False

    def _run(self, run: Element, paragraph: _Paragraph) -> None:
        own = properties(find(run, "rPr"))
        style = paragraph.style | self._styles.of(own.get("rStyle", ""), "rPr") | own
        is_shaded = paragraph.is_shaded or style.get("highlight") or style.get("shd", "") not in _NO_SHADE
        is_seen = not any(map(style.get, _UNSEEN)) and (style.get("color", "").upper() != "FFFFFF" or is_shaded)
        rise = {"superscript": 9, "subscript": -9}.get(style.get("vertAlign", ""), 0) or _number(style.get("position"))
        for element in _children(run):
            name, text = name_of(element), ""
            is_break = name == "br" and attribute(element, "type") == "page" and not self._is_rendered
            self._page += is_break or name == "lastRenderedPageBreak"
            if name == "fldChar":
                paragraph.texts.append(self._field(element) * bool(is_seen))
            elif not (is_seen and all(self._fields)):
                continue
            elif name == "t":
                text = in_font(element.text or "", style.get("rFonts", ""))
            elif name == "sym":
                text = in_font(chr(int(attribute(element, "char"), 16)), attribute(element, "font"))
            elif name in ("footnoteReference", "endnoteReference"):
                self._note(name.removesuffix("Reference"), attribute(element, "id"), paragraph)
            elif name in ("drawing", "pict", "object"):
                paragraph.after += self._floating(element)
            elif name == "ruby":
                self._inline(find(element, "rubyBase"), paragraph)
            else:
                paragraph.texts.append(_SIGNS.get(name, ""))
            if text:
                is_shifted = abs(rise) == 9 or (abs(rise) >= (2 if "sz" in own else 4) and len(text) < 6)
                paragraph.texts.append((raised if rise > 0 else lowered)(text) if is_shifted else text)
                paragraph.page = paragraph.page or self._page
                paragraph.is_bold &= bool(style.get("b")) or text.isspace()

    def _field(self, mark: Element) -> str:
        """The value of an old form's box or list, which is kept in the field's opening mark."""
        if (kind := attribute(mark, "fldCharType")) != "begin":
            self._fields[-1:] = [True] if kind == "separate" and self._fields else []
            return ""
        self._fields.append(False)
        if (box := find(mark, "ffData/checkBox")) is not None:
            return checkbox(is_on(find(box, "default") if find(box, "checked") is None else find(box, "checked")))
        entries = [attribute(each) for each in mark.iter("{*}listEntry")]
        return "".join(entries[int(attribute(find(mark, "ffData/ddList/result")) or 0) :][:1])

    def _note(self, kind: str, note_id: str, paragraph: _Paragraph) -> None:
        if (note := self._notes.pop((kind, note_id), None)) is not None:
            self._marks[kind] += 1
            mark = f"[{numeral(self._marks[kind], 'i' if kind == 'endnote' else '1')}]"
            found = self._aside(note, is_shaded=False)
            text = " ".join(each.text for each in found if isinstance(each, Block))
            paragraph.texts.append(f" {mark}")
            paragraph.after += [Block(f"{mark} {text}"), *(each for each in found if isinstance(each, Omission))]

    def _aside(self, parent: Element, *, is_shaded: bool) -> _Found:
        """A note or a text box, which has its own fields and heads nothing."""
        around, self._fields, self._asides = (self._fields, self._asides, self._is_all_bold), [], None
        found = list(self._flow(parent, is_shaded=is_shaded))
        self._fields, self._asides, self._is_all_bold = around
        return [each._replace(level=None) if isinstance(each, Block) else each for each in found]

    def _floating(self, element: Element) -> Blocks:
        name = name_of(element)
        is_hidden = attribute(find(element, "docPr"), "hidden") in ("1", "true")
        if is_hidden or "visibility:hidden" in element.get("style", ""):
            return
        if name == "txbxContent":
            yield from self._aside(element, is_shaded=True)
        elif name in ("chart", "relIds", "txBody"):
            yield from drawing_blocks(self._package, self._links, element)
        elif name == "OLEObject":
            yield Omission("", EMBEDDED)
        else:
            yield from (each for child in _children(element) for each in self._floating(child))

    def _table(self, table: Element) -> Blocks:
        rows, outer, asides = list[Row](), self._asides, _Found()
        self._asides = asides if outer is None else outer
        for element in (each for each in _children(table) if name_of(each) == "tr"):
            settings = properties(find(element, "trPr"))
            if settings.get("del") or settings.get("hidden"):
                continue
            row, column = Row({}, None, self._place()), int(_number(settings.get("gridBefore")))
            for each in (each for each in _children(element) if name_of(each) == "tc"):
                cell, merge = (
                    self._cell(
                        each,
                        is_header=bool(settings.get("tblHeader"))
                        or (not rows and self._styles.sets_off_first_row(table)),
                    ),
                    properties(find(each, "tcPr")),
                )
                if merge.get("vMerge") in ("1", "continue") and rows:
                    cell = rows[-1].cells.get(column, cell)
                elif merge.get("hMerge") in ("1", "continue"):
                    cell = row.cells.get(column - 1, cell)
                across = range(column, column := column + min(int(_number(merge.get("gridSpan"))) or 1, 64))
                row.cells.update(dict.fromkeys(across, cell))
            rows.append(row)
        self._asides = outer
        yield from Tables().blocks(rows)
        yield from asides

    def _cell(self, cell: Element, *, is_header: bool) -> Cell:
        self._is_all_bold, page = True, self._page
        # A table's style may put a colour behind white text.
        found = list(self._flow(cell, is_shaded=True))
        # Word notes a row's page break in each of its cells.
        self._page = page if cell.getprevious() is not None and name_of(cell.getprevious()) == "tc" else self._page
        if self._asides is not None:
            self._asides += (each for each in found if isinstance(each, Omission))
        return Cell(on_one_line(each.text for each in found if isinstance(each, Block)), is_header or self._is_all_bold)


def _children(parent: Element) -> Iterator[Element]:
    """Through links, insertions and content controls, and past deletions and a control's prompt."""
    for child in parent:
        match name_of(child):
            case "del" | "moveFrom" | "Fallback" | "sdtPr" | "pPr" | "rPr":
                pass
            case "sdt" if is_on(find(child, "sdtPr/showingPlcHdr")):
                pass
            case "AlternateContent":
                yield from _children(child[0])
            case (
                "sdt"
                | "sdtContent"
                | "ins"
                | "moveTo"
                | "hyperlink"
                | "smartTag"
                | "customXml"
                | "fldSimple"
                | "dir"
                | "bdo"
            ):
                yield from _children(child)
            case _:
                yield child


def _with_tabs(line: str) -> str:
    """A tab that only indents, or that follows a label or a list's mark, divides no cells."""
    return "\t".join(map(finished, _IDLE_TAB.sub(r"\1 ", line.strip()).split("\t")))


def _number(text: str | None) -> float:
    return float(text.removesuffix("pt")) if text else 0
