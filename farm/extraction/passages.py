"""Cuts a document's blocks into passages, each of which keeps the headings above it."""

from collections.abc import Iterable, Iterator
from itertools import dropwhile
from textwrap import wrap
from typing import NamedTuple

from farm.extraction.blocks import Block
from farm.extraction.tables import CELL_BREAK
from farm.text.sentences import sentences

_PASSAGE_CHARACTERS, _HEADING_CHARACTERS, _TITLE_CHARACTERS = 600, 150, 80


class Part(NamedTuple):
    """A passage, before its file has a name."""

    text: str
    title: str
    place: str


def parts_of(blocks: Iterable[Block]) -> Iterator[Part]:
    held: list[Block] = []
    size, above = 0, ""
    for block, title in _under_headings(blocks):
        for text in _pieces(block.text):
            is_elsewhere = bool(held) and (title, block.place) != (above, held[0].place)
            if is_elsewhere or (held and size + len(text) > _PASSAGE_CHARACTERS):
                yield _part(held, above)
                held, size = [], 0
            held.append(block._replace(text=text))
            size, above = size + len(text) + 1, title
    if held:
        yield _part(held, above)


def _part(blocks: list[Block], title: str) -> Part:
    first, rows = blocks[0], [block.row for block in blocks if block.row is not None]
    text = "\n".join(filter(None, [first.header, *(block.text for block in blocks)]))
    span = "" if not rows else f"row {rows[0]}" if rows[0] == rows[-1] else f"rows {rows[0]} to {rows[-1]}"
    return Part(text, "" if text.partition("\n")[0] == title else title, ", ".join(filter(None, [first.place, span])))


def _under_headings(blocks: Iterable[Block]) -> Iterator[tuple[Block, str]]:
    """Each with the headings above it. A heading that heads nothing is a block like any other."""
    headings: list[Block] = []
    title, is_bare = "", False
    for at, block in enumerate(dropwhile(lambda block: not block.text, blocks)):
        if block.level is None or len(block.text) > _HEADING_CHARACTERS:
            if at == 0 and _is_title(block) and not block.place.startswith(("slide", "sheet")):
                headings, title = [block._replace(level=-1)], block.text
            yield block, title
            is_bare = False
            continue
        kept = [each for each in headings if (each.level or 0) < block.level]
        if is_bare and (len(kept) < len(headings) or not block.text or block.place != headings[-1].place):
            yield headings[-1], _path(headings[:-1])
        # One with no text only ends those before it.
        headings, is_bare = [*kept, block] if block.text else kept, bool(block.text)
        title = _path(headings)
    if is_bare:
        yield headings[-1], _path(headings[:-1])


def _is_title(first: Block) -> bool:
    """A first line that is no sentence and no record tells each passage's reader what the document is about."""
    is_prose = first.text.endswith((".", ",")) or any(mark in first.text for mark in (". ", ": ", CELL_BREAK))
    return (
        len(first.text) <= _TITLE_CHARACTERS
        and not is_prose
        and first.row is None
        and any(map(str.isalpha, first.text))
    )


def _path(headings: list[Block]) -> str:
    return " > ".join(dict.fromkeys(each.text for each in headings))


def _pieces(text: str) -> Iterator[str]:
    """Whole sentences, or whole cells. Each piece of a row begins with the row's first cell."""
    if len(text) <= _PASSAGE_CHARACTERS:
        yield text
        return
    key, *cells = text.split(CELL_BREAK)
    if cells:
        lead, cells = (key + CELL_BREAK, cells) if len(key) <= _HEADING_CHARACTERS else ("", [key, *cells])
        yield from (lead + each for each in _packed((its for cell in cells for its in _pieces(cell)), CELL_BREAK))
        return
    name, colon, _ = text[:_HEADING_CHARACTERS].partition(": ")
    lead = name + colon if colon and (" > " in name or name.count(" ") < 2) else ""
    yield from (lead + each for each in _packed(_sentences(text.removeprefix(lead)), " "))


def _sentences(text: str) -> Iterator[str]:
    for start, end in sentences(text):
        sentence = text[start:end]
        is_endless = len(sentence) > 2 * _PASSAGE_CHARACTERS
        yield from wrap(sentence, _PASSAGE_CHARACTERS, break_on_hyphens=False) if is_endless else [sentence]


def _packed(texts: Iterable[str], joint: str) -> Iterator[str]:
    held = ""
    for text in texts:
        if held and len(held) + len(text) > _PASSAGE_CHARACTERS:
            yield held
            held = ""
        held += joint + text if held else text
    if held:
        yield held
