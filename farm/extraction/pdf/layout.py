"""The reading order of a page: columns downwards, tables across, and wrapped lines joined into paragraphs."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from farm.extraction.blocks import Block
from farm.extraction.notation import finished
from farm.extraction.pdf.columns import BULLET, ENDING, find_columns, wraps
from farm.extraction.pdf.grid import Span, columns_under, rows_of
from farm.extraction.pdf.lines import Box, Line, Word, drop, lines_of
from farm.extraction.tables import Tables, is_figure

# As a share of the font's size.
_WIDEST_BLANK = 4
# In lines, such as a page's footer and the next one's header.
_LONGEST_INTERRUPTION = 5
_HYPHENATED = re.compile(r"([^\W\d]*)([-\u2010\u2013\xad])$")
_PREFIXES = frozenset(["re", "co", "un", "non", "pre", "de", "ex", "anti", "semi", "self"])
# A larger font gives a lower level, and so a higher heading.
_LOWEST_LEVEL = 1000


class Layout:
    """Takes a document's pages in turn, since a table may go on from one to the next."""

    def __init__(self) -> None:
        self._sizes: Counter[int] = Counter()
        self._tables, self._last_columns, self._lines_since_table = Tables(), list[Span](), 0
        self._rules: Sequence[Box] = ()

    def blocks(self, words: Sequence[Word], rules: Sequence[Box]) -> list[Block]:
        lines, self._rules = lines_of(words, rules), rules
        for piece in (piece for line in lines for piece in line):
            self._sizes[round(piece.size)] += len(piece.text)
        return list(self._region(lines))

    def _region(self, lines: list[Line]) -> Iterator[Block]:
        lines, flowing, at = list(map(_with_bullet, lines)), list[Line](), 0
        if found := find_columns(lines):
            yield from self._region(lines[: found.start])
            yield from self._columns(lines[found.start : found.end], found.gutter)
            yield from self._region(lines[found.end :])
            return
        while at < len(lines):
            if (end := _table_end(lines, at)) > at + 1:
                while flowing and (
                    self._share_a_wall(flowing[-1], lines[at]) or _spans_columns(flowing[-1], lines[at])
                ):
                    flowing.pop()
                    at -= 1
                while end < len(lines) and len(lines[end]) == 1 and self._share_a_wall(lines[end - 1], lines[end]):
                    end += 1
                yield from self._paragraphs(flowing)
                yield from self._table(lines[at:end])
                flowing = []
            else:
                flowing.append(lines[at])
            at = end
        yield from self._paragraphs(flowing)

    def _share_a_wall(self, above: Line, line: Line) -> bool:
        """Whether upright rules enclose both closely, as a table's do and a page's frame does not."""

        def is_walled(its: Line) -> bool:
            walls = [rule.left for rule in self._rules if rule.top < its[0].baseline - 1 < rule.bottom - 1]
            return len(set(map(round, walls))) > 2

        return drop(above, line) < _WIDEST_BLANK and is_walled(above) and is_walled(line)

    def _columns(self, lines: list[Line], gutter: float) -> Iterator[Block]:
        sides = (
            [[piece for piece in line if (piece.left < gutter) == is_left] for line in lines]
            for is_left in (True, False)
        )
        left, right = (list(self._region(list(filter(None, side)))) for side in sides)
        if (
            left
            and right
            and right[0].text[0].islower()
            and not (ENDING.search(left[-1].text) or " | " in left[-1].text)
        ):
            ending, rest = left.pop(), right.pop(0).text
            left.append(ending._replace(text=dehyphenated(ending.text, rest) or f"{ending.text} {rest}"))
        yield from left + right

    def _table(self, lines: list[Line]) -> Iterator[Block]:
        """One that follows another closely, in the same columns, goes on under that one's header."""
        earlier = self._last_columns if self._lines_since_table <= _LONGEST_INTERRUPTION else []
        self._last_columns, rows = rows_of(lines, self._rules, earlier, dehyphenated)
        self._tables, self._lines_since_table = self._tables if self._last_columns is earlier else Tables(), 0
        return self._tables.blocks(rows)

    def _paragraphs(self, lines: list[Line]) -> Iterator[Block]:
        if not lines:
            return
        self._lines_since_table += len(lines)
        margin, paragraphs = max(line[-1].right for line in lines), list[Word]()
        for above, line in zip([None, *lines], lines, strict=False):
            if above and len(above) == len(line) == 1 and wraps(above[0], line[0], margin):
                last, text = paragraphs[-1], line[0].text
                last.text, last.is_bold = (
                    dehyphenated(last.text, text) or f"{last.text} {text}",
                    last.is_bold & line[0].is_bold,
                )
                continue
            for before, piece in zip([None, *line], line, strict=False):
                if before and before.text.endswith((":", "checked]")):
                    paragraphs[-1].text += f" {piece.text}"
                    paragraphs[-1].is_bold = False
                elif before:
                    paragraphs[-1].text += f" | {piece.text}"
                    paragraphs[-1].is_bold = False
                else:
                    paragraphs.append(replace(piece))
        [(usual, _)] = self._sizes.most_common(1)
        for each in paragraphs:
            is_large = each.size > 1.15 * usual or (each.is_bold and each.size > usual - 0.5)
            is_heading = (
                is_large
                and " | " not in each.text
                and not ENDING.search(each.text)
                and re.search(r"[^\W\d]{3}", each.text)
            )
            if text := finished(each.text):
                yield Block(text, _LOWEST_LEVEL - min(round(each.size), _LOWEST_LEVEL) if is_heading else None)


