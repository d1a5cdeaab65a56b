"""A seat's first opinion on a question stands, so that asking again is no second draw. No text is kept with it."""

import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from committee.codec import Cbor
from committee.events import Opinion
from committee.roster import Roster
from evidence_store.hashing import digest
from farm.database import BoundedTable, open_database, seal, unseal
from farm.engines.registry import ENGINES, Source
from farm.judging.assessment import Assessment
from farm.judging.base import SeatQuestion
from farm.judging.cache import HOSTED_SECONDS

VERSION = 2
MOST_BYTES = 2**30
_TABLE = "opinions"
_SCHEMA = "; ".join(BoundedTable.schema(_TABLE))
_FIRST_SEATS = "CREATE TABLE IF NOT EXISTS first_seats (member BLOB PRIMARY KEY, seat BLOB NOT NULL) WITHOUT ROWID"


@dataclass(frozen=True)
class _Kept:
    """The part of an assessment that holds none of a model's words."""

    opinion: Opinion | None
    probability: float | None = None


_CODEC = Cbor(TypeAdapter(tuple[bytes, _Kept]))


class Opinions:
    """An opinion is never signed for a seat with another model, adapter or calibration than the one that gave it."""

    def __init__(self, home: Path, roster: Roster) -> None:
        self._database = open_database(home / "opinions.sqlite", VERSION, _SCHEMA, upgrade=_drop_replies)
        self._table, self._keys = BoundedTable(self._database, _TABLE, MOST_BYTES), list[bytes]()
        sources = (ENGINES[member.engine].source for member in roster.members)
        self._lifetimes = [HOSTED_SECONDS if source is Source.ENDPOINT else None for source in sources]
        self._changes: list[tuple[bytes, ...]] = []
        # One flush for a write, where the default journal takes three.
        self._database.execute("PRAGMA journal_mode = WAL")
        with self._database:
            self._database.execute(_FIRST_SEATS)
            for member in roster.members:
                key, seat = member.public_key, digest("astral/seat", member.model_dump(exclude={"family", "url"}))
                # Version 1 did not say whose opinions it kept, so they belong to the first seat that is seen.
                self._database.execute("INSERT OR IGNORE INTO first_seats VALUES (?, ?)", (key, seat))
                (first,) = self._database.execute("SELECT seat FROM first_seats WHERE member = ?", (key,)).fetchone()
                self._keys.append(key)
                self._changes.append(() if seat == first else (seat,))

    def key(self, asked: SeatQuestion) -> bytes:
        case = asked.question.case
        about = case.decision.claim, case.decision.afs_root, case.decision.policy_hash, asked.question.passage
        context = [case.response.hash, case.position] if case.response else []
        return digest("astral/opinion", (self._keys[asked.seat], *about, *context, *self._changes[asked.seat]))

    def recall(self, keys: Iterable[bytes]) -> dict[bytes, Assessment]:
        found = {}
        for key, entry in self._table.get(keys):
            stored_key, kept = (None, None) if entry is None else _CODEC.loads(entry)
            found[key] = (
                Assessment(kept.opinion, kept.probability)
                if kept and stored_key == key
                else Assessment.silent("its record of this vote is damaged")
            )
        return found

    def keep(self, asked: Mapping[bytes, SeatQuestion], answers: Iterable[Assessment]) -> dict[bytes, Assessment]:
        """The assessments that stand, since another server on this home may have been first."""
        fresh = dict(zip(asked, answers, strict=True))
        rows = [
            (key, _CODEC.dumps((key, _Kept(each.opinion, each.probability))), self._lifetimes[asked[key].seat])
            for key, each in fresh.items()
            if each.opinion
        ]
        return fresh | (self.recall(fresh) if self._table.put(rows, replaces=False) < len(rows) else {})

    def close(self) -> None:
        self._database.close()


def _drop_replies(database: sqlite3.Connection) -> None:
    """Version 1 kept whole assessments, with replies that may repeat a client's text."""

    def without_reply(sealed: bytes) -> bytes:
        return b"" if (entry := unseal(sealed)) is None else seal(_CODEC.dumps(_CODEC.loads(entry)))

    database.create_function("without_reply", 1, without_reply)
    copy = f"INSERT INTO {_TABLE} SELECT key, without_reply(entry), NULL FROM earlier"
    for statement in (f"ALTER TABLE {_TABLE} RENAME TO earlier", *BoundedTable.schema(_TABLE), copy):
        database.execute(statement)
    database.execute("DROP TABLE earlier")
