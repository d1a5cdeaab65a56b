"""Chooses a file's reader by its ending, and gathers what that finds."""

import mimetypes
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from importlib import import_module
from itertools import groupby
from typing import NamedTuple

from farm.extraction.blocks import Block, Blocks, Omission, Unreadable, naming_damage
from farm.extraction.passages import Part, parts_of

MAX_DOCUMENT_BYTES = 200 * 2**20
MAX_DOCUMENT_CHARACTERS = 20_000_000
KINDS = "PDF, Word, PowerPoint, Excel, CSV, JSON, HTML, Markdown or text"
# By name, so that a process loads only the libraries of the files that it gets.
READERS = {
    ".pdf": "pdf.pages.pdf_blocks",
    **dict.fromkeys((".docx", ".docm", ".dotx"), "office.word.word_blocks"),
    **dict.fromkeys((".pptx", ".pptm", ".ppsx"), "office.slides.slides_blocks"),
    **dict.fromkeys((".xlsx", ".xlsm"), "office.workbook.workbook_blocks"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "web.html.html_blocks"),
    **dict.fromkeys((".md", ".markdown"), "web.markdown.markdown_blocks"),
    ".mdx": "web.markdown.mdx_blocks",
    **dict.fromkeys((".txt", ".text", ".log"), "plain.plain_blocks"),
    ".rst": "plain.rst_blocks",
    **dict.fromkeys((".csv", ".tsv"), "plain.sheet_blocks"),
    ".json": "plain.json_blocks",
    **dict.fromkeys((".jsonl", ".ndjson"), "plain.json_lines_blocks"),
}
_TEXTLESS_ENDINGS = (
    ".webp .avif .heic .psd .m4a .flac .ogg .mkv .ttf .otf .woff .woff2 .eot .exe .dll .so .dylib .pyc .css"
)
_TEXTLESS_NAMES = ("thumbs.db", "desktop.ini")
_LISTED_PLACES = 50


class Document(NamedTuple):
    parts: list[Part]
    omissions: list[Omission]
    """Each reason once, with all its places."""


def holds_no_text(name: str) -> bool:
    """Whether its name alone shows that a file is a picture, a sound, a font or the like."""
    suffix = "." + name.lower().rpartition(".")[2]
    is_media = _media_types().get(suffix, "").startswith(("image/", "audio/", "video/"))
    return is_media or suffix in _TEXTLESS_ENDINGS.split() or name.lower() in _TEXTLESS_NAMES


@cache
def _media_types() -> dict[str, str]:
    """Python's own, which are the same on every machine."""
    return mimetypes.MimeTypes().types_map[True]


def read_document(data: bytes, suffix: str, progress: Callable[[], None] = lambda: None) -> Document:
    """It may raise `Unreadable`. A blank file has no parts."""
    blocks, omissions = read_blocks(data, suffix, None, progress)
    parts, size = [], 0
    for part in parts_of(blocks):
        parts.append(part)
        _check_size(size := size + len(part.text))
        progress()
    return Document(parts, omissions)


def read_blocks(
    data: bytes, suffix: str, charset: str | None, progress: Callable[[], None]
) -> tuple[list[Block], list[Omission]]:
    module, _, name = f"{__package__}.{READERS[suffix]}".rpartition(".")
    reader: Callable[..., Blocks] = getattr(import_module(module), name)
    blocks, size, places = list[Block](), 0, defaultdict[str, dict[str, None]](dict)
    with naming_damage():
        for each in () if not data else reader(data, charset) if charset else reader(data):
            progress()
            if isinstance(each, Omission):
                places[each.reason][each.place] = None
            elif each.text or each.level is not None:
                # JSON can spell half of a surrogate pair, which no hash or store takes.
                blocks.append(each._replace(text=each.text.encode(errors="replace").decode()))
                _check_size(size := size + len(each.text))
    return blocks, [Omission(_together(list(its)), reason) for reason, its in places.items()]


def _check_size(characters: int) -> None:
    if characters > MAX_DOCUMENT_CHARACTERS:
        raise Unreadable(f"it is too large: it has more than {MAX_DOCUMENT_CHARACTERS:,} characters")


def _together(places: list[str]) -> str:
    """Such as "pages 2, 5 to 9"."""
    unit, numbers = places[0].partition(" ")[0], [place.partition(" ")[2] for place in places]
    if len(places) > 1 and all(map(str.isdecimal, numbers)):
        runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: int(at[1]) - at[0]))
        places = [run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]
        places[0] = f"{unit}s {places[0]}"
    return ", ".join(filter(None, places[:_LISTED_PLACES])) + " and more" * (len(places) > _LISTED_PLACES)
