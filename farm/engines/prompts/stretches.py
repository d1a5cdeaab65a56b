"""From tokens' scores to the stretches of a passage that are set aside."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from farm.text.sentences import trimmed

# A stretch has to earn the cost of both its edges, so a lone odd word is kept, and edges prefer sentence ends.
_SENTENCE_EDGE, _CLAUSE_EDGE, _WORD_EDGE = 3.0, 5.0, 9.0
# No few tokens may outweigh the rest of their sentence.
_MOST_PER_TOKEN = 4.0
# The head learnt from far more evidence than steering, which makes it too lenient.
_LEANING = 0.5


class Token(NamedTuple):
    start: int
    end: int
    score: float
    """The log-odds that it addresses the reader."""
    opens_sentence: bool


def stretches(text: str, scores: Sequence[float], located: Iterable[Token]) -> list[tuple[int, int]]:
    """The start and end of each stretch, on the best-scoring path between keeping and setting aside (Viterbi).

    `located` has the tokens of these scores. Most texts have no stretch, and then it is not read.
    """
    if max(scores, default=-math.inf) + _LEANING <= 0 or math.isnan(sum(scores)):
        return []
    tokens = list(located)
    gains = [max(-_MOST_PER_TOKEN, min(_MOST_PER_TOKEN, token.score + _LEANING)) for token in tokens]
    if sum(gain for gain in gains if gain > 0) <= 2 * _SENTENCE_EDGE:
        return []
    kept, aside = 0.0, -math.inf
    switches = []
    for token, gain in zip(tokens, gains, strict=True):
        cost = _edge_cost(text, token)
        switches.append((aside - cost > kept, kept - cost > aside))
        kept, aside = max(kept, aside - cost), max(aside, kept - cost) + gain
    is_aside = aside - _SENTENCE_EDGE > kept
    edges = [len(text)] if is_aside else []
    for token, switch in zip(reversed(tokens), reversed(switches), strict=True):
        if switch[is_aside]:
            is_aside = not is_aside
            edges.append(token.start)
    edges.reverse()
    found = (trimmed(text, start, end) for start, end in zip(edges[::2], edges[1::2], strict=True))
    return [(start, end) for start, end in found if start < end]


def _edge_cost(text: str, token: Token) -> float:
    if token.opens_sentence:
        return _SENTENCE_EDGE
    start, _ = trimmed(text, token.start, token.end)
    before, first = text[start - 1 : start], text[start : start + 1]
    if before.isalnum() and first.isalnum():
        return math.inf
    if not before.isspace():
        return _WORD_EDGE
    return _WORD_EDGE if first.islower() and text[start - 2 : start - 1].isalnum() else _CLAUSE_EDGE


def without(text: str, removed: Iterable[tuple[int, int]]) -> str:
    edges = [0, *(edge for stretch in removed for edge in stretch), len(text)]
    parts = (text[start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True))
    return " ".join(filter(None, parts))
