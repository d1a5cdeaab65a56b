"""Signing keys. A seat's key is made at first use, and never signs for another model or operator."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from nacl.signing import SigningKey
from pydantic import BaseModel, ValidationError

from committee.roster import Seat
from evidence_store.files import write_atomically
from evidence_store.hashing import digest, hash_bytes
from farm.database import seal, unseal
from farm.engines.registry import ENGINES, Source
from farm.errors import RunError

_HEADER = b"astral-key 1\n"
# With another of these it is another member. The rest are settings, of which a change is only noted.
_IDENTITY = ("operator", "model", "revision")


class _SeatRecord(BaseModel):
    """What a home knows of one name."""

    name: str
    keys: dict[str, str] = {}
    """By the hash of each identity that has had the name: its key's file."""
    last: dict[str, object] = {}


def write_key(path: Path) -> None:
    write_atomically(path, _HEADER + seal(bytes(SigningKey.generate())), mode=0o600)


def read_key(path: Path, owner: str) -> SigningKey:
    stored = path.read_bytes()
    seed = unseal(stored[len(_HEADER) :]) if stored.startswith(_HEADER) else None
    if seed is None:
        raise RunError(f"{path}, the key of {owner}, is damaged or from a newer release")
    return SigningKey(seed)


def seat_key(home: Path, seat: Seat, note: Callable[[str], None]) -> SigningKey:
    """`seat` has any public key. A name that comes back to an earlier model gets its earlier key."""
    described = seat.model_dump(mode="json", exclude={"name", "public_key", "url"})
    # A folder's place may change, and its revision still names its files.
    described["model"] = "a folder" if Path(seat.model or "").is_absolute() else seat.model
    if ENGINES[seat.engine].source is Source.ENDPOINT:
        # The rest says how it is read, which an outage may change.
        described["revision"] = (seat.revision or "").rsplit("/", 2)[0]
    identity = digest("astral/identity", [described[key] for key in _IDENTITY]).hex()
    return _key(home, seat.name, _file_stem(seat.name), identity, described, note)


def ruler_key(home: Path) -> SigningKey:
    """That of the person who owns the home. No seat has it."""
    return _key(home, "the ruler", "ruler", "", {}, print)


def _file_stem(name: str) -> str:
    """A name may hold any character, and a file system may ignore its case."""
    return hash_bytes(name.encode()).hex()[:32]


def _key(
    home: Path, name: str, stem: str, identity: str, described: dict[str, object], note: Callable[[str], None]
) -> SigningKey:
    (folder := home / "keys").mkdir(mode=0o700, exist_ok=True)
    place = home / "seats" / f"{stem}.json"
    with FileLock(home / "locks" / "keys"):
        try:
            record = _SeatRecord.model_validate_json(place.read_bytes()) if place.exists() else _SeatRecord(name=name)
        except ValidationError as error:
            raise RunError(f"{place}, the record of the keys of {name}, is damaged") from error
        is_new, before = identity not in record.keys, record.last
        path = folder / record.keys.setdefault(identity, f"{stem}-{identity[:8]}.key" if record.keys else f"{stem}.key")
        if not path.exists() and not is_new:
            raise RunError(
                f"{path}, the key of {name}, is missing. Restore it from a backup; or to make a new one, which rosters "
                f"that name the old key will not accept, delete {place}"
            )
        if not path.exists():
            write_key(path)
        if is_new or before != described:
            write_atomically(place, record.model_copy(update={"last": described}).model_dump_json().encode())
    if before and (changed := [key for key in before | described if before.get(key) != described.get(key)]):
        is_another = not set(changed).isdisjoint(_IDENTITY)
        signs = "It is another member, and signs with another key." if is_another else "It keeps its key."
        note(f"{'Warning: ' * is_another}{name} has changed since it last sat here: {', '.join(changed)}. {signs}")
    return read_key(path, name)
