"""Plain text, and files of records: CSV, TSV, JSON and JSON Lines."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice

from farm.extraction.blocks import Block, Blocks, Omission, Unreadable, decoded
from farm.extraction.notation import finished, on_one_line
from farm.extraction.pdf.layout import Layout
from farm.extraction.pdf.lines import Word
from farm.extraction.records import item_lines, parse_json, record_lines
from farm.extraction.tables import Cell, Row, Tables
from farm.text.sentences import unwrapped

_HEADING = re.compile(r"(#{1,6}) +(.+)|(?:[-=~]{3,}\n)?(.+)\n([-=~])\4{2,} *(?:\n|\Z)")
_RST_COMMENT = re.compile(r"^\.\.(?: (?!\S+::|[_\[|]).*)?\n(?:(?:[ \t].*)?\n)*", re.MULTILINE)
_GAP = re.compile(r"[^\s.!?](?:  +|\t)\S")
_RULE = re.compile(r"^[-=+|: ]*[-=]{3}[-=+|: ]*$\n?", re.MULTILINE)
_SAMPLED_ROWS = 50
# The width of a letter and the height of a line, in a font whose size is 1.
_LETTER, _LEADING = 0.6, 1.2


def plain_blocks(data: bytes, charset: str | None = None) -> Blocks:
    pages = decoded(data, charset).split("\f")
    for number, page in enumerate(pages, 1):
        yield from (block._replace(place=f"page {number}" * (len(pages) > 1)) for block in text_blocks(page))


def rst_blocks(data: bytes) -> Blocks:
    return text_blocks(_RST_COMMENT.sub("\n", decoded(data) + "\n"))


def is_aligned(text: str) -> bool:
    """Whether spaces or tabs set most of its lines in columns."""
    lines = _RULE.sub("", text).strip().split("\n", _SAMPLED_ROWS)[:_SAMPLED_ROWS]
    return 2 * sum(_GAP.search(line) is not None for line in lines) > max(2, len(lines))


def text_blocks(text: str) -> Iterator[Block]:
    for paragraph in re.split(r"\n\s*\n|\n(?=#+ )", text):
        if (found := _HEADING.match(paragraph)) and not _GAP.search(found[0]):
            yield Block(finished(found[2] or found[3]), len(found[1]) if found[1] else 1 + "=-~".index(found[4]))
            paragraph = paragraph[found.end() :]
        if not is_aligned(paragraph):
            lines = unwrapped(re.sub(r"(?<=[^\W\d]-) *\n *(?=[a-z])", "", paragraph)).split("\n")
            yield from map(Block, filter(None, map(finished, lines)))
            continue
        lines = _RULE.sub("", paragraph).strip("\n").split("\n")
        if len({line.count("\t") for line in lines}) == 1 and "\t" in lines[0].strip():
            yield from Tables().blocks([_row(line.split("\t")) for line in lines])
            continue
        words = [
            Word(found[0], found.start() * _LETTER, found.end() * _LETTER, at * _LEADING, 1)
            for at, line in enumerate(lines)
            for found in re.finditer(r"\S+(?: \S+)*", line.expandtabs())
        ]
        yield from Layout().blocks(words, [])


def _row(cells: list[str], number: int | None = None) -> Row:
    return Row({at: Cell(on_one_line(cell.split("\n"))) for at, cell in enumerate(cells) if cell}, number)


def sheet_blocks(data: bytes, charset: str | None = None) -> Blocks:
    text = decoded(data, charset)
    csv.field_size_limit(sys.maxsize)
    stated = re.match(r'"?sep=(.)"?\n', text)
    delimiter = stated[1] if stated else max("\t;|,", key=lambda each: _evenness(text, each))
    # TSV is often written with no quoting at all.
    is_bare = delimiter == "\t" and len({line.count("\t") for line in text.split("\n") if line.strip()}) == 1
    is_bare = is_bare and any(not re.fullmatch(r'".*"', cell) for cell in re.findall(r'(?<![^\t\n])"[^\t\n]*', text))
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, quotechar=None if is_bare else '"', strict=True, skipinitialspace=True
    )
    lines: list[tuple[int, list[str]]] = []
    try:
        lines.extend(enumerate(reader, 1))
    except csv.Error as error:
        raise Unreadable(f"a quoted cell in row {len(lines) + 1} is not closed properly") from error
    rows: list[Row] = []
    for is_filled, group in groupby(lines[bool(stated) :], lambda line: any(map(str.strip, line[1]))):
        run = list(group) if is_filled else []
        widths = Counter(len(cells) for _, cells in run if len(cells) > 1 and not cells[0].startswith("# ")) or {1: 1}
        width, has_begun = max(next(iter(widths)), max(widths, key=widths.__getitem__)), False
        for number, cells in run:
            has_begun |= len(cells) >= width and not cells[0].startswith("# ")
            if has_begun and any(map(str.strip, cells[width:])):
                yield Omission(f"row {number}", f"it has more cells than columns; quote text that holds {delimiter!r}")
            else:
                # A title above the header may hold a comma.
                rows.append(_row(cells if has_begun else [f"{delimiter} ".join(filter(None, cells))], number))
    yield from Tables(presumes_header=True).sheet_blocks(rows)


def _evenness(text: str, delimiter: str) -> int:
    """How many of the first rows this delimiter cuts into the same number of cells."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        widths.update(map(len, islice(csv.reader(io.StringIO(text), delimiter=delimiter), _SAMPLED_ROWS)))
    return max((count for width, count in widths.items() if width > 1), default=0)


def json_blocks(data: bytes, charset: str | None = None) -> Blocks:
    text = decoded(data, charset)
    try:
        document = parse_json(text) if text.strip() else None
    except ValueError as error:
        # Ray and Spark give JSON Lines this name.
        if getattr(error, "msg", "") != "Extra data" or not re.match(r"\s*\{.*\}\s*\n", text):
            raise Unreadable(f"it is not JSON ({error})") from error
        return json_lines_blocks(data, charset)
    if isinstance(document, list) and any(isinstance(item, dict) for item in document):
        return (block for number, item in enumerate(document, 1) for block in _item(item, number))
    return map(Block, () if document is None else record_lines(document))


def json_lines_blocks(data: bytes, charset: str | None = None) -> Blocks:
    if (text := decoded(data, charset)).lstrip().startswith("[\n"):
        yield from json_blocks(data, charset)
        return
    for number, line in enumerate(text.split("\n"), 1):
        try:
            yield from _item(parse_json(line), number) if line.strip() else ()
        except ValueError:
            yield Omission(f"row {number}", "it is not JSON")


def _item(item: object, number: int) -> Iterator[Block]:
    return (Block(line, row=number) for line in item_lines(item, f"item {number}"))
