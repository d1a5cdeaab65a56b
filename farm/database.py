"""Versioned SQLite files of checksummed entries, for the judgment cache and the vote logs."""

import sqlite3
from pathlib import Path

from evidence_store.hashing import HASH_SIZE, hash_bytes
from farm.errors import RunError


def open_database(path: Path, version: int, schema: str) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        database = sqlite3.connect(path, timeout=60)
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found not in (0, version):
            raise RunError(f"{path} has format version {found}; this release reads version {version}")
        if not found:
            database.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT")
    except sqlite3.DatabaseError as error:
        raise RunError(f"cannot open {path}: {error}") from error
    return database


def seal(data: bytes) -> bytes:
    """SQLite does not notice a flipped byte inside a value, so each carries its hash."""
    return hash_bytes(data) + data


def unseal(sealed: bytes) -> bytes | None:
    data = sealed[HASH_SIZE:]
    return data if hash_bytes(data) == sealed[:HASH_SIZE] else None
