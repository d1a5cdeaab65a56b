"""Which parts of the evidence bear most on a claim, by the words that they share with it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

_WORD = re.compile(r"\w+")
# Cutting words short makes "reduces" meet "reduction".
_STEM_LETTERS = 5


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


# Each sentence of an answer is set against the same segments.
@lru_cache(maxsize=4096)
def stems(text: str) -> frozenset[str]:
    return frozenset(word[:_STEM_LETTERS] for word in _WORD.findall(text.casefold()))
