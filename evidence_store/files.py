"""Writes that a crash leaves whole or absent, and the hash of a file of any size."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from blake3 import blake3

PARTIAL_SUFFIX = ".partial"
_READ_BYTES = 2**20


@contextmanager
def atomic_file(path: Path, *, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A file to write, which takes its name only when the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        # A failed write does not name its file, and a failed open names only the temporary one.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
    # The rename survives a power cut only once the folder is flushed too.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def write_atomically(path: Path, data: bytes, *, mode: int = 0o666) -> None:
    with atomic_file(path, mode=mode) as file:
        file.write(data)


def hash_file(path: Path) -> bytes:
    hashed = blake3()
    with path.open("rb") as file:
        while data := file.read(_READ_BYTES):
            hashed.update(data)
    return hashed.digest()
