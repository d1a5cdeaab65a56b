"""Versioned SQLite files of checksummed entries, for the caches and the vote logs."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from evidence_store.hashing import HASH_SIZE, hash_bytes
from farm.errors import RunError

_KEYS_A_QUERY = 500
Upgrade = Callable[[sqlite3.Connection], None]


def open_database(
    path: Path, version: int, schema: str, remedy: str = "", upgrade: Upgrade | None = None
) -> sqlite3.Connection:
    """Any thread may use the connection, but only one at a time. `upgrade` rewrites a file of an earlier version."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming_faults(path, remedy):
        database = sqlite3.connect(path, timeout=60, check_same_thread=False)
        found = _pragma(database, "user_version")
        if upgrade is not None and 0 < found < version:
            _upgrade(database, version, upgrade)
        elif not found:
            database.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT")
        elif found != version:
            raise RunError(f"{path} has format version {found}; this release reads version {version}")
    return database


def _upgrade(database: sqlite3.Connection, version: int, upgrade: Upgrade) -> None:
    with database:
        database.execute("BEGIN IMMEDIATE")
        # Another process may have been first.
        if _pragma(database, "user_version") < version:
            upgrade(database)
            database.execute(f"PRAGMA user_version = {version}")
    # What the upgrade removed must not linger in free pages.
    database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")


def _pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])


class BoundedTable:
    """Entries by key, of which some expire. When its database outgrows `most_bytes`, the oldest are dropped."""

    def __init__(self, database: sqlite3.Connection, name: str, most_bytes: int) -> None:
        self._database, self._name, self._most_bytes = database, name, most_bytes

    @staticmethod
    def schema(name: str) -> list[str]:
        return [
            f"CREATE TABLE IF NOT EXISTS {name} (key BLOB NOT NULL UNIQUE, entry BLOB NOT NULL, expires REAL)",
            f"CREATE INDEX IF NOT EXISTS {name}_expiring ON {name} (expires) WHERE expires IS NOT NULL",
        ]

    @classmethod
    def start_anew(cls, name: str) -> Upgrade:
        """The upgrade of a file whose entries are of no more use."""

        def upgrade(database: sqlite3.Connection) -> None:
            for statement in (f"DROP TABLE {name}", *cls.schema(name)):
                database.execute(statement)

        return upgrade

    def get(self, keys: Iterable[bytes]) -> Iterator[tuple[bytes, bytes | None]]:
        """A damaged entry comes as None."""
        remaining, is_fresh = iter(keys), "(expires IS NULL OR expires > ?)"
        while some := list(islice(remaining, _KEYS_A_QUERY)):
            query = f"SELECT key, entry FROM {self._name} WHERE {is_fresh} AND key IN ({','.join('?' * len(some))})"
            rows = self._database.execute(query, [time.time(), *some]).fetchall()
            yield from ((key, unseal(sealed)) for key, sealed in rows)

    def put(self, entries: Iterable[tuple[bytes, bytes, float | None]], *, replaces: bool) -> int:
        """Each is a key, an entry, and the seconds for which it holds, if any. Returns how many were stored."""
        now, name = time.time(), self._name
        rows = [(key, seal(entry), None if seconds is None else now + seconds) for key, entry, seconds in entries]
        insert = f"INSERT OR {'REPLACE' if replaces else 'IGNORE'} INTO {name} VALUES (?, ?, ?)"
        oldest_tenth = f"DELETE FROM {name} WHERE rowid <= (SELECT (9 * min(rowid) + max(rowid)) / 10 FROM {name})"
        with self._database:
            self._database.execute(f"DELETE FROM {name} WHERE expires <= ?", (now,))
            stored = self._database.executemany(insert, rows).rowcount
            while self._bytes > self._most_bytes and self._database.execute(oldest_tenth).rowcount:
                pass
        return stored

    @property
    def _bytes(self) -> int:
        pages, free, size = (_pragma(self._database, name) for name in ("page_count", "freelist_count", "page_size"))
        return (pages - free) * size


@contextmanager
def naming_faults(path: Path, remedy: str = "") -> Iterator[None]:
    """SQLite's own messages do not say which file they are about. The remedy is for a damaged one."""
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        is_passing = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_BUSY"))
        raise RunError(f"cannot use {path}: {error}. {'' if is_passing else remedy}".strip()) from error


def seal(data: bytes) -> bytes:
    """SQLite does not notice a flipped byte inside a value, so each carries its hash."""
    return hash_bytes(data) + data


def unseal(sealed: object) -> bytes | None:
    if not isinstance(sealed, bytes):
        return None
    data = sealed[HASH_SIZE:]
    return data if hash_bytes(data) == sealed[:HASH_SIZE] else None
