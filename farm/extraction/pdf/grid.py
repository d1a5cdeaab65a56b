"""Sets the pieces of a table into rows and columns, by how they line up and by the rules drawn between them."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

from farm.extraction.notation import on_one_line
from farm.extraction.pdf.lines import Box, Line, Word
from farm.extraction.tables import Cell, Row, is_figure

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
    heights = _ruled(columns, placed, across) or _unruled(placed)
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
    under = [columns_under(Word("", *span, 0, 0), earlier) for span in columns]
    if any(len(each) != 1 for each in under) or len({each[0] for each in under}) < len(columns):
        return columns, ordered
    return earlier, [Row({under[at][0]: cell for at, cell in row.cells.items()}) for row in ordered]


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
            elif len(under) == 1:
                left, right = columns[under[0]]
                columns[under[0]] = min(left, piece.left), max(right, piece.right)
                taken.add(columns[under[0]])
    placed = [[(piece, _covered(piece, columns, upright)) for piece in line] for line in lines]
    return columns, placed


def _beside(piece: Word, columns: list[Span], taken: set[Span], upright: Sequence[Box], pieces: int) -> list[int]:
    """The column of a piece that lies under none, as a figure set to the right under a name set to the left."""
    at, gaps = bisect(columns, (piece.left, piece.right)), {}
    for each in (at - 1, at):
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


def _unruled(placed: list[_Placed]) -> Callable[[int, int], range]:
    """A line that only carries on the text of the cells above it belongs to their row."""
    numbers = [0]
    for above, line in pairwise(placed):
        is_near = line[0][0].baseline - above[0][0].baseline < 1.5 * line[0][0].size
        is_under = {covered[0] for _, covered in line} <= {covered[0] for _, covered in above}
        is_rest = line[0][1][0] > 0 and len(line) == 1 and not _has_figure(line)
        is_wrapped = (is_rest or _is_tail(line)) and (len(line) < len(above) or not _is_tail(above))
        numbers.append(numbers[-1] + (not (is_near and is_under and is_wrapped)))
    return lambda line, _: range(numbers[line], numbers[line] + 1)


def _is_tail(line: _Placed) -> bool:
    return all(piece.text[0].islower() or (piece.text[0] == "(" and not is_figure(piece.text)) for piece, _ in line)


def _has_figure(line: _Placed) -> bool:
    return any(is_figure(piece.text) for piece, _ in line)
