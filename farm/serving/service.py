"""What the server does, apart from HTTP."""

import secrets
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from dataclasses import replace
from http import HTTPStatus
from itertools import accumulate
from typing import Any, NoReturn

from committee.events import Question
from committee.roster import Seat
from committee.statements import Finding
from evidence_store.files import without_flushing
from evidence_store.hashing import encode
from farm.coordinator.verifier import Verifier
from farm.errors import InputError
from farm.inputs.detection import Hints
from farm.inputs.reading import Claims, given_claims
from farm.inputs.rows import Fields, case_of
from farm.judging.assessment import Assessment
from farm.judging.base import Judge, SeatQuestion
from farm.judging.table import ATTESTATION_LABELS, TRIAGE_LABELS
from farm.runs.decision import Decision
from farm.runs.results import require_valid
from farm.runs.verdicts import VerdictRow
from farm.serving.batcher import Batcher
from farm.serving.documents import DocumentSets
from farm.serving.hearings.seats import Hearings
from farm.serving.limits import MAX_CLAIMS, MAX_QUEUED_CLAIMS, MAX_SENTENCES, HttpError
from farm.serving.metrics import Metrics
from farm.serving.runs import ClientRuns
from farm.text.splitting import split_answer

_SWEEP_SECONDS = 60


class Work(Judge):
    """One request's use of the models. It can be stopped from any thread."""

    def __init__(self, client: str, batcher: Batcher, turn: threading.Lock) -> None:
        """`turn` lets one of a client's requests compute at a time, so that its many cannot crowd out another's one."""
        self.client, self.name, self.turn, self._batcher = client, secrets.token_hex(16), turn, batcher
        self.has_ended, self._is_stopped = threading.Event(), False
        self._asking: Future[list[Assessment]] | None = None

    def assess(self, asked: Sequence[SeatQuestion]) -> list[Assessment]:
        self.raise_if_stopped()
        self._asking = self._batcher.ask(self.client, asked)
        self.turn.release()
        try:
            if self._is_stopped:
                self._asking.cancel()
            return self._asking.result()
        finally:
            self.turn.acquire()

    def stop(self) -> None:
        self._is_stopped = True
        if self._asking is not None:
            self._asking.cancel()

    def raise_if_stopped(self) -> None:
        if self._is_stopped:
            raise CancelledError


def _deciding(sentences: Sequence[Assessment], *, is_triage: bool) -> Assessment:
    """The one that goes most against the text, of those that assert something. No vote is worse than any."""
    checked = [each for each in sentences if each.unreadable is not Finding.NO_CLAIM] or sentences
    return min(checked, key=lambda it: (it.opinion is not None, (it.probability or 0) * (-1 if is_triage else 1)))


def _read(rows: Sequence[Any], hints: Hints | None = None) -> Claims:
    with _blaming_the_request():
        claims = given_claims(rows, hints=hints)
    counts = accumulate(len(split_answer(row.content.claim)) for row in claims.rows if row.content)
    if any(count > MAX_SENTENCES for count in counts):
        raise HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a request takes at most {MAX_SENTENCES:,} sentences")
    return claims


@contextmanager
def _blaming_the_request() -> Iterator[None]:
    """Elsewhere an `InputError` is about the operator's files, and the client is not told its cause."""
    try:
        yield
    except InputError as error:
        raise HttpError(HTTPStatus.UNPROCESSABLE_ENTITY, str(error)) from error


