"""The few CSS properties that decide whether text is seen, and how it stands to its neighbours."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import tinycss2
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError
from tinycss2.color3 import parse_color

Style = dict[str, str]
_PROPERTIES = re.compile(
    r"display|visibility|opacity|color|background(-color|-image|-clip)?|font-(size|weight|family)|float|position"
    r"|text-(decoration(-line)?|indent)|vertical-align|left|top|(max-)?height|overflow(-y)?|clip(-path)?"
    r"|(margin|padding)(-left|-right)?|animation(-name)?|white-space"
)
# What a browser does by itself.
_BROWSER = """
del, s, strike { text-decoration: line-through }
sup { vertical-align: super } sub { vertical-align: sub }
pre, textarea { white-space: pre }
b, strong, th, thead { font-weight: bold }
address, article, aside, blockquote, br, caption, center, dd, details, dialog, div, dl, dt, fieldset, figcaption,
figure, footer, form, h1, h2, h3, h4, h5, h6, header, hgroup, hr, legend, li, main, menu, ol, p, pre, section, summary,
table, td, th, tr, ul, svg text { display: block }
button, label, rt, textarea { display: inline-block }
head, script, style, template, noscript, nav, [hidden], dialog:not([open]), datalist, rp, iframe, video, audio,
canvas, svg title, svg desc, svg defs, svg metadata, [display=none], annotation, annotation-xml, mphantom
{ display: none }
"""
# A sheet that a page links to is not loaded, so the common frameworks' names for hiding are taken at their word.
_FRAMEWORKS = """
.flex, .d-flex, .grid { display: flex } .block, .d-block { display: block }
.hidden:not([class*=":block"], [class*=":flex"], [class*=":inline"], [class*=":grid"], [class*=":table"]),
.d-none:not([class*="-block"], [class*="-flex"], [class*="-inline"], [class*="-table"]), .hide, .is-hidden, .invisible,
.sr-only, .visually-hidden, .screen-reader-text { display: none }
.line-through, .text-decoration-line-through, .strike, .strikethrough { text-decoration: line-through }
"""
# KaTeX and MediaWiki draw an equation with pieces or a picture, and hide the MathML that says what it is.
_EQUATIONS = ".katex-mathml, .mwe-math-mathml-a11y"
_NOTHING = re.compile(r"0*\.?0+[a-z%]*")
_FAR_OUT = re.compile(r"-\d{3,}[a-z]+")


class Styles:
    def __init__(self, page: LexborHTMLParser) -> None:
        self.is_partial = page.css_first("link[rel~=stylesheet]") is not None
        """Some of the page's style is in other files."""
        self._found: defaultdict[int, Style] = defaultdict(dict)
        self._important: defaultdict[int, Style] = defaultdict(dict)
        sheets = (each.text() for each in page.css("style") if _is_for_a_screen(each.attributes.get("media") or ""))
        own = [rule for sheet in sheets for rule in _rules(tinycss2.parse_stylesheet(sheet))]
        usual = _usual(_BROWSER + _FRAMEWORKS * self.is_partial)
        for selector, declarations in (*usual, *sorted(own, key=lambda rule: _specificity(rule[0]))):
            # A browser too passes over a selector that it does not know.
            with suppress(SelectolaxError):
                for node in page.css(selector):
                    for name, value, is_important in declarations:
                        (self._important if is_important else self._found)[node.mem_id][name] = value
        self._equations = {node.mem_id for node in page.css(_EQUATIONS)}
        self._important |= {node.mem_id: {"display": "none"} for node in page.css(".katex-mathml + .katex-html")}

    def of(self, node: LexborNode, inline: str | None) -> Style:
        if (key := node.mem_id) in self._equations:
            return {}
        style = self._found.get(key, {})
        if inline:
            style = style | {name: value for name, value, _ in _inline(inline)}
        return style | self._important[key] if key in self._important else style


def is_hidden(style: Style) -> bool:
    """Whether an element shows nothing, whatever its children's styles say."""
    get = style.get
    is_clipped = "hidden" in get("overflow", get("overflow-y", "")) and any(
        is_nothing(get(name, "")) for name in ("height", "max-height")
    )
    return (
        get("display") == "none"
        or "line-through" in get("text-decoration-line", get("text-decoration", ""))
        or (is_nothing(get("opacity", "")) and not get("animation", get("animation-name")))
        or is_clipped
        or any(_FAR_OUT.fullmatch(get(name, "")) for name in ("text-indent", *("left", "top") * ("position" in style)))
        or bool(re.match(r"rect\([01](px)?[, ]+[01]\D|inset\((50|100)%", get("clip", get("clip-path", ""))))
    )


def is_nothing(length: str) -> bool:
    return _NOTHING.fullmatch(length) is not None


def stands_apart(style: Style) -> bool:
    """Whether an element that is within a line has room around it."""
    sides = (value for name, value in style.items() if name.startswith(("margin", "padding")))
    return style.get("display", "").startswith("inline-") or not all(map(is_nothing, sides))


@lru_cache(256)
def colour(value: str) -> Any:
    """As red, green, blue and alpha, or None."""
    return found if isinstance(found := parse_color(value), tuple) else None


Declarations = tuple[tuple[str, str, bool], ...]


@lru_cache(2)
def _usual(sheet: str) -> list[tuple[str, Declarations]]:
    rules = tinycss2.parse_stylesheet(sheet, skip_whitespace=True)
    return [(tinycss2.serialize(rule.prelude), _declarations(rule.content)) for rule in rules]


@lru_cache(1024)
def _inline(style: str) -> Declarations:
    return _declarations(style)


def _declarations(source: Any) -> Declarations:
    return tuple(
        (each.lower_name, tinycss2.serialize(each.value).strip().lower(), each.important)
        for each in tinycss2.parse_blocks_contents(source, skip_comments=True)
        if each.type == "declaration" and _PROPERTIES.fullmatch(each.lower_name)
    )


def _rules(nodes: Iterable[Any]) -> Iterator[tuple[str, Declarations]]:
    """One for each selector."""
    for rule in nodes:
        if rule.type == "qualified-rule" and (declarations := _declarations(rule.content)):
            spelt = "".join("\0" if token == "," else token.serialize() for token in rule.prelude)
            yield from ((each, declarations) for each in spelt.split("\0") if not re.search("::|:before|:after", each))
        elif rule.type == "at-rule" and rule.lower_at_keyword in ("media", "layer", "supports"):
            inside = rule.content if _is_for_a_screen(tinycss2.serialize(rule.prelude)) else None
            yield from _rules(tinycss2.parse_rule_list(inside or []))


def _is_for_a_screen(query: str) -> bool:
    """For a wide one."""
    return any(
        not re.search(r"(?<!not )print|speech|max-|width *<|prefers-|portrait", each) for each in query.split(",")
    )


def _specificity(selector: str) -> tuple[int, int, int]:
    bare = re.sub(r"(?<=\[)[^]]*|:(not|is|where|has)\b", "", selector)
    return bare.count("#"), len(re.findall(r"[.:\[]", bare)), len(re.findall(r"(?<![-\w.#:])[a-zA-Z]", bare))
