"""The matters on which each of this home's members has seen a counter sustained. It outlasts every run."""

import threading
import weakref
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from committee.events import Recall
from farm.database import naming_faults, open_database

VERSION = 1
_SCHEMA = "CREATE TABLE IF NOT EXISTS dissent (member BLOB, matter BLOB, PRIMARY KEY (member, matter)) WITHOUT ROWID"
_MATTERS_A_QUERY = 512
_REMEDY = "Without it, members forget the objections that they upheld. Restore it from a backup if you can."


class DissentLog:
    """Members go by their public keys. Any thread may use it."""

    def __init__(self, home: Path) -> None:
        self._path, self._lock = home / "dissent.sqlite", threading.Lock()
        self._database = open_database(self._path, VERSION, _SCHEMA, _REMEDY)
        weakref.finalize(self, self._database.close)

    def remember(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        """Each is a member and a matter. They are on disk when this returns."""
        with self._lock, naming_faults(self._path, _REMEDY), self._database:
            self._database.executemany("INSERT OR IGNORE INTO dissent VALUES (?, ?)", entries)

    def recall_of(self, member: bytes) -> Recall:
        return partial(self._recall, member)

    def _recall(self, member: bytes, matters: Sequence[bytes]) -> set[bytes]:
        found = set()
        with self._lock, naming_faults(self._path, _REMEDY):
            for start in range(0, len(matters), _MATTERS_A_QUERY):
                some = matters[start : start + _MATTERS_A_QUERY]
                query = f"SELECT matter FROM dissent WHERE member = ? AND matter IN ({','.join('?' * len(some))})"
                found |= {matter for (matter,) in self._database.execute(query, [member, *some])}
        return found