def _with_bullet(line: Line) -> Line:
    """A list's mark, or a currency's sign, belongs to what follows it, however far away."""
    joined: Line = []
    for at, piece in enumerate(line):
        mark = line[at - 1] if at and joined[-1] is line[at - 1] else None
        is_sign = mark and mark.text in ("$", "€", "£") and is_figure(piece.text)
        is_bullet = mark and BULLET.fullmatch(mark.text) and piece.left - mark.right < 3 * piece.size
        if mark and (is_sign or (is_bullet and (at == 1 or " " in piece.text) and not is_figure(piece.text))):
            joined[-1] = replace(piece, text=mark.text + " " * (not is_sign) + piece.text, left=mark.left)
        else:
            joined.append(piece)
    return joined


def _table_end(lines: list[Line], start: int) -> int:
    fullest, end, widest = lines[start], start + 1, 0.0
    for at in range(start + 1, len(lines) if len(fullest) > 1 else 0):
        line, step = lines[at], drop(lines[at - 1], lines[at])
        columns = [(piece.left, piece.right) for piece in fullest]
        if step > (max(1.8, 1.4 * widest) if at > start + 1 else _WIDEST_BLANK) and (
            step > _WIDEST_BLANK or not _lines_up(line, fullest)
        ):
            break
        if at > start + 2 and _is_header(line) and not any(_is_header(each) for each in lines[at - 2 : at]):
            break
        if len(line) > 1:
            widest, end = max(widest, min(drop(lines[end - 1], line), 2 * step)), at + 1
        elif len(columns_under(line[0], columns)) > 1 or line[0].size > 1.15 * lines[start][0].size:
            break
        elif at == end and step < 1.5 and (line[0].left > columns[0][1] or line[0].text[0].islower()):
            end = at + 1
        elif line[0].text.endswith(".") and line[0].left < columns[0][1]:
            break
        fullest, widest = max(fullest, line, key=len), max(widest, step)
    return end


def _spans_columns(above: Line, line: Line) -> bool:
    """Whether it is the upper row of a header, with one name over the later columns."""
    is_like = abs(above[0].size - line[0].size) < 0.5 and above[0].is_bold == line[0].is_bold
    is_over = len(line) > 2 and line[0].right < above[0].left and above[-1].right < line[-1].right + line[0].size
    return is_like and is_over and drop(above, line) < 2 and above[0].text.count(" ") < 4


def _is_header(line: Line) -> bool:
    return all(piece.is_bold and not is_figure(piece.text) for piece in line)


def _lines_up(line: Line, other: Line) -> bool:
    return len(line) > 1 and all(
        any(abs(piece.left - its.left) < 1 or abs(piece.right - its.right) < 1 for its in other) for piece in line
    )


def dehyphenated(text: str, rest: str) -> str | None:
    """Two lines as one, if the first ends in a hyphen. It goes only where the word is known to have none."""
    if not (found := _HYPHENATED.search(text[-40:])) or text[-2:-1] in ("", " "):
        return None
    start, end = found[1].lower(), re.split(r"[\W\d]", rest, maxsplit=1)[0]
    if end in ("and", "or"):
        return f"{text} {rest}"
    is_word = _english() if start and end.islower() and found[2] != "\u2013" else lambda _: False
    is_broken = found[2] == "\xad" or (is_word(start + end) and not (start in _PREFIXES and is_word(end)))
    return (text[:-1] if is_broken else text) + rest


@cache
def _english() -> Callable[[str], bool]:
    from spellchecker import SpellChecker

    return SpellChecker().__contains__
