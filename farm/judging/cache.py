"""Judgments on disk, so that no prompt is inferred twice."""

from collections.abc import Collection, Mapping
from itertools import islice
from pathlib import Path

import cbor2

from farm.database import naming_faults, open_database, seal, unseal
from farm.engines.base import Judgment
from farm.engines.jobs import TimedJudgment

VERSION = 1
_SCHEMA = "CREATE TABLE IF NOT EXISTS judgments (key BLOB PRIMARY KEY, entry BLOB NOT NULL) WITHOUT ROWID"
_KEYS_A_QUERY = 500
_REMEDY = "It is only a cache: delete it, and the models are asked again."


class JudgmentCache:
    def __init__(self, home: Path) -> None:
        self._path = home / "judgments.sqlite"
        self._database = open_database(self._path, VERSION, _SCHEMA, _REMEDY)
        with naming_faults(self._path, _REMEDY):
            self._database.execute("PRAGMA cache_size = -32768")

    def get(self, keys: Collection[bytes]) -> dict[bytes, TimedJudgment]:
        """A damaged entry is a miss."""
        found, remaining = {}, iter(keys)
        while some := list(islice(remaining, _KEYS_A_QUERY)):
            query = f"SELECT key, entry FROM judgments WHERE key IN ({','.join('?' * len(some))})"
            with naming_faults(self._path, _REMEDY):
                rows = self._database.execute(query, some).fetchall()
            for key, sealed in rows:
                if (entry := unseal(sealed)) is not None:
                    stored_key, (logprobs, reply_ids, text, tokens, edges), seconds = cbor2.loads(entry)
                    if stored_key == key:
                        found[key] = TimedJudgment(
                            Judgment(tuple(logprobs), tuple(reply_ids), text, tokens, tuple(edges)), seconds
                        )
        return found

    def put(self, answers: Mapping[bytes, TimedJudgment]) -> None:
        rows = [(key, seal(cbor2.dumps((key, tuple(it.judgment), it.seconds)))) for key, it in sorted(answers.items())]
        with naming_faults(self._path, _REMEDY), self._database:
            self._database.executemany("INSERT OR REPLACE INTO judgments VALUES (?, ?)", rows)

    def close(self) -> None:
        self._database.close()
