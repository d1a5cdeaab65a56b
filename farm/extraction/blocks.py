"""What every reader gives: a document as a run of blocks, with a note of each part that it could not read."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Unreadable(Exception):
    """Why a file gives no text, as a clause such as "it is encrypted"."""


@contextmanager
def naming_damage() -> Iterator[None]:
    try:
        yield
    except (Unreadable, MemoryError):
        raise
    except RecursionError as error:
        raise Unreadable("it is nested too deeply") from error
    # The libraries' errors on a damaged file share no base class.
    except Exception as error:
        raise Unreadable(f"it is broken ({' '.join(str(error).split())[:120] or type(error).__name__})") from error


class Block(NamedTuple):
    """A paragraph, a heading or a table's row, on one line."""

    text: str
    level: int | None = None
    """For a heading. It stands over what follows, until one of the same or a lower level."""
    place: str = ""
    """Such as "page 3"."""
    row: int | None = None
    """Its number in a sheet, or its line in a file of records."""
    header: str = ""
    """A line that goes before it if it begins a passage."""


class Omission(NamedTuple):
    place: str
    reason: str


Blocks = Iterator[Block | Omission]
NOT_TEXT = "not UTF-8 text, or UTF-16 with a byte order mark"


def encoding_of(opening: bytes) -> str:
    return "utf-16" if opening.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def decoded(data: bytes, charset: str | None = None) -> str:
    """`charset` is what a server or the file itself says. A byte order mark overrules it."""
    is_marked = data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode(charset if charset and not is_marked else encoding_of(data))
    except (UnicodeError, LookupError) as error:
        raise Unreadable(f"it is {f'not {charset} text' if charset else NOT_TEXT}; save it as UTF-8") from error
    if "\0" in text:
        raise Unreadable(f"it is {NOT_TEXT}; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
