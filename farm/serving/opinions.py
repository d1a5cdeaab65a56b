"""A seat's first opinion on a question stands for good, so that asking again is no second draw."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import TypeAdapter

from committee.codec import Cbor
from committee.roster import Roster
from evidence_store.hashing import digest
from farm.database import open_database, seal, unseal
from farm.judging.assessment import Assessment
from farm.judging.base import SeatQuestion

VERSION = 1
_SCHEMA = "CREATE TABLE IF NOT EXISTS opinions (key BLOB PRIMARY KEY, entry BLOB NOT NULL) WITHOUT ROWID"
_FIRST_SEATS = "CREATE TABLE IF NOT EXISTS first_seats (member BLOB PRIMARY KEY, seat BLOB NOT NULL) WITHOUT ROWID"
_CODEC = Cbor(TypeAdapter(tuple[bytes, Assessment]))


class Opinions:
    """An opinion is never signed for a seat with another model, adapter or calibration than the one that gave it."""

    def __init__(self, home: Path, roster: Roster) -> None:
        self._database, self._keys = open_database(home / "opinions.sqlite", VERSION, _SCHEMA), list[bytes]()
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
        case, wording = asked.question.case, asked.question.wording
        about = case.decision.claim, case.decision.afs_root, case.decision.policy_hash, asked.question.passage
        context = [case.response.hash, case.position] if case.response else [wording] if wording else []
        return digest("astral/opinion", (self._keys[asked.seat], *about, *context, *self._changes[asked.seat]))

    def recall(self, keys: Iterable[bytes]) -> dict[bytes, Assessment]:
        found = {}
        for key in keys:
            for (sealed,) in self._database.execute("SELECT entry FROM opinions WHERE key = ?", (key,)).fetchall():
                stored = None if (entry := unseal(sealed)) is None else _CODEC.loads(entry)
                is_sound = stored is not None and stored[0] == key
                found[key] = (
                    stored[1] if stored and is_sound else Assessment.silent("its record of this vote is damaged")
                )
        return found

    def keep(self, fresh: Mapping[bytes, Assessment]) -> dict[bytes, Assessment]:
        """The assessments that stand, since another server on this home may have been first."""
        rows = [(key, seal(_CODEC.dumps((key, each)))) for key, each in fresh.items() if each.opinion]
        with self._database:
            kept = self._database.executemany("INSERT OR IGNORE INTO opinions VALUES (?, ?)", rows).rowcount
        return {**fresh, **(self.recall(fresh) if kept < len(rows) else {})}

    def close(self) -> None:
        self._database.close()
