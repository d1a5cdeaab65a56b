"""The sets that this process pinned last, so that a program's next call need not pin them again."""

import sqlite3
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from farm.documents.collection import Collection, pin_documents
from farm.documents.embedding import Embedder
from farm.documents.index import DocumentIndex, scratch_index
from farm.documents.listing import list_files
from farm.progress import Reporter

_SETS_AT_HAND = 4
_RECENT: dict[object, tuple[object, Collection]] = {}
_PINNING = threading.Lock()


def recent_documents(
    paths: Sequence[Path], home: Path, embedder: Embedder, reporter: Reporter, *, keeps: bool
) -> Collection:
    """It is pinned anew if any file came, went or changed. Unless it `keeps`, the home gets no text."""
    files = list_files(paths)
    key, state = (tuple(path.absolute() for path in paths), home, embedder.name, keeps), _state(files)
    with _PINNING:
        if (known := _RECENT.pop(key, None)) is None or known[0] != state:
            with closing(DocumentIndex(home, None if keeps else _scratch())) as index:
                known = state, pin_documents(files, index, embedder, reporter)
        _RECENT[key] = known
        if len(_RECENT) > _SETS_AT_HAND:
            del _RECENT[next(iter(_RECENT))]
    return known[1]


@cache
def _scratch() -> sqlite3.Connection:
    return scratch_index()


def _state(files: Mapping[str, Path]) -> dict[str, object]:
    """No program can set a file's time of change back, as it can that of modification."""
    state = dict[str, object].fromkeys(files)
    for name, path in files.items():
        with suppress(OSError):
            status = path.stat()
            state[name] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return state
