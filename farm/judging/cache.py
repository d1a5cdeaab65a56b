"""Judgments on disk, so that no prompt is inferred twice."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import cbor2

from evidence_store.hashing import encode
from farm.database import open_database, seal, unseal
from farm.engines.base import Judgment
from farm.judging.jobs import Answer

VERSION = 1
_SCHEMA = "CREATE TABLE IF NOT EXISTS judgments (key BLOB PRIMARY KEY, entry BLOB NOT NULL) WITHOUT ROWID"


class JudgmentCache:
    def __init__(self, home: Path) -> None:
        self._database = open_database(home / "judgments.sqlite", VERSION, _SCHEMA)

    def get(self, keys: Iterable[bytes]) -> dict[bytes, Answer]:
        """A damaged entry is a miss."""
        found = {}
        for key in keys:
            row = self._database.execute("SELECT entry FROM judgments WHERE key = ?", (key,)).fetchone()
            if row is not None and (entry := unseal(row[0])) is not None:
                stored_key, logprobs, reply_ids, seconds = cbor2.loads(entry)
                if stored_key == key:
                    found[key] = Answer(Judgment(tuple(logprobs), tuple(reply_ids)), seconds)
        return found

    def put(self, answers: Mapping[bytes, Answer]) -> None:
        rows = [
            (key, seal(encode((key, judgment.logprobs, judgment.reply_ids, seconds))))
            for key, (judgment, seconds) in answers.items()
        ]
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO judgments VALUES (?, ?)", rows)

    def close(self) -> None:
        self._database.close()
