"""Where sentences begin and end."""

import re
from collections.abc import Iterator
from itertools import pairwise

from sentencex import get_sentence_boundaries

_LINE = re.compile(r"\S[^\n]*")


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
