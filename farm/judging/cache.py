"""Judgments that were made before, so that none is made twice: a local member's for each row, others by prompt."""

import sqlite3
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import cbor2

from farm.database import BoundedTable, naming_faults, open_database
from farm.engines.base import Judgment
from farm.engines.jobs import TimedJudgment

VERSION = 2
MOST_BYTES, MOST_BYTES_IN_MEMORY = 4 * 2**30, 64 * 2**20
HOSTED_SECONDS = 7 * 24 * 3600
"""For how long an endpoint's answer is used again. A hosted model can change under its name."""
_TABLE = "judgments"
_SCHEMA = "; ".join(BoundedTable.schema(_TABLE))
_REMEDY = "It is only a cache: delete it, and the models are asked again."


class JudgmentCache:
    """A reply can repeat a user's text, so a judgment that must leave no trace is kept in memory alone."""

    def __init__(self, home: Path) -> None:
        self._path = home / "judgments.sqlite"
        # Version 1 kept failed replies and clients' text, and does not say which entries those are.
        self._file = open_database(self._path, VERSION, _SCHEMA, _REMEDY, BoundedTable.start_anew(_TABLE))
        self._memory = _in_memory()
        with naming_faults(self._path, _REMEDY):
            # Waiting for the disk would hold up the loop at every chunk. Only a power cut can then damage the file.
            self._file.executescript("PRAGMA cache_size = -32768; PRAGMA synchronous = OFF")
        self._lasting = BoundedTable(self._file, _TABLE, MOST_BYTES)
        self._passing = BoundedTable(self._memory, _TABLE, MOST_BYTES_IN_MEMORY)
        self._tables = [self._lasting]

    def get(self, keys: Collection[bytes]) -> dict[bytes, TimedJudgment | bytes]:
        """A damaged entry is a miss."""
        found = {}
        with naming_faults(self._path, _REMEDY):
            for key, entry in (row for table in self._tables for row in table.get(keys)):
                if entry is not None:
                    stored_key, *stored = cbor2.loads(entry)
                    if stored_key == key:
                        found[key] = _answer_of(*stored)
        return found

    def put(
        self, answers: Mapping[bytes, TimedJudgment | bytes], *, is_hosted: bool = False, on_disk: bool = True
    ) -> None:
        if not on_disk:
            self._tables = [self._lasting, self._passing]
        table, seconds = self._lasting if on_disk else self._passing, HOSTED_SECONDS if is_hosted else None
        entries = [(key, cbor2.dumps((key, *_stored(answer))), seconds) for key, answer in answers.items()]
        with naming_faults(self._path, _REMEDY):
            table.put(sorted(entries), replaces=True)

    def close(self) -> None:
        self._file.close()
        self._memory.close()


def _stored(answer: TimedJudgment | bytes) -> tuple[object, ...]:
    return (answer,) if isinstance(answer, bytes) else (tuple(answer.judgment), answer.seconds)


def _answer_of(values: bytes | list[Any], seconds: float = 0) -> TimedJudgment | bytes:
    if isinstance(values, bytes):
        return values
    return TimedJudgment(Judgment._make(tuple(it) if isinstance(it, list) else it for it in values), seconds)


def _in_memory() -> sqlite3.Connection:
    (database := sqlite3.connect(":memory:", check_same_thread=False)).executescript(_SCHEMA)
    return database
