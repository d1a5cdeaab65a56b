"""Tells wrapped prose from other lines, and so the columns of a page from those of a table."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from farm.extraction.pdf.lines import Line, Word, drop

BULLET = re.compile(r"[^\w\s$€£%\ufdd0-\ufdd4\[]|\(?(?:\d{1,3}|[a-z]|[ivx]{2,4})[.)]|\d{1,2}(?:\.\d{1,2})+\.")
ENDING = re.compile(r"[.!?:;。][\"'”)]*(?:\ufdd0.{1,6})?$")
# As a share of the font's size.
_WIDEST_LEADING = 1.75
_LEAST_FLOW, _MOST_GUTTERS = 0.4, 12


class Columns(NamedTuple):
    start: int
    end: int
    gutter: float


def find_columns(lines: list[Line]) -> Columns | None:
    """The longest run of lines that an unbroken gutter divides into columns of prose."""
    edges = Counter(round(piece.left) for line in lines for piece in line if _is_long(piece))
    ends = Counter(round(piece.left) for line in lines for piece in line[1:])
    margin = min((line[0].left for line in lines), default=0)
    gutters = [x - 0.75 for x, count in (edges + ends).most_common(_MOST_GUTTERS) if count > 1 and x > margin + 1]
    runs = sorted((run for x in gutters for run in _runs(lines, x)), key=lambda run: (run.start - run.end, run.gutter))
    found = (_trimmed(lines, run) for run in runs)
    return next((run for run in found if _divides_prose(lines[run.start : run.end], run.gutter)), None)


def _trimmed(lines: list[Line], run: Columns) -> Columns:
    """Less what stands on both sides of the gutter above or below the prose, such as a table."""
    blanks = (at for at in range(run.start + 1, run.end) if drop(lines[at - 1], lines[at]) > _WIDEST_LEADING)
    parts = list(pairwise([run.start, *blanks, run.end]))
    if len(parts) == 1 or not (prose := [its for its in parts if _divides_prose(lines[slice(*its)], run.gutter)]):
        return run

    def is_two_sided(start: int, end: int) -> bool:
        return len({piece.left < run.gutter for line in lines[start:end] for piece in line}) > 1

    start, end = prose[0][0], prose[-1][1]
    return Columns(
        start if is_two_sided(run.start, start) else run.start,
        end if is_two_sided(end, run.end) else run.end,
        run.gutter,
    )


def _runs(lines: list[Line], gutter: float) -> Iterator[Columns]:
    def is_crossed(at: int) -> bool:
        return any(piece.left < gutter < piece.right for piece in lines[at])

    def is_row(at: int) -> bool:
        return lines[at][0].left < gutter < lines[at][-1].left and not any(map(_is_long, lines[at]))

    def is_in_a_table(at: int) -> bool:
        return is_row(at) and any(0 <= other < len(lines) and is_row(other) for other in (at - 1, at + 1))

    for is_open, group in groupby(range(len(lines)), lambda at: not (is_crossed(at) or is_in_a_table(at))):
        run = list(group)
        blanks = [at for at in run[1:] if drop(lines[at - 1], lines[at]) > 3 * _WIDEST_LEADING]
        spans = pairwise([run[0], *blanks, run[-1] + 1]) if is_open else ()
        yield from (Columns(start, end, gutter) for start, end in spans if end - start > 1)


def _divides_prose(lines: list[Line], gutter: float) -> bool:
    """In a table too, text may run on within a cell. But there, what is beside it is short or begins with it."""
    before = [its[-1] for line in lines if (its := [piece for piece in line if piece.left < gutter])]
    after = [its[0] for line in lines if (its := [piece for piece in line if piece.left > gutter])]
    if len(before) < 2 or len(after) < 2:
        return False
    # Where there are three columns, only the two beside the gutter count.
    nearest = max(before, key=lambda piece: piece.right - (0 if _is_long(piece) else 10 * piece.size))
    left = [piece for piece in before if piece.right > nearest.left]
    right = [piece for piece in after if piece.left < gutter + 8 * piece.size]
    # A table is nearly always drawn row by row, though a form's labels may all come before its values.
    is_drawn_down = max(piece.order for piece in left) < min((piece.order for piece in right), default=0)
    is_wordy = all(2 * sum(piece.text.count(" ") > 1 for piece in side) > len(side) > 1 for side in (left, right))
    if is_drawn_down and is_wordy and not any(piece.text.endswith((":", "?")) for piece in left):
        return True
    flows = _flow(left), _flow(right)
    if min(flows) >= _LEAST_FLOW:
        return not _begin_together(left, right)
    # A column of prose may stand beside a list, a table or a figure, whose lines then keep to other heights.
    heights = {round(piece.baseline) for piece in after}
    shared = sum(round(piece.baseline) in heights for piece in before)
    return max(flows) >= _LEAST_FLOW and shared < 0.4 * min(len(before), len(after)) and not _is_centred(before, after)


def _is_centred(left: list[Word], right: list[Word]) -> bool:
    """Whether one side is a table's short cells, each set halfway up a cell of several lines."""
    few, many = sorted((left, right), key=len)
    return (
        2 * len(few) <= len(many) + 1
        and all(any(abs(piece.baseline - other.baseline) < piece.size for other in many) for piece in few)
        and not any(drop([above], [below]) < _WIDEST_LEADING for above, below in pairwise(few))
    )


