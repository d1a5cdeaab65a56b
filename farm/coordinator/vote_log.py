"""What the members of one instance have signed. It lives beside their keys, not in the run."""

from collections.abc import Sequence
from pathlib import Path

from committee.codec import Tagged
from committee.events import LogEntry, Retire
from committee.inclusion import PROMISE_HEIGHT
from committee.statements import Ballot
from farm.database import open_database, seal, unseal
from farm.errors import RunError

VERSION = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (seat INTEGER NOT NULL, ballot_height INTEGER, entry BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS entries_by_seat ON entries (seat, ballot_height)
"""
_CODEC: Tagged[LogEntry] = Tagged(LogEntry)


def vote_log_path(home: Path, instance: bytes) -> Path:
    return home / "votes" / f"{instance.hex()}.sqlite"


class VoteLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._database = open_database(path, VERSION, _SCHEMA)

    def append(self, entries: Sequence[tuple[int, LogEntry]]) -> None:
        """One transaction, on disk when this returns."""
        rows = [
            (seat, entry.height if isinstance(entry, Ballot) else None, seal(_CODEC.dumps(entry)))
            for seat, entry in entries
        ]
        retired = [(seat, PROMISE_HEIGHT, entry.up_to) for seat, entry in entries if isinstance(entry, Retire)]
        with self._database:
            self._database.executemany("INSERT INTO entries VALUES (?, ?, ?)", rows)
            # A member signs nothing more for a retired block, so it can forget what it did sign.
            spent = "DELETE FROM entries WHERE seat = ? AND ballot_height > ? AND ballot_height <= ?"
            self._database.executemany(spent, retired)

    def entries(self, seat: int) -> list[LogEntry]:
        entries = []
        for (sealed,) in self._database.execute("SELECT entry FROM entries WHERE seat = ? ORDER BY rowid", (seat,)):
            if (entry := unseal(sealed)) is None:
                raise RunError(f"the vote log {self._path} is damaged; start again with another --out")
            entries.append(_CODEC.loads(entry))
        return entries

    def close(self) -> None:
        self._database.close()
