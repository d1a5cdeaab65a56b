"""How a Word document's styles and lists make its text look."""

import re
from collections import defaultdict
from functools import cache
from itertools import islice

from farm.extraction.notation import numeral
from farm.extraction.office.package import Element, Package, attribute, find, name_of

Properties = dict[str, str]
_NUMERALS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_FIRST_ROW = 0x20
_VALUES = {"shd": "fill", "rFonts": "ascii"}


def properties(element: Element) -> Properties:
    """Of a run or a paragraph. A switch that is on is "1", and one that is off is empty."""
    found = Properties()
    for child in () if element is None else element:
        if (name := name_of(child)) == "numPr":
            found |= properties(child)
        else:
            value = attribute(child, _VALUES.get(name, "val")) or "1" * (name not in _VALUES)
            is_off = value in ("false", "off", "none") or (value == "0" and name not in ("ilvl", "outlineLvl"))
            found[name] = "" if is_off else value
    return found


class Styles:
    def __init__(self, package: Package) -> None:
        sheets, lists = (map(package.xml, package.linked(package.main, kind)) for kind in ("styles", "numbering"))
        self._styles = {attribute(each, "styleId"): each for sheet in sheets for each in sheet.iterchildren("{*}style")}
        self._levels: dict[str, tuple[str, dict[int, Element]]] = {}
        self._restarts: dict[tuple[str, int], int] = {}
        self._counts: defaultdict[str, dict[int, int]] = defaultdict(dict)
        for numbering in lists:
            self._add_lists(numbering)
        self.of = cache(self._resolved)

    def _resolved(self, style: str, kind: str) -> Properties:
        """`kind` is rPr or pPr."""
        found, seen = Properties(), set[str]()
        while style not in seen and (element := self._styles.get(style)) is not None:
            seen.add(style)
            named = re.fullmatch(r"heading ([1-9])|title", attribute(find(element, "name")).lower())
            level = {"outlineLvl": str(int(named[1] or 0) - 1)} if named and kind == "pPr" else {}
            found, style = properties(find(element, kind)) | level | found, attribute(find(element, "basedOn"))
        return found

    def sets_off_first_row(self, table: Element) -> bool:
        """By the table's style, or by a shade that the second row lacks."""
        style, look = self._styles.get(attribute(find(table, "tblPr/tblStyle"))), find(table, "tblPr/tblLook")
        has_format = style is not None and "firstRow" in (attribute(each, "type") for each in style)
        is_asked = attribute(look, "firstRow") in ("1", "true") or int(attribute(look) or "0", 16) & _FIRST_ROW
        rows = islice(table.iterchildren("{*}tr"), 2)
        shades = [{attribute(find(cell, "tcPr/shd"), "fill") for cell in row.iterchildren("{*}tc")} for row in rows]
        is_shaded = shades[0].isdisjoint({"", "auto", "FFFFFF", *shades[-1]})
        return bool(has_format and is_asked) or is_shaded

    def _add_lists(self, numbering: Element) -> None:
        abstract = {attribute(each, "abstractNumId"): each for each in numbering.iterchildren("{*}abstractNum")}
        for each in numbering.iterchildren("{*}num"):
            key, list_id = attribute(find(each, "abstractNumId")), attribute(each, "numId")
            levels = [*abstract.get(key, each).iter("{*}lvl"), *each.iter("{*}lvl")]
            self._levels[list_id] = key, {int(attribute(level, "ilvl") or 0): level for level in levels}
            for start in each.iter("{*}startOverride"):
                self._restarts[list_id, int(attribute(start.getparent(), "ilvl") or 0)] = int(attribute(start) or 1)

    def next_number(self, paragraph: Properties) -> str:
        """What Word prints before a numbered paragraph, such as "4.2 ". It counts the paragraph."""
        list_id, depth = paragraph.get("numId", ""), int(paragraph.get("ilvl") or 0)
        key, levels = self._levels.get(list_id, ("", {}))
        if depth not in levels or attribute(find(levels[depth], "numFmt")) in ("bullet", "none"):
            return ""

        def start(level: int) -> int:
            return int(attribute(find(levels.get(level), "start")) or 1)

        counts = self._counts[key] = {level: count for level, count in self._counts[key].items() if level <= depth}
        counts[depth] = self._restarts.pop((list_id, depth), counts.get(depth, start(depth) - 1) + 1)

        def spelt(found: re.Match[str]) -> str:
            like = _NUMERALS.get(attribute(find(levels.get(level := int(found[1]) - 1), "numFmt")), "1")
            return numeral(counts.get(level, start(level)), like)

        return re.sub(r"%(\d)", spelt, attribute(find(levels[depth], "lvlText"))) + " "
