"""Finds a sentence that has another number, sign, unit or comparison where the claim has one.

Small models often overlook such a change. This check can only hold a claim back; it never supports or rejects one.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from farm.judging.quantities import Comparison, Quantity, quantities

_WORD = re.compile(r"[^\W\d_]+")
_FILLERS = frozenset(["a", "an", "the", "is", "are", "was", "were", "be", "been", "has", "have", "had", "of", "s"])
_NEIGHBOURS, _NEIGHBOURHOOD = 4, 80
# How far "about" reaches, and how far apart a figure and its conversion to another unit may be.
_ROUGHLY, _CONVERTED = 0.15, 0.03
_UPWARD, _DOWNWARD = (Comparison.ABOVE, Comparison.AT_LEAST), (Comparison.BELOW, Comparison.AT_MOST)
# The likeness at which a different figure is taken to stand in the same place.
_SAME_PLACE = 3


class _Mention(NamedTuple):
    quantity: Quantity
    before: list[str]
    """The nearest word first."""
    after: list[str]


def mismatch(claim: str, sentences: Sequence[str]) -> int | None:
    """The index of that sentence, if there is one. The texts have single spaces."""
    wanted = _mentions(claim)
    found = [(at, each) for at, sentence in enumerate(sentences if wanted else ()) for each in _mentions(sentence)]
    for claimed in wanted:
        agreeing = [_likeness(claimed, each) for _, each in found if _bears_out(each.quantity, claimed.quantity)]
        if agreeing and claimed.quantity.comparison is not Comparison.EXACTLY:
            continue
        # A figure that bears the claim out gives way only to one that is far more plainly in the same place.
        least = max(agreeing) + _SAME_PLACE if agreeing else max(1, min(_SAME_PLACE, _likeness(claimed, claimed)))
        for at, each in found:
            if _likeness(claimed, each) >= least and not any(_bears_out(each.quantity, it.quantity) for it in wanted):
                return at
        if not agreeing and (swapped := _swapped(claimed, found)) is not None:
            return swapped
    return _exchanged(wanted, found)


def _swapped(claimed: _Mention, found: Sequence[tuple[int, _Mention]]) -> int | None:
    """The claim's very digits with another sign, unit or comparison need little else in common."""
    plain = claimed.quantity._replace(comparison=Comparison.EXACTLY)
    for at, (stated, *_) in found:
        # "Over" and "under" are also prepositions, so a bare figure does not count against them here.
        is_bare = stated.comparison is Comparison.EXACTLY and _bears_out(stated, plain)
        if abs(stated.value) == abs(plain.value) and not is_bare:
            return at
    return None


def _exchanged(wanted: Sequence[_Mention], found: Sequence[tuple[int, _Mention]]) -> int | None:
    """Two of the claim's figures are each in the other's place."""
    misplaced = []
    for claimed in (each for each in wanted if found and each.quantity.comparison is Comparison.EXACTLY):
        ranked = [(_likeness(claimed, it), _bears_out(it.quantity, claimed.quantity), at) for at, it in found]
        likeness, agrees, at = max(ranked)
        misplaced += [at] if likeness >= _SAME_PLACE and not agrees else []
    return misplaced[0] if len(misplaced) > 1 else None


@lru_cache(maxsize=2**14)
def _mentions(text: str) -> list[_Mention]:
    def words(start: int, end: int) -> list[str]:
        return [word[:5] for word in _WORD.findall(text[max(0, start) : end].casefold()) if word not in _FILLERS]

    return [
        _Mention(each, words(each.start - _NEIGHBOURHOOD, each.start)[::-1], words(each.end, each.end + _NEIGHBOURHOOD))
        for each in quantities(text)
    ]


def _likeness(one: _Mention, other: _Mention) -> int:
    """How many words in a row the two have in common on each side, and one more for a unit of the same kind."""
    units = one.quantity.unit, other.quantity.unit
    sides = zip(one.before, other.before, strict=False), zip(one.after, other.after, strict=False)
    shared = sum(min(_NEIGHBOURS, len(list(takewhile(lambda pair: pair[0] == pair[1], side)))) for side in sides)
    counts_the_same = bool(one.after) and one.after[:1] == other.after[:1]
    if _is_a_year(one.quantity) != _is_a_year(other.quantity) and not counts_the_same:
        return 0
    return shared + bool(units[0] and units[1] and units[0].dimension == units[1].dimension)


def _is_a_year(quantity: Quantity) -> bool:
    return quantity.unit is None and quantity.step == 1 and 1500 <= quantity.value <= 2100


def _bears_out(stated: Quantity, claimed: Quantity) -> bool:
    return _implies(stated, claimed) or _implies(stated.as_millions, claimed.as_millions)


def _implies(stated: Quantity, claimed: Quantity) -> bool:
    value, slack = stated.value, 0.0
    if stated.unit and claimed.unit and stated.unit != claimed.unit:
        if stated.unit.dimension != claimed.unit.dimension:
            return False
        value *= stated.unit.size / claimed.unit.size
        slack = _CONVERTED * abs(value)
    is_equal = math.isclose(value, claimed.value, abs_tol=slack)
    for bounds, opposite, direction in ((_UPWARD, _DOWNWARD, 1), (_DOWNWARD, _UPWARD, -1)):
        if claimed.comparison in bounds:
            # "More than 5" is borne out by neither "5" nor "at least 5".
            reaches = claimed.comparison is bounds[1] or stated.comparison is bounds[0]
            return stated.comparison not in opposite and (
                reaches if is_equal else direction * (value - claimed.value) > 0
            )
    if Comparison.ABOUT in (claimed.comparison, stated.comparison) and not _is_a_year(claimed):
        return abs(value - claimed.value) <= _ROUGHLY * abs(claimed.value)
    # A claim may round a figure that has more digits.
    return is_equal or (stated.step < claimed.step and abs(value - claimed.value) <= claimed.step / 2)