class Service:
    def __init__(self, verifier: Verifier, documents: DocumentSets, is_shared: Callable[[], bool]) -> None:
        """`is_shared` says whether more than one client may come."""
        self.policy, self.roster, self.metrics = verifier.policy, verifier.roster, Metrics()
        self.batcher = Batcher(verifier, self.metrics, lambda: bool(self.hearings.open) or is_shared())
        self.hearings, self.runs = Hearings(verifier, self.batcher), ClientRuns(verifier.home)
        self.documents, self._verifier, self._keys = documents, verifier, verifier.keys
        self._lock, self._queued = threading.Lock(), Counter[str]()
        self._turns: dict[str, threading.Lock] = {}
        self._running: dict[str, Work] = {}
        self.metrics.queued.set_function(lambda: sum(list(self._queued.values())))
        self.metrics.hearings.set_function(lambda: len(self.hearings.open))

    @property
    def assessors(self) -> dict[int, Seat]:
        return {seat: self.roster.members[seat] for seat in self._keys}

    def note(self, message: str) -> None:
        self._verifier.reporter.note(message)

    def work_for(self, client: str) -> Work:
        return Work(client, self.batcher, self._turns.setdefault(client, threading.Lock()))

    def verify(
        self, work: Work, rows: Sequence[Any], documents: str | None = None, hints: Hints | None = None
    ) -> list[VerdictRow]:
        """Each request is a run of its own, so no client's ids touch another's. One that is stopped leaves nothing."""
        folder, verdicts = self.runs.folder(work.client, work.name), list[VerdictRow]()
        held = None if documents is None else self.documents.named(documents)
        with self._at_work(work, len(rows)), without_flushing():
            claims = _read(rows, replace(hints or Hints(), has_documents=held is not None))
            try:
                self._verifier.verify_once(held.supply(claims) if held else claims, folder, verdicts.extend, work)
                work.raise_if_stopped()
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        for row in verdicts:
            self.metrics.verdicts.labels(row.outcome).inc()
        return verdicts

    def check(self, work: Work, row: Fields, documents: str | None, *, keep: bool) -> VerdictRow:
        """One answer. None of its text stays on disk, unless `keep` is true."""
        if documents is None and not row["evidence"]:
            raise HttpError(HTTPStatus.UNPROCESSABLE_ENTITY, "there is no `evidence`, and no `documents` are named")
        [verdict] = self.verify(work, [row], documents)
        if not keep or verdict.decision == Decision.INVALID:
            shutil.rmtree(self.runs.folder(work.client, work.name), ignore_errors=True)
        with _blaming_the_request():
            require_valid(verdict)
        return verdict

    def delete_run(self, client: str, name: str) -> None:
        folder = self.runs.existing(client, name)
        if (work := self._running.get(name)) is not None:
            work.stop()
            work.has_ended.wait()
        shutil.rmtree(folder, ignore_errors=True)

    def sweep(self, evidence_seconds: float, run_seconds: float | None) -> NoReturn:
        """Removes what has expired, now and then, for as long as the process lives."""
        while True:
            self.hearings.expire_evidence(evidence_seconds)
            if run_seconds is not None:
                self.runs.expire(run_seconds, set(self._running))
            time.sleep(max(1, min(_SWEEP_SECONDS, evidence_seconds, run_seconds or _SWEEP_SECONDS)))

    def assess(self, work: Work, name: str, row: dict[str, Any], passage: int | None) -> dict[str, Any]:
        if (seat := next((seat for seat, member in self.assessors.items() if member.name == name), None)) is None:
            raise HttpError(HTTPStatus.NOT_FOUND, "no assessor has that name")
        with self._at_work(work, 1):
            [read] = _read([row]).rows
            case = case_of(read, self.policy.hash)
            if case is None or case.defect(self.policy.hash) or case.forged:
                cause = read.problem if case is None else case.defect(self.policy.hash)
                raise HttpError(
                    HTTPStatus.UNPROCESSABLE_ENTITY, cause or "a tool, run again, does not give its passage"
                )
            if passage is not None and passage >= len(case.snapshot.passages):
                raise HttpError(HTTPStatus.UNPROCESSABLE_ENTITY, "the evidence has no such passage")
            sentences = self._verifier.cases_of(read)
            found = work.assess([SeatQuestion(seat, Question(each, passage)) for each in sentences])
        assessment = _deciding(found, is_triage=passage is not None)
        opinion, labels = assessment.opinion, ATTESTATION_LABELS if passage is None else TRIAGE_LABELS
        grounds = opinion.grounds if opinion else None
        finding = grounds.finding if grounds else assessment.unreadable
        judgment = {
            "public_key": self.roster.members[seat].public_key.hex(),
            "policy": self.policy.hash.hex(),
            "id": case.id,
            "claim": case.decision.claim,
            "snapshot": case.snapshot.root.hex(),
            "triaged_passage": passage,
            "label": opinion and labels[opinion.yes],
            "confidence": opinion and opinion.confidence,
            "cited_passage": opinion and opinion.passage,
            "set_aside": [list(span) for span in opinion.set_aside] if opinion else [],
            "finding": finding and finding.value,
            "quote": grounds and grounds.quote and list(grounds.quote),
            "read": [list(span) for span in grounds.read] if grounds else [],
        }
        signature = self._keys[seat].sign(encode(("astral/assessment", judgment))).signature
        return {"judgment": judgment, "signature": signature.hex()}

    @contextmanager
    def _at_work(self, work: Work, claims: int) -> Iterator[None]:
        if claims > MAX_CLAIMS:
            raise HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a request takes at most {MAX_CLAIMS:,} claims")
        with self._lock:
            if self._queued[work.client] + claims > MAX_QUEUED_CLAIMS:
                raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, "this client's queue is full")
            self._queued[work.client] += claims
            self._running[work.name] = work
        try:
            with work.turn:
                work.raise_if_stopped()
                yield
        except CancelledError as error:
            raise HttpError(HTTPStatus.CONFLICT, "the run was deleted before it finished") from error
        finally:
            with self._lock:
                self._queued[work.client] -= claims
                del self._running[work.name]
            work.has_ended.set()