def _is_long(piece: Word) -> bool:
    return (
        piece.text.count(" ") > 2 - piece.text.endswith(".")
        or len(piece.text) > 24
        or (len(piece.text) > 11 and piece.text[5] > "\u2e80")
    )


def _flow(pieces: list[Word]) -> float:
    """The share of a column's text that is in paragraphs of several lines."""
    margin = max((piece.right for piece in pieces), default=0)
    pairs = [(line, rest) for line, rest in pairwise(pieces) if line.text.count(" ") > 1 or _is_long(line)]
    pairs = [pair for pair in pairs if wraps(*pair, margin)]
    is_cut = (
        not ENDING.search(line.text)
        and (rest.text[0].islower() or line.text.count(" ") > 4 or not rest.text[0].isascii())
        for line, rest in pairs
    )
    if not any(is_cut):
        return 0
    wrapped = {id(piece): len(piece.text) for pair in pairs for piece in pair}
    return sum(wrapped.values()) / sum(len(piece.text) for piece in pieces)


def _begin_together(left: list[Word], right: list[Word]) -> bool:
    """Whether the two sides' paragraphs begin on the same lines, as the cells of a table's rows do."""
    starts = []
    for side in (left, right):
        margin = max(piece.right for piece in side)
        starts.append({round(rest.baseline) for line, rest in pairwise(side) if not wraps(line, rest, margin)})
    return len(common := starts[0] & starts[1]) > 1 and len(common) >= 0.8 * max(map(len, starts))


def wraps(line: Word, following: Word, margin: float) -> bool:
    """Whether a line ends only because the next word found no room."""
    first = following.text.split(" ", 1)[0]
    is_next = 0 < following.baseline - line.baseline < (1.4 if first[0].islower() else 1) * _WIDEST_LEADING * line.size
    if not is_next or abs(line.size - following.size) > 0.1 * line.size or following.left > line.right:
        return False
    if BULLET.fullmatch(first) and (ENDING.search(line.text) or not first[0].isdigit()):
        return False
    if line.is_bold != following.is_bold and not first[0].islower():
        return False
    if line.text.endswith(("-", "\xad")) or (first[0].islower() and " " in line.text and not ENDING.search(line.text)):
        return True
    room = (len(first) + 3) * (following.right - following.left) / len(following.text)
    # Two figures that meet would be read as one.
    are_figures = line.text[-1].isdigit() and first[0].isdigit()
    are_fields = ": " in line.text[:30] and ": " in following.text[:30]
    return _is_long(line) and line.right + room > margin and not (are_figures or are_fields)
