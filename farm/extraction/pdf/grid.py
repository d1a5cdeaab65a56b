"""Sets the pieces of a table into rows and columns, by how they line up and by the rules drawn between them."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

from farm.extraction.notation import on_one_line
from farm.extraction.pdf.lines import Box, Line, Word, drop
from farm.extraction.tables import Cell, Row, is_figure

# Lines of one cell are at least the font's size apart.
_INTERLEAVED = 0.95
Span = tuple[float, float]
_Placed = list[tuple[Word, range]]
"""A line's pieces, each with the columns that it covers."""


def rows_of(
    lines: Sequence[Line], rules: Sequence[Box], earlier: list[Span], join: Callable[[str, str], str | None]
) -> tuple[list[Span], list[Row]]:
    """The columns are the `earlier` ones if its own line up with those. `join` mends a hyphenated word."""
    size = lines[0][0].size
    near = [rule for rule in rules if rule.bottom > lines[0][0].baseline and rule.top < lines[-1][0].baseline]
    columns, placed = _place(
        lines, [rule for rule in near if rule.bottom - rule.top > size / 2 > rule.right - rule.left]
    )
    across = [rule for rule in near if rule.bottom - rule.top < size / 2]
    heights = _ruled(columns, placed, across) or _unruled(columns, placed)
    held: defaultdict[tuple[range, range], list[Word]] = defaultdict(list)
    for at, line in enumerate(placed):
        for piece, covered in line:
            held[heights(at, covered[0]), covered].append(piece)
    rows: defaultdict[int, Row] = defaultdict(lambda: Row({}))
    for (down, covered), pieces in held.items():
        texts = [pieces[0].text]
        for piece in pieces[1:]:
            texts[-1:] = [whole] if (whole := join(texts[-1], piece.text)) else [texts[-1], piece.text]
        cell = Cell(on_one_line(texts), all(piece.is_bold for piece in pieces))
        for row in down:
            for column in covered:
                there = rows[row].cells.get(column)
                rows[row].cells[column] = Cell(on_one_line([there.text, cell.text]), cell.is_marked) if there else cell
    ordered = [rows[at] for at in sorted(rows)]
    under = [[at for at, its in enumerate(earlier) if _are_aligned(span, its)] for span in columns]
    if any(len(each) != 1 for each in under) or len({each[0] for each in under}) < len(columns):
        return columns, ordered
    return earlier, [Row({under[at][0]: cell for at, cell in row.cells.items()}) for row in ordered]


def _are_aligned(span: Span, other: Span) -> bool:
    """On the left, on the right or in the middle."""
    return min(abs(span[0] - other[0]), abs(span[1] - other[1]), abs(sum(span) - sum(other)) / 2) < 3


def columns_under(piece: Word, columns: Sequence[Span]) -> list[int]:
    return [at for at, (left, right) in enumerate(columns) if left < piece.right and piece.left < right]


def _place(lines: Sequence[Line], upright: Sequence[Box]) -> tuple[list[Span], list[_Placed]]:
    """The fullest lines set the columns, so that a header which spans two of them does not make them one."""
    columns: list[Span] = []
    for line in sorted(lines, key=len, reverse=True):
        taken = {columns[at] for piece in line for at in columns_under(piece, columns)}
        for piece in line:
            under = columns_under(piece, columns) or _beside(piece, columns, taken, upright, len(line))
            if not under:
                columns.insert(bisect(columns, (piece.left, piece.right)), (piece.left, piece.right))
                taken.add((piece.left, piece.right))
            elif len(under) == 1 and (line is not lines[0] or len(line) >= len(columns)):
                left, right = columns[under[0]]
                columns[under[0]] = min(left, piece.left), max(right, piece.right)
                taken.add(columns[under[0]])
    placed = [[(piece, _covered(piece, columns, upright)) for piece in line] for line in lines]
    if len(placed[0]) < len(placed[1]) or len(placed[1]) < len(columns) - 1 > len(placed[0]):
        placed[0] = [(piece, _centred_over(piece, its, columns, placed[0])) for piece, its in placed[0]]
    return columns, placed


def _centred_over(name: Word, covered: range, columns: list[Span], line: _Placed) -> range:
    """A name in a header's upper row may be narrower than the columns that it heads."""
    if min(abs(name.left - columns[covered[0]][0]), abs(name.right - columns[covered[-1]][1])) < 1:
        return covered
    taken = {column for piece, its in line if piece is not name for column in its}
    starts, stops = (
        range(max(covered.start - 3, 1), covered.start + 1),
        range(covered.stop, min(covered.stop + 3, len(columns)) + 1),
    )
    spans = [range(start, stop) for start in starts for stop in stops if taken.isdisjoint(range(start, stop))]

    def offset(span: range) -> float:
        return abs(columns[span[0]][0] + columns[span[-1]][1] - name.left - name.right) / 2 + len(span) * name.size / 10

    return min(spans, key=offset, default=covered)


