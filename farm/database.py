"""Versioned SQLite files of checksummed entries, for the judgment cache and the vote logs."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evidence_store.hashing import HASH_SIZE, hash_bytes
from farm.errors import RunError


def open_database(path: Path, version: int, schema: str, remedy: str = "") -> sqlite3.Connection:
    """Any thread may use the connection, but only one at a time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming_faults(path, remedy):
        database = sqlite3.connect(path, timeout=60, check_same_thread=False)
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found not in (0, version):
            raise RunError(f"{path} has format version {found}; this release reads version {version}")
        if not found:
            database.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT")
    return database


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
