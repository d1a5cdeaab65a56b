"""Writes that a crash leaves whole or absent, and the hash of a file of any size."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import file_digest
from pathlib import Path
from typing import BinaryIO

from blake3 import blake3

PARTIAL_SUFFIX = ".partial"
_FLUSHES = ContextVar("flushes", default=True)


@contextmanager
def atomic_file(path: Path, *, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A file to write, which takes its name only when the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            if _FLUSHES.get():
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        # A failed write does not name its file, and a failed open names only the temporary one.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
    # The rename survives a power cut only once the folder is flushed too.
    if _FLUSHES.get():
        flush(path.parent)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def without_flushing() -> Iterator[None]:
    """For this thread's writes, where nothing will be resumed after a power cut. The caller can `flush` them later."""
    before = _FLUSHES.set(False)
    try:
        yield
    finally:
        _FLUSHES.reset(before)


def write_atomically(path: Path, data: bytes, *, mode: int = 0o666) -> None:
    with atomic_file(path, mode=mode) as file:
        file.write(data)


def hash_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return file_digest(file, blake3).digest()  # type: ignore[type-var]


def is_litter(path: Path) -> bool:
    """What a crash or a file manager leaves in a folder."""
    return path.suffix == PARTIAL_SUFFIX or path.name.startswith("._") or path.name in (".DS_Store", "Thumbs.db")


def listed(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if not is_litter(path))
