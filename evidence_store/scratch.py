"""Collections that grow with the input, and so move to temporary files once they outgrow a little memory.

The files have no name, and go when their collection or its process does. Only this process reads what it pickled.
"""

import pickle
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import Any, Generic, TypeVar

from evidence_store.errors import FarmError

T = TypeVar("T")
Key = str | bytes
_SPOOL_MEMORY_BYTES = 2**20
# Each of a committee's 128 recordings may have a map of its own.
_MAP_MEMORY_KIB = 512


class ScratchError(FarmError):
    def __init__(self, cause: object) -> None:
        super().__init__(f"cannot use a temporary file: {cause}. Make room, or set TMPDIR to a larger disk.")


class Spool(Generic[T]):
    """A list that is appended to, and then read in order any number of times."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_SPOOL_MEMORY_BYTES)  # noqa: SIM115
        self._count = self._end = 0
        weakref.finalize(self, _close_quietly, self._file)

    def __len__(self) -> int:
        return self._count

    def append(self, item: T) -> None:
        try:
            if self._file.tell() != self._end:
                self._file.seek(self._end)
            self._end += self._file.write(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
        except OSError as error:
            raise ScratchError(error.strerror) from error
        self._count += 1

    def __iter__(self) -> Iterator[T]:
        position = 0
        for _ in range(self._count):
            try:
                # Another reader may have moved it.
                self._file.seek(position)
                item, position = pickle.load(self._file), self._file.tell()
            except OSError as error:
                raise ScratchError(error.strerror) from error
            yield item


def _close_quietly(file: Any) -> None:
    """Closing writes what is buffered, which a full disk refuses again and nobody will read."""
    with suppress(OSError):
        file.close()


class DiskMap(Generic[T]):
    """A dictionary in a temporary SQLite database. It may be used from several threads."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._lock = threading.Lock()
        weakref.finalize(self, self._database.close)
        # The transaction is never committed, so pages are written only when the cache overflows.
        self._database.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_MAP_MEMORY_KIB}; BEGIN; "
            "CREATE TABLE entries (key PRIMARY KEY, value) WITHOUT ROWID"
        )

    def get(self, key: Key) -> T | None:
        rows = self._execute("SELECT value FROM entries WHERE key = ?", key)
        return pickle.loads(rows[0][0]) if rows else None

    def add(self, key: Key, value: T) -> bool:
        """Keeps any value that the key has already. Returns whether it was new."""
        try:
            with self._lock:
                insert = "INSERT OR IGNORE INTO entries VALUES (?, ?)"
                return self._database.execute(insert, (key, pickle.dumps(value))).rowcount > 0
        except sqlite3.OperationalError as error:
            raise ScratchError(error) from error

    def update(self, entries: Iterable[tuple[Key, T]]) -> None:
        rows = [(key, pickle.dumps(value)) for key, value in entries]
        try:
            with self._lock:
                self._database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)
        except sqlite3.OperationalError as error:
            raise ScratchError(error) from error

    def sorted_items(self) -> Iterator[tuple[bytes, T]]:
        """For a map whose keys are bytes."""
        after = b""
        while rows := self._execute("SELECT * FROM entries WHERE key > ? ORDER BY key LIMIT 256", after):
            yield from ((key, pickle.loads(value)) for key, value in rows)
            after = rows[-1][0]

    def _execute(self, query: str, key: Key) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(query, (key,)).fetchall()
        except sqlite3.OperationalError as error:
            raise ScratchError(error) from error
