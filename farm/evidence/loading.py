"""Goes through a set of files on several threads, and names whatever could not be read."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from evidence_store.snapshot import Passage
from evidence_store.unread import Unread
from farm.extraction.blocks import Omission, Unreadable
from farm.extraction.passages import Part
from farm.extraction.reading import KINDS, MAX_DOCUMENT_BYTES, READERS, holds_no_text

# Each may have a process of its own, and parsing is the smaller part of indexing.
MOST_READERS = 8
_Loaded = TypeVar("_Loaded")


def load_files(
    files: Mapping[str, Path], load: Callable[[bytes, str], _Loaded], threads: int
) -> Iterator[tuple[str, _Loaded | Unread | None]]:
    """In order, each name with what `load` makes of its bytes and its ending. A picture or the like gives None."""
    pool, waiting = ThreadPoolExecutor(threads), deque[tuple[str, Future[_Loaded | Unread | None]]]()
    try:
        for name, path in files.items():
            waiting.append((name, pool.submit(_loaded, name, path, load)))
            if len(waiting) > 4 * threads:
                yield waiting[0][0], waiting.popleft()[1].result()
        yield from ((name, future.result()) for name, future in waiting)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _loaded(name: str, path: Path, load: Callable[[bytes, str], _Loaded]) -> _Loaded | Unread | None:
    try:
        if path.is_dir():
            raise Unreadable("it is a link to a folder, which is followed only if you name it")
        if (suffix := path.suffix.lower()) not in READERS:
            if holds_no_text(path.name) or (path.is_file() and not path.stat().st_size):
                return None
            raise Unreadable(f"it is no {KINDS} file")
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise Unreadable(f"it is too large: it has more than {MAX_DOCUMENT_BYTES:,} bytes")
        if not path.is_file():
            raise Unreadable("it is no ordinary file")
        data = path.read_bytes()
    except (Unreadable, OSError) as error:
        return Unread(name, f"it cannot be opened ({error.strerror})" if isinstance(error, OSError) else str(error))
    try:
        return load(data, suffix)
    except Unreadable as error:
        return Unread(name, str(error))


def passages_of(name: str, parts: Iterable[Part]) -> list[Passage]:
    return [Passage(text, title, _source(name, place)) for text, title, place in parts]


def unread_of(name: str, omissions: Iterable[Omission]) -> list[Unread]:
    return [Unread(_source(name, place), reason) for place, reason in omissions]


def _source(name: str, place: str) -> str:
    return f"{name}, {place}" if place else name
