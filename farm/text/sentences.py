"""Where sentences begin and end."""

import re
from collections.abc import Iterator
from itertools import pairwise

from sentencex import get_sentence_boundaries

_LINE = re.compile(r"\S[^\n]*")
_ENDS_A_THOUGHT = re.compile(r"[.!?:|。][\"'”)*_]*$")
_OPENS_AN_ITEM = re.compile(r"[-*+•>#|]|\(?(?:\d{1,3}|[a-z])[.)]\s")
_ABBREVIATION = re.compile(
    r"\b(?:approx|appr|aprox|env|max|min|ca?|est|incl|inkl|excl|avg|nos?|nr|num|núm|vol|figs?|tab|eq|pp?|pág|s|ch|chap|sec"
    r"|art|para|ref|rev|ver|v|tel|ext|apt|dept|qty|wt|temp|cf|vs|viz|resp|bzw|ggf|vgl|z\. ?b|e\.g|i\.e|al"
    r"|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.$",
    re.IGNORECASE,
)
_NEVER_LAST = re.compile(r"\b(?:approx|incl|inkl|excl|cf|vs|viz|bzw|ggf|vgl|z\. ?B|e\.g|i\.e)\.$")
_ITEM_NUMBER = re.compile(r"(?<![^\s(])(\d{1,2})\.(?=\s)")
_DAY = re.compile(r"\b(?:am|vom|bis|zum|de[mnr]|ab|seit) \d{1,2}\.$", re.IGNORECASE)
_MONTH = re.compile(r"(?:Januar|Februar|März|April|Mai|Juni|Juli|August|September|Oktober|November|Dezember)\b")
_NEARBY = 24
# A line that was wrapped runs nearly to the margin.
_SHORTEST_WRAPPED = 55


def sentences(text: str) -> Iterator[tuple[int, int]]:
    """Without the spaces around them. A line break always ends one, as after a heading or in a list."""
    for line in _LINE.finditer(text):
        for start, end in pairwise([0, *_cuts(line[0]), len(line[0])]):
            if (span := trimmed(text, line.start() + start, line.start() + end))[0] < span[1]:
                yield span


def _cuts(line: str) -> Iterator[int]:
    """The library's, less those after an abbreviation, an ordinal or the number of an item."""
    cuts = [found["start_index"] for found in get_sentence_boundaries("en", line)[1:]]
    items = _item_ends(line) if cuts else set()
    for cut in cuts:
        before, after = line[max(0, cut - _NEARBY) : cut].rstrip(), line[cut : cut + _NEARBY].lstrip()
        goes_on = after.split(" ")[0].islower() and after[0].islower() and not line[0].islower()
        is_abbreviated = _ABBREVIATION.search(before) and (not after[:1].isupper() or _NEVER_LAST.search(before))
        is_numbered = max(0, cut - _NEARBY) + len(before) in items or (_DAY.search(before) and _MONTH.match(after))
        if not (before.endswith(".") and (goes_on or is_abbreviated or is_numbered)):
            yield cut


def _item_ends(line: str) -> set[int]:
    """Of "1." and "2." and so on, where they count up from one. A lone "1." needs a colon before it."""
    ends: list[int] = []
    for found in _ITEM_NUMBER.finditer(line):
        ends += [found.end()] * (int(found[1]) == len(ends) + 1)
    return set(ends) if len(ends) > 1 or (ends and line[: ends[0] - 2].rstrip().endswith(":")) else set()


def trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    """For a stretch of spaces alone, the start comes after the end."""
    part = text[start:end]
    return end - len(part.lstrip()), start + len(part.rstrip())


def unwrapped(text: str) -> str:
    """The same text, with a space in place of each line break that only wraps a sentence."""
    lines = text.split("\n")
    breaks = [" " if _wraps(line.strip(), following.strip()) else "\n" for line, following in pairwise(lines)]
    return "".join(line + ending for line, ending in zip(lines, [*breaks, ""], strict=True))


def _wraps(line: str, following: str) -> bool:
    if (
        not (line and following)
        or _ENDS_A_THOUGHT.search(line[-8:])
        or line[0] == "#"
        or _OPENS_AN_ITEM.match(following)
    ):
        return False
    return len(line) >= (_SHORTEST_WRAPPED // 2 if following[0].islower() else _SHORTEST_WRAPPED)
