"""Failures that a user can act on. The message names the cause."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evidence_store.errors import FarmError

__all__ = ["FarmError", "InputError", "RunError", "file_errors", "read_file"]


class InputError(FarmError):
    """Bad usage or input."""

    exit_status = 2


class RunError(FarmError):
    """The work could not be finished."""


@contextmanager
def file_errors() -> Iterator[None]:
    """Turns the failure of a file or a disk, wherever it comes up, into a `RunError`."""
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot use {error.filename}: {error.strerror}" if error.filename else str(error)) from error
    except sqlite3.DatabaseError as error:
        raise RunError(str(error)) from error


def read_file(path: Path, most: int) -> bytes:
    """At most so many bytes of a file that the user named."""
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
