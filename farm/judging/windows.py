"""Evidence that outgrows a model's context is judged in windows. None of it is dropped."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from farm.config.policies import WindowRule

_BREAKS = (re.compile(r"(?<=[.!?。])\s+|\n\s*"), re.compile(r"\s+"))
_WORD = re.compile(r"\w{3,}|\d+")


class Piece(NamedTuple):
    """A passage, or part of one, with the passage's index and the tokens that it takes."""

    passage: int
    text: str
    tokens: int


Window = tuple[Piece, ...]


def split_into_windows(texts: Sequence[str], room: int, count: Callable[[int, str], int]) -> list[Window]:
    """Pack passages, in order, into windows of `room` tokens. `count` prices a text of a passage."""
    windows: list[list[Piece]] = [[]]
    used = 0
    for index, text in enumerate(texts):
        for piece in _pieces(index, text, room, count):
            if windows[-1] and used + piece.tokens > room:
                windows.append([])
                used = 0
            windows[-1].append(piece)
            used += piece.tokens
    return [tuple(window) for window in windows]


def _pieces(index: int, text: str, room: int, count: Callable[[int, str], int]) -> Iterator[Piece]:
    tokens = count(index, text)
    if tokens <= room or len(text) < 2:
        yield Piece(index, text, tokens)
        return
    # Even parts, since a scrap at the end would be judged without its context.
    parts = math.ceil(tokens / room)
    cut = _break_near(text, max(1, len(text) * (parts // 2) // parts))
    yield from _pieces(index, text[:cut], room, count)
    yield from _pieces(index, text[cut:], room, count)


def _break_near(text: str, target: int) -> int:
    """The end of a sentence near `target`, else the end of a word, else `target` itself."""
    reach = min(target // 2, 300)
    for pattern in _BREAKS:
        ends = [m.end() for m in pattern.finditer(text, target - reach, target + reach) if m.end() < len(text)]
        if ends:
            return min(ends, key=lambda end: abs(end - target))
    return target


def combine(rule: WindowRule, probabilities: Sequence[float], windows: Sequence[Window]) -> float:
    """The mean weighs each window by its tokens."""
    if rule == "mean" and len(windows) > 1:
        weights = [sum(piece.tokens for piece in window) for window in windows]
        return math.fsum(p * weight for p, weight in zip(probabilities, weights, strict=True)) / sum(weights)
    return min(probabilities) if rule == "min" else max(probabilities)


def closest_passage(claim: str, window: Window) -> int:
    """What a member cites when its model names no passage: the one that shares most words with the claim."""
    words = set(_WORD.findall(claim.casefold()))
    return max(window, key=lambda piece: len(words.intersection(_WORD.findall(piece.text.casefold())))).passage
