"""Each assessor's signing key, made at first use, and the roster of their public halves."""

from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock
from nacl.signing import SigningKey

from committee.roster import Roster, Seat
from evidence_store.files import write_atomically
from evidence_store.hashing import hash_bytes
from farm.database import seal, unseal
from farm.errors import InputError, RunError
from farm.judging.assessors import Assessors

_HEADER = b"astral-key 1\n"


def signing_key(home: Path, name: str) -> SigningKey:
    folder = home / "keys"
    folder.mkdir(mode=0o700, exist_ok=True)
    # A name may hold any character, and a file system may ignore its case.
    path = folder / f"{hash_bytes(name.encode()).hex()[:32]}.key"
    with FileLock(home / "locks" / "keys"):
        if not path.exists():
            write_atomically(path, _HEADER + seal(bytes(SigningKey.generate())), mode=0o600)
    stored = path.read_bytes()
    seed = unseal(stored[len(_HEADER) :]) if stored.startswith(_HEADER) else None
    if seed is None:
        raise RunError(f"{path}, the key of {name}, is damaged or from a newer release")
    return SigningKey(seed)


def local_keys(home: Path, panel: Assessors) -> dict[int, SigningKey]:
    """By seat. A served member's key stays with its operator."""
    seats = enumerate(panel.committee.assessors)
    return {seat: signing_key(home, assessor.name) for seat, assessor in seats if seat not in panel.served}


def make_roster(panel: Assessors, keys: Mapping[int, SigningKey], policy_hash: bytes) -> Roster:
    seats = []
    for seat, assessor in enumerate(panel.committee.assessors):
        spec = panel.specs.get(seat)
        seats.append(
            Seat(
                name=assessor.name,
                public_key=bytes(keys[seat].verify_key) if seat in keys else bytes.fromhex(assessor.public_key or ""),
                operator=assessor.operator,
                family=assessor.family,
                engine=assessor.engine if spec is None else spec.engine,
                model=assessor.model,
                revision=assessor.revision if spec is None else spec.revision,
                precision=None if spec is None else spec.precision,
                context=None if spec is None else spec.context,
                calibration=panel.calibrations[seat].hash if seat in panel.calibrations else None,
                url=None if seat in keys else assessor.url,
            )
        )
    if len({seat.public_key for seat in seats}) < len(seats):
        raise InputError("a served member has the key of a local one")
    return Roster(members=tuple(seats), policies=(policy_hash,))
