"""Where sentences begin and end."""

import re
from collections.abc import Iterator
from itertools import pairwise

from sentencex import get_sentence_boundaries

_LINE = re.compile(r"\S[^\n]*")
_ENDS_A_THOUGHT = re.compile(r"[.!?:|。][\"'”)*_]*$")
_OPENS_AN_ITEM = re.compile(r"[-*+•>#|]|\(?(?:\d{1,3}|[a-z])[.)]\s")
# A line that was wrapped runs nearly to the margin.
_SHORTEST_WRAPPED = 55


def sentences(text: str) -> Iterator[tuple[int, int]]:
    """Without the spaces around them. A line break always ends one, as after a heading or in a list."""
    for line in _LINE.finditer(text):
        starts = [0, *(found["start_index"] for found in get_sentence_boundaries("en", line[0])[1:]), len(line[0])]
        for start, end in pairwise(starts):
            if (span := trimmed(text, line.start() + start, line.start() + end))[0] < span[1]:
                yield span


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
