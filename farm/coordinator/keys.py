"""Each assessor's signing key, made at first use."""

from pathlib import Path

from filelock import FileLock
from nacl.signing import SigningKey

from evidence_store.files import write_atomically
from evidence_store.hashing import hash_bytes
from farm.database import seal, unseal
from farm.errors import RunError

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