def _beside(piece: Word, columns: list[Span], taken: set[Span], upright: Sequence[Box], pieces: int) -> list[int]:
    """The column of a piece that lies under none, as a figure set to the right under a name set to the left."""
    at, gaps = bisect(columns, (piece.left, piece.right)), {}
    # Names on the left of all the columns are a column themselves.
    for each in (at - 1, at) if at or is_figure(piece.text) else ():
        if 0 <= each < len(columns) and columns[each] not in taken:
            start, end = (columns[each][1], piece.left) if each < at else (piece.right, columns[each][0])
            if not any(start <= rule.left <= end and rule.top < piece.baseline < rule.bottom for rule in upright):
                gaps[each] = end - start
    if len(gaps) == 2 and pieces < len(columns) and max(gaps.values()) < 1.6 * min(gaps.values()):
        # It is centred over both.
        return list(gaps) if not is_figure(piece.text) or piece.text.startswith(("19", "20")) else [at - 1]
    return [min(gaps, key=gaps.__getitem__)] if gaps else []


def _covered(piece: Word, columns: list[Span], upright: Sequence[Box]) -> range:
    at = bisect(columns, (piece.left, piece.right))
    under = columns_under(piece, columns) or [max(at - 1, 0), min(at, len(columns) - 1)]
    walls = [rule.left for rule in upright if rule.top < piece.baseline < rule.bottom]
    left, right = [x for x in walls if x <= piece.left + 1], [x for x in walls if x >= piece.right - 1]
    if left and right:
        # A cell is merged across the columns whose walls stop short of it.
        inside = [each for each, span in enumerate(columns) if max(left) < sum(span) / 2 < min(right)]
        if all(
            any(columns[a][1] <= rule.right and rule.left <= columns[b][0] for rule in upright)
            for a, b in pairwise(inside)
        ):
            under = inside or under
    return range(under[0], under[-1] + 1)


def _ruled(columns: list[Span], placed: list[_Placed], across: Sequence[Box]) -> Callable[[int, int], range] | None:
    """Gives the rows that a line's cell covers, if rules divide every row from the next."""
    baselines = [line[0][0].baseline for line in placed]
    cuts = [
        sorted({0, len(placed), *(bisect(baselines, rule.top) for rule in across if rule.left < middle < rule.right)})
        for middle in (sum(span) / 2 for span in columns)
    ]
    if len(edges := sorted({edge for its in cuts for edge in its})) < 3:
        return None
    for start, end in pairwise(edges):
        # Two lines that both have a name and a figure are two rows, as are many lines below a header's one rule.
        whole = [line for line in placed[start:end] if len(line) > 1 and line[0][1][0] == 0 and not _is_tail(line)]
        if len(whole) > 1 and (len(edges) < 5 or sum(_has_figure(line[1:]) for line in whole) > 1):
            return None
    for start, end in list(pairwise(edges)):
        # Figures that stand above each other between two rules are rows of their own, beside a merged cell.
        filled = [
            [at for at in range(start, end) if any(its[0] == column for _, its in placed[at])]
            for column in range(len(columns))
        ]
        if sum(_has_figure(line) and len(line) > 1 for line in placed[start:end]) > 1:
            for column, lines in enumerate(filled):
                cuts[column] = sorted({*cuts[column], *lines[1:]})
    edges = sorted({edge for its in cuts for edge in its})

    def rows(line: int, column: int) -> range:
        at = bisect(cuts[column], line)
        return range(edges.index(cuts[column][at - 1]), edges.index(cuts[column][at]))

    return rows


def _unruled(columns: list[Span], placed: list[_Placed]) -> Callable[[int, int], range]:
    """A line belongs to the row above if it carries on that row's cells, or stands halfway between its lines."""
    numbers, last = [0], {covered[0]: piece for piece, covered in placed[0]}
    steps = [drop([above[0][0]], [line[0][0]]) for above, line in pairwise(placed)]
    for step, line in zip(steps, placed[1:], strict=True):
        is_full = len(line) == len(columns)
        under = [(last[its[0]], piece, columns[its[-1]][1]) for piece, its in line if its[0] in last]
        # A name with no line of its own to carry on begins a row.
        goes_on = not (len(line) > 1 and 0 in last and line[0][1][0] == 0 and not _is_tail(line[:1]) and is_full)
        goes_on &= all(_goes_on(*each) and (" " in each[0].text or not is_full) for each in under)
        if not (goes_on and (under or step < _INTERLEAVED)):
            last = {}
        numbers.append(numbers[-1] + (not last))
        last |= {covered[0]: piece for piece, covered in line}

    def rows(line: int, column: int) -> range:
        """A cell that stands alone halfway between two rows is merged over both."""
        is_halfway = 0 < line < len(steps) and max(steps[line - 1 : line + 1]) < _INTERLEAVED
        is_merged = is_halfway and all(column not in its for _, its in placed[line + 1])
        return range(numbers[line], numbers[line + is_merged] + 1)

    return rows


def _goes_on(above: Word, piece: Word, margin: float) -> bool:
    if is_figure(piece.text) or above.is_bold != piece.is_bold or drop([above], [piece]) > 1.5:
        return False
    room = (len(piece.text.split(" ", 1)[0]) + 1) * (piece.right - piece.left) / len(piece.text)
    is_wrapped = (
        above.right + room > margin and above.text.count(" ") + above.is_bold > 1 and not above.text.endswith(".")
    )
    return is_wrapped or piece.text[0].islower() or piece.text[0] == "("


def _is_tail(line: _Placed) -> bool:
    return all(piece.text[0].islower() or (piece.text[0] == "(" and not is_figure(piece.text)) for piece, _ in line)


def _has_figure(line: _Placed) -> bool:
    return any(is_figure(piece.text) for piece, _ in line)
