"""Evidence that outgrows a model's context is judged in windows. None of it is dropped."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

# A likely end of a sentence will do here, since no text is lost at a cut.
_SENTENCE_END = re.compile(r"(?<=[.!?])\s++(?![a-z])|(?<=[.!?][\"”)])\s+|(?<=。)\s*|\n\s*")
_BREAKS = (_SENTENCE_END, re.compile(r"\s+"))
_PARTS_A_WINDOW = 4


class Piece(NamedTuple):
    """A passage, or part of one, with the passage's index and the tokens that it takes."""

    passage: int
    text: str
    tokens: int


Window = tuple[Piece, ...]


def split_into_windows(texts: Sequence[str], room: int, count: Callable[[int, str], int]) -> list[Window]:
    """Pack passages, in order, into windows of `room` tokens. `count` prices a text of a passage."""
    whole = tuple(Piece(index, text, count(index, text)) for index, text in enumerate(texts) if text.strip())
    if sum(piece.tokens for piece in whole) <= room:
        return [whole] if whole else []
    # Small parts pack evenly. A scrap of a window would have a full say in the result.
    parts = [part for at, text, _ in whole for part in pieces(at, text, max(1, room // _PARTS_A_WINDOW), count)]
    fewest = len(_packed(parts, room))
    evenest = bisect_left(range(room), True, key=lambda limit: len(_packed(parts, limit)) <= fewest)
    return [_rejoined(window) for window in _packed(parts, evenest)]


def _packed(parts: Sequence[Piece], limit: int) -> list[list[Piece]]:
    windows: list[list[Piece]] = []
    used = 0
    for part in parts:
        if not windows or used + part.tokens > limit:
            windows.append([])
            used = 0
        windows[-1].append(part)
        used += part.tokens
    return windows


def _rejoined(parts: Sequence[Piece]) -> Window:
    passages = ((at, list(group)) for at, group in groupby(parts, key=lambda part: part.passage))
    return tuple(Piece(at, "".join(p.text for p in group), sum(p.tokens for p in group)) for at, group in passages)


def pieces(index: int, text: str, room: int, count: Callable[[int, str], int]) -> Iterator[Piece]:
    tokens = count(index, text)
    if tokens <= room or len(text) < 2:
        yield Piece(index, text, tokens)
        return
    parts = math.ceil(tokens / room)
    cut = _break_near(text, max(1, len(text) * (parts // 2) // parts))
    yield from pieces(index, text[:cut], room, count)
    yield from pieces(index, text[cut:], room, count)


def _break_near(text: str, target: int) -> int:
    """The end of a sentence near `target`, else the end of a word, else `target` itself."""
    reach = min(target // 2, 300)
    for pattern in _BREAKS:
        ends = [m.end() for m in pattern.finditer(text, target - reach, target + reach) if m.end() < len(text)]
        if ends:
            return min(ends, key=lambda end: abs(end - target))
    return target


def mean_by_tokens(probabilities: Sequence[float], windows: Sequence[Window]) -> float:
    if len(windows) == 1:
        return probabilities[0]
    weights = [sum(piece.tokens for piece in window) for window in windows]
    return math.fsum(p * weight for p, weight in zip(probabilities, weights, strict=True)) / sum(weights)
