"""What the members of one instance have signed. It lives beside their keys, not in the run."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from committee.codec import Cbor
from committee.events import LogEntry, Retire
from committee.statements import Ballot
from farm.database import open_database, seal, unseal
from farm.errors import RunError

VERSION = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (seat INTEGER NOT NULL, ballot_height INTEGER, entry BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS entries_by_seat ON entries (seat, ballot_height)
"""
_CODEC: Cbor[LogEntry] = Cbor(TypeAdapter(LogEntry))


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
        with self._database:
            self._database.executemany("INSERT INTO entries VALUES (?, ?, ?)", rows)

    def retired_height(self, seat: int) -> int:
        entries = self._select(seat, "ballot_height IS NULL")
        return max((entry.up_to for entry in entries if isinstance(entry, Retire)), default=0)

    def entries(self, seat: int) -> list[LogEntry]:
        """What a member needs to resume: all but its ballots for retired blocks."""
        return self._select(seat, f"ballot_height IS NULL OR ballot_height > {self.retired_height(seat)}")

    def _select(self, seat: int, condition: str) -> list[LogEntry]:
        query = f"SELECT entry FROM entries WHERE seat = ? AND ({condition}) ORDER BY rowid"
        entries = []
        for (sealed,) in self._database.execute(query, (seat,)):
            if (entry := unseal(sealed)) is None:
                raise RunError(f"the vote log {self._path} is damaged; start again with another --out")
            entries.append(_CODEC.loads(entry))
        return entries

    def close(self) -> None:
        self._database.close()
