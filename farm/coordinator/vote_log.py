"""What the members of one instance have signed. It lives beside their keys, not in the run."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from committee.codec import Tagged
from committee.events import LogEntry, Retire
from committee.inclusion import PROMISE_HEIGHT
from committee.statements import Ballot
from farm.database import naming_faults, open_database, seal, unseal
from farm.errors import RunError

VERSION = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (seat INTEGER NOT NULL, ballot_height INTEGER, entry BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS entries_by_seat ON entries (seat, ballot_height)
"""
_SPENT = "DELETE FROM entries WHERE seat = ? AND ballot_height > ? AND ballot_height <= ?"
_CODEC: Tagged[LogEntry] = Tagged(LogEntry)
_REMEDY = "Members do not sign on without their log; start again with another --out."


def vote_log_path(home: Path, instance: bytes) -> Path:
    return home / "votes" / f"{instance.hex()}.sqlite"


class VoteLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._database = open_database(path, VERSION, _SCHEMA, _REMEDY)

    def append(self, entries: Sequence[tuple[int, LogEntry]]) -> None:
        """One transaction, on disk when this returns."""
        rows = [(seat, _height(entry), seal(bytes([seat]) + _CODEC.dumps(entry))) for seat, entry in entries]
        retired = [(seat, PROMISE_HEIGHT, entry.up_to) for seat, entry in entries if isinstance(entry, Retire)]
        with naming_faults(self._path, _REMEDY), self._database:
            self._database.executemany("INSERT INTO entries VALUES (?, ?, ?)", rows)
            # A member signs nothing more for a retired block, so it can forget what it did sign.
            self._database.executemany(_SPENT, retired)

    def entries(self) -> dict[int, list[LogEntry]]:
        """By seat. An entry that went missing could make its member equivocate, so the whole file is checked."""
        with naming_faults(self._path, _REMEDY):
            is_sound = self._database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            rows = self._database.execute("SELECT seat, ballot_height, entry FROM entries ORDER BY rowid").fetchall()
        found: dict[int, list[LogEntry]] = {}
        # Every seat logs the same proposals and QCs, and they can share one copy.
        loads = cache(_CODEC.loads)
        for seat, height, sealed in rows:
            if (data := unseal(sealed)) and data[0] == seat and _height(entry := loads(data[1:])) == height:
                found.setdefault(seat, []).append(entry)
        if not is_sound or sum(map(len, found.values())) < len(rows):
            raise RunError(f"{self._path} is damaged. {_REMEDY}")
        return found

    def close(self) -> None:
        self._database.close()


def _height(entry: LogEntry) -> int | None:
    return entry.height if isinstance(entry, Ballot) else None
