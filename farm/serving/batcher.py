"""The one place where the server's models are asked. What waits while they work goes in together."""

import sqlite3
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from queue import SimpleQueue

from pydantic import TypeAdapter

from committee.codec import Cbor
from evidence_store.hashing import digest
from farm.coordinator.verifier import Judge, Verifier
from farm.database import open_database, seal, unseal
from farm.errors import RunError
from farm.judging.assessment import ENGINE_FAILED, Assessment
from farm.judging.base import SeatQuestion
from farm.serving.metrics import Metrics

VERSION = 1
_SCHEMA = "CREATE TABLE IF NOT EXISTS opinions (key BLOB PRIMARY KEY, entry BLOB NOT NULL) WITHOUT ROWID"
_CODEC = Cbor(TypeAdapter(tuple[bytes, Assessment]))
_MOST_QUESTIONS = 4096


class Batcher(Judge):
    def __init__(self, verifier: Verifier, metrics: Metrics) -> None:
        self._assessors, self._roster, self._metrics = verifier.assessors, verifier.roster, metrics
        self._note = verifier.reporter.note
        self._path = verifier.home / "opinions.sqlite"
        self._waiting: SimpleQueue[tuple[Sequence[SeatQuestion], Future[list[Assessment]]] | None] = SimpleQueue()

    def ask(self, asked: Sequence[SeatQuestion]) -> "Future[list[Assessment]]":
        future: Future[list[Assessment]] = Future()
        self._waiting.put((asked, future))
        return future

    def assess(self, asked: Sequence[SeatQuestion]) -> list[Assessment]:
        return self.ask(asked).result()

    def stop(self) -> None:
        self._waiting.put(None)

    def work(self) -> None:
        """Runs until `stop`."""
        with closing(open_database(self._path, VERSION, _SCHEMA)) as database:
            while (requests := self._next_batch()) is not None:
                asked = [each for questions, _ in requests for each in questions]
                try:
                    assessments = iter(self._answer(asked, database))
                # One batch's fault must not end the service for every client.
                except Exception as error:
                    for _, future in requests:
                        future.set_exception(RunError(f"{type(error).__name__}: {error}"))
                    continue
                self._metrics.batch_questions.observe(len(asked))
                for questions, future in requests:
                    future.set_result([next(assessments) for _ in questions])

    def _next_batch(self) -> list[tuple[Sequence[SeatQuestion], "Future[list[Assessment]]"]] | None:
        requests, questions = [], 0
        while not questions or (questions < _MOST_QUESTIONS and not self._waiting.empty()):
            if (request := self._waiting.get()) is None:
                return None
            if request[1].set_running_or_notify_cancel():
                requests.append(request)
                questions += len(request[0])
        return requests

    def _answer(self, asked: Sequence[SeatQuestion], database: sqlite3.Connection) -> list[Assessment]:
        """A key's first opinion stands for good, so asking again is no second draw."""
        keys = [self._key(each) for each in asked]
        known = {key: assessment for key in keys if (assessment := self._recall(key, database))}
        fresh = {key: each for key, each in reversed(list(zip(keys, asked, strict=True))) if key not in known}
        found = dict(zip(fresh, self._judge(list(fresh.values())), strict=True))
        rows = [(key, seal(_CODEC.dumps((key, assessment)))) for key, assessment in found.items() if assessment.opinion]
        with database:
            database.executemany("INSERT OR IGNORE INTO opinions VALUES (?, ?)", rows)
        # Read back, since another server on this home may have been first.
        return [known.get(key) or self._recall(key, database) or found[key] for key in keys]

    def _judge(self, asked: Sequence[SeatQuestion]) -> list[Assessment]:
        """One member's broken engine silences that member alone, and only for this batch."""
        self._assessors.runner.forget_failures()
        with suppress(RunError):
            return self._assessors.assess(asked)
        by_seat = {}
        for seat in {each.seat for each in asked}:
            its = [each for each in asked if each.seat == seat]
            try:
                by_seat[seat] = iter(self._assessors.assess(its))
            except RunError as error:
                self._note(f"{self._roster.members[seat].name} is silent for now: {error}")
                by_seat[seat] = iter([Assessment.silent(ENGINE_FAILED)] * len(its))
        return [next(by_seat[each.seat]) for each in asked]

    def _key(self, asked: SeatQuestion) -> bytes:
        decision, member = asked.question.case.decision, self._roster.members[asked.seat]
        about = decision.claim, decision.afs_root, decision.policy_hash, asked.question.passage
        case, wording = asked.question.case, asked.question.wording
        context = [case.response.hash, case.position] if case.response else [wording] if wording else []
        return digest("astral/opinion", (member.public_key, *about, *context))

    def _recall(self, key: bytes, database: sqlite3.Connection) -> Assessment | None:
        if (row := database.execute("SELECT entry FROM opinions WHERE key = ?", (key,)).fetchone()) is None:
            return None
        if (entry := unseal(row[0])) is None or (stored := _CODEC.loads(entry))[0] != key:
            return Assessment.silent("its record of this vote is damaged")
        return stored[1]
