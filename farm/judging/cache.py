"""Judgments on disk, so that no prompt is inferred twice."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import cbor2

from evidence_store.hashing import encode
from farm.database import naming_faults, open_database, seal, unseal
from farm.engines.base import Judgment
from farm.engines.jobs import TimedJudgment

VERSION = 1
_SCHEMA = "CREATE TABLE IF NOT EXISTS judgments (key BLOB PRIMARY KEY, entry BLOB NOT NULL) WITHOUT ROWID"
_SELECT = "SELECT entry FROM judgments WHERE key = ?"
_REMEDY = "It is only a cache: delete it, and the models are asked again."


class JudgmentCache:
    def __init__(self, home: Path) -> None:
        self._path = home / "judgments.sqlite"
        self._database = open_database(self._path, VERSION, _SCHEMA, _REMEDY)

    def get(self, keys: Iterable[bytes]) -> dict[bytes, TimedJudgment]:
        """A damaged entry is a miss."""
        found = {}
        with naming_faults(self._path, _REMEDY):
            rows = {key: self._database.execute(_SELECT, (key,)).fetchone() for key in keys}
        for key, row in rows.items():
            if row is not None and (entry := unseal(row[0])) is not None:
                stored_key, logprobs, reply_ids, seconds = cbor2.loads(entry)
                if stored_key == key:
                    found[key] = TimedJudgment(Judgment(tuple(logprobs), tuple(reply_ids)), seconds)
        return found

    def put(self, answers: Mapping[bytes, TimedJudgment]) -> None:
        rows = [
            (key, seal(encode((key, judgment.logprobs, judgment.reply_ids, seconds))))
            for key, (judgment, seconds) in answers.items()
        ]
        with naming_faults(self._path, _REMEDY), self._database:
            self._database.executemany("INSERT OR REPLACE INTO judgments VALUES (?, ?)", rows)

    def close(self) -> None:
        self._database.close()
