"""Which parts of the evidence bear most on a claim, by the words that they share with it."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from farm.judging.windows import Piece, Window, pieces
from farm.sentences import sentences

_WORD = re.compile(r"\w+")
# Cutting words short makes "reduces" meet "reduction".
_STEM_LETTERS = 5
# A passage up to this long stays whole, so that an answer keeps its question and a pronoun its noun.
_WHOLE_PASSAGE = 500


def closest_passage(claim: str, window: Window) -> int:
    """What a member cites when its model names no passage."""
    return window[_ranked(claim, window)[0]].passage


def excerpt(claim: str, window: Window, characters: int, cited: int | None) -> Window:
    """The closest parts that fit, in their order. The closest part of a cited passage is always among them."""
    parts = [part for piece in window for part in _parts(piece, characters)]
    ranked = _ranked(claim, parts)
    first = next((at for at in ranked if parts[at].passage == cited), ranked[0])
    chosen = []
    for at in dict.fromkeys([first, *ranked]):
        if parts[at].tokens <= characters:
            chosen.append(at)
            characters -= parts[at].tokens
    return tuple(parts[at] for at in sorted(chosen))


def _parts(piece: Piece, characters: int) -> Iterator[Piece]:
    """Their sizes are in characters."""
    text = piece.text.strip()
    for start, end in sentences(text) if len(text) > _WHOLE_PASSAGE else [(0, len(text))]:
        yield from pieces(piece.passage, text[start:end], characters, lambda _, part: len(part))


def _ranked(claim: str, parts: Sequence[Piece]) -> list[int]:
    return by_shared_words(claim, [part.text for part in parts])


def by_shared_words(claim: str, texts: Sequence[str]) -> list[int]:
    """The texts' indices, with the closest first."""
    shared, weights = shared_words(claim, texts)
    totals = [math.fsum(weights[stem] for stem in each) for each in shared]
    return sorted(range(len(texts)), key=lambda at: -totals[at])


def shared_words(claim: str, texts: Sequence[str]) -> tuple[list[list[str]], dict[str, float]]:
    """The claim's word stems in each text, and their weights, which add up to 1.

    A word counts for more the longer it is, and the fewer texts have it.
    """
    wanted = stems(claim)
    shared = [sorted(wanted & stems(text)) for text in texts]
    having = Counter(stem for each in shared for stem in each)
    weights = {stem: len(stem) * math.log(1 + len(texts) / count) for stem, count in having.items()}
    total = math.fsum(weights.values())
    return shared, {stem: weight / total for stem, weight in weights.items()}


def stems(text: str) -> set[str]:
    return {word[:_STEM_LETTERS] for word in _WORD.findall(text.casefold())}
