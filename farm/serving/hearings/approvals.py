"""The rosters that this home's operator lets its members sit on."""

from pathlib import Path

from committee.roster import Roster
from evidence_store.files import write_atomically


def approve(home: Path, roster: Roster) -> Path:
    write_atomically(path := _path(home, roster.hash), roster.to_json().encode())
    return path


def approved(home: Path, roster_hash: bytes) -> Roster | None:
    path = _path(home, roster_hash)
    roster = Roster.from_json(path.read_bytes()) if path.is_file() else None
    return roster if roster is not None and roster.hash == roster_hash else None


def _path(home: Path, roster_hash: bytes) -> Path:
    return home / "rosters" / f"{roster_hash.hex()}.json"
