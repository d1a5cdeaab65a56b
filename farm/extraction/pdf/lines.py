"""Joins the words of a page into pieces, which are the unbroken stretches of a line. Heights count from the top."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from farm.extraction.notation import lowered, raised

# As shares of the font's size: a gap that is a space, and the widest within a piece, by how it is drawn.
_SPACE, _WIDEST_GAP_OUT_OF_ORDER, _WIDEST_GAP, _WIDEST_TYPED_SPACE, _LOOSEST_SPACE = 0.16, 0.5, 0.8, 1.3, 1.6
_NARROWEST_GUTTER = 0.22
_LEAST_SHIFT, _SAME_LINE = 0.1, 0.55


@dataclass(slots=True)
class Word:
    """Also a piece, once words are joined."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    is_bold: bool = False
    follows_space: bool = False
    order: int = 0
    """In which it was drawn."""


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


Line = list[Word]
"""The pieces at one height, from the left."""


def lines_of(words: Sequence[Word], rules: Sequence[Box]) -> list[Line]:
    """`words` come in the order of drawing, which within a piece is nearly always that of reading.

    A word with no text was struck out. It keeps its place, so that it leaves no gap like that between two cells.
    """
    # Where a page's spaces are typed, even a narrow gap with none may divide two cells.
    is_typed = 2 * sum(word.follows_space for word in words) > len(words)
    widest, widest_out_of_order = (_NARROWEST_GUTTER,) * 2 if is_typed else (_WIDEST_GAP, _WIDEST_GAP_OUT_OF_ORDER)
    upright = [rule for rule in rules if rule.bottom - rule.top > rule.right - rule.left]
    pieces: list[list[Word]] = []
    for word in words:
        if pieces and _goes_on(pieces[-1][-1], word, upright, _WIDEST_TYPED_SPACE if word.follows_space else widest):
            pieces[-1].append(word)
        else:
            pieces.append([word])
    rows: list[list[list[Word]]] = []
    height = size = 0.0
    for main, piece in sorted(
        ((_main(piece), piece) for piece in pieces if any(word.text for word in piece)),
        key=lambda each: each[0].baseline,
    ):
        if not rows or not _share_a_line(main.baseline - height, main.size, size):
            rows.append([])
            size = 0
        if main.size > size:
            height, size = main.baseline, main.size
        rows[-1].append(piece)
    lines = [_joined(row, upright, widest_out_of_order) for row in rows]
    return [
        list(map(_piece, _without_loose_gaps(line, lines[max(at - 3, 0) : at + 4], upright)))
        for at, line in enumerate(lines)
    ]


def drop(above: Line, line: Line) -> float:
    """From one baseline to the next, as a share of the font's size."""
    return (line[0].baseline - above[0].baseline) / max(line[0].size, above[0].size)


def _share_a_line(drop: float, size: float, other: float) -> bool:
    return drop <= (0.3 if min(size, other) > 0.85 * max(size, other) else _SAME_LINE) * max(size, other)


def _joined(row: list[list[Word]], upright: Sequence[Box], widest: float) -> list[list[Word]]:
    joined: list[list[Word]] = []
    for piece in sorted(row, key=lambda its: min(its[0].left, its[-1].left)):
        if joined and _goes_on(joined[-1][-1], piece[0], upright, widest):
            joined[-1] += piece
        else:
            joined.append(piece)
    return joined


def _without_loose_gaps(
    line: list[list[Word]], around: list[list[list[Word]]], upright: Sequence[Box]
) -> list[list[Word]]:
    """A justified line has wide spaces. A gap divides columns only if the lines around it keep it open too."""
    joined = [list(line[0])]
    for piece in line[1:]:
        end, start = joined[-1][-1], piece[0]
        others = (other for each in around if each is not line for other in each)
        if _goes_on(end, start, upright, _LOOSEST_SPACE) and not any(
            end.right < other[0].left < piece[-1].right
            and (other[0].left < start.left + 3 * start.size or abs(other[-1].right - piece[-1].right) < start.size)
            for other in others
        ):
            joined[-1] += piece
        else:
            joined.append(list(piece))
    return joined


def _gap(word: Word, following: Word) -> float:
    """Whichever way the script runs."""
    return max(following.left - word.right, word.left - following.right)


def _goes_on(word: Word, following: Word, upright: Sequence[Box], widest: float) -> bool:
    size, gap = max(word.size, following.size), _gap(word, following)
    is_stacked = word.text.isdigit() and following.text.isdigit() and gap < 0 and word.size == following.size
    if abs(word.baseline - following.baseline) > size * (1.1 if is_stacked and size < 9 else _SAME_LINE):
        return False
    if gap > size * widest:
        return False
    return gap < _SPACE * size or not any(
        word.right <= rule.right and rule.left <= following.left and rule.top < word.baseline < rule.bottom
        for rule in upright
    )


def _main(words: Sequence[Word]) -> Word:
    """The word that sets a piece's size and baseline."""
    largest = max(word.size for word in words)
    return max(words, key=lambda word: (word.size > 0.9 * largest or len(word.text) > 3, len(word.text)))


def _piece(words: list[Word]) -> Word:
    main, texts = _main(words), []
    for before, word in zip([None, *words], words, strict=False):
        if before and (word.follows_space or _gap(before, word) > _SPACE * max(word.size, before.size)):
            texts.append(" ")
        elif before and _gap(before, word) < -0.6 * word.size and abs(word.baseline - before.baseline) < 0.1:
            # One is drawn over the other.
            texts.append(" " * (len(word.text) > 1 and len(before.text) > 1))
        rise, is_small = (main.baseline - word.baseline) / main.size, word.size < 0.9 * main.size
        if (
            not word.text
            or abs(rise) < (_LEAST_SHIFT if is_small else 2.5 * _LEAST_SHIFT)
            or not (is_small or len(word.text) < 4)
        ):
            texts.append(word.text)
        else:
            texts.append((raised if rise > 0 else lowered)(word.text))
    left, right = min(word.left for word in words), max(word.right for word in words)
    return Word(
        "".join(texts).strip(),
        left,
        right,
        main.baseline,
        main.size,
        all(word.is_bold for word in words),
        False,
        main.order,
    )
