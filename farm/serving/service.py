"""What the server does, apart from HTTP."""

import secrets
import shutil
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from committee.events import Question
from committee.policy import Thresholds, family_key
from committee.roster import Seat
from committee.signing import Scope, Signer
from evidence_store.hashing import digest, encode
from farm.claims.reading import given_claims
from farm.claims.rows import case_of
from farm.claims.splitting import split_answer
from farm.config.committees import UNKNOWN_FAMILY
from farm.coordinator.verifier import Verifier
from farm.coordinator.vote_log import vote_log_path
from farm.judging.assessment import Assessment
from farm.judging.base import SeatQuestion
from farm.judging.table import ATTESTATION_LABELS, TRIAGE_LABELS
from farm.runs.folder import MANIFEST, Run
from farm.runs.verdicts import VerdictRow
from farm.serving.approvals import approved
from farm.serving.batcher import Batcher
from farm.serving.member import ServedMember
from farm.serving.metrics import Metrics

MAX_CLAIMS = 1000
MAX_QUEUED_REQUESTS, MAX_QUEUED_CLAIMS = 128, 8000
MAX_HEARINGS, MAX_HEARINGS_A_CLIENT = 64, 32
HearingKey = tuple[bytes, bytes, int]


class HttpError(Exception):
    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class Service:
    def __init__(self, verifier: Verifier) -> None:
        self.policy, self.roster, self.metrics = verifier.policy, verifier.roster, Metrics()
        self.batcher = Batcher(verifier, self.metrics)
        self._verifier, self._keys, self._home = verifier, verifier.keys, verifier.home
        self._lock = threading.Lock()
        self._queued: list[int] = []
        self._hearings: dict[HearingKey, ServedMember] = {}
        self.metrics.queued.set_function(lambda: sum(self._queued))
        self.metrics.hearings.set_function(lambda: len(self._hearings))

    @property
    def assessors(self) -> dict[int, Seat]:
        return {seat: self.roster.members[seat] for seat in self._keys}

    def note(self, message: str) -> None:
        self._verifier.reporter.note(message)

    def verify(self, client: str, rows: Sequence[Any]) -> tuple[str, list[VerdictRow]]:
        """The run's name and its verdicts. Each request is a run of its own, so no client's ids touch another's."""
        folder, verdicts = self._run_folder(client, secrets.token_hex(16)), list[VerdictRow]()
        with self._place_in_queue(len(rows)):
            try:
                run = self._verifier.verify(given_claims(rows), folder, verdicts.extend, judge=self.batcher)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        # Its instance is never opened again.
        vote_log_path(self._home, run.manifest.instance).unlink()
        for row in verdicts:
            self.metrics.verdicts.labels(row.outcome).inc()
        return folder.name, verdicts

    def run_of(self, client: str, name: str) -> Run:
        if not ((folder := self._run_folder(client, name)) / MANIFEST).is_file():
            raise HttpError(HTTPStatus.NOT_FOUND, "this client has no such run")
        return Run.intact(folder)

    def assess(self, name: str, row: dict[str, Any], passage: int | None) -> dict[str, Any]:
        if (seat := next((seat for seat, member in self.assessors.items() if member.name == name), None)) is None:
            raise HttpError(HTTPStatus.NOT_FOUND, "no assessor has that name")
        with self._place_in_queue(1):
            [read] = given_claims([row]).rows
            case = case_of(read, self.policy.hash)
            if case is None or case.defect(self.policy.hash) or case.forged:
                cause = read.problem if case is None else case.defect(self.policy.hash)
                raise HttpError(
                    HTTPStatus.UNPROCESSABLE_ENTITY, cause or "a tool, run again, does not give its passage"
                )
            if passage is not None and passage >= len(case.snapshot.passages):
                raise HttpError(HTTPStatus.UNPROCESSABLE_ENTITY, "the evidence has no such passage")
            # One judgment is asked for, so a text of several sentences is weighed as it stands.
            whole = case.text if len(split_answer(case.text)) > 1 else None
            [assessment] = self.batcher.assess([SeatQuestion(seat, Question(case, passage, whole))])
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

    def hearing(self, key: HearingKey) -> ServedMember | None:
        return self._hearings.get(key)

    def open_hearing(self, client: str, key: HearingKey, policy_hash: bytes) -> None:
        signer, own_seat = self._signer_for(key, policy_hash)
        with self._lock:
            if (hearing := self._hearings.get(key)) is not None:
                if hearing.client != client:
                    raise HttpError(HTTPStatus.CONFLICT, "another client has this hearing open")
                return
            clients = [hearing.client for hearing in list(self._hearings.values())]
            if len(clients) >= MAX_HEARINGS or clients.count(client) >= MAX_HEARINGS_A_CLIENT:
                raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, "too many hearings are open")
            folder = self._home / "hearings" / digest("astral/hearing", key).hex()
            alone = FileLock(folder / "lock", blocking=False, thread_local=False)
            try:
                alone.acquire()
            except Timeout as error:
                raise HttpError(HTTPStatus.CONFLICT, "another server on this home has this hearing open") from error
            self._hearings[key] = ServedMember(client, signer, self.policy, folder, partial(self._ask, own_seat))
            threading.Thread(target=self._sit, args=(key, alone), daemon=True).start()

    def _sit(self, key: HearingKey, alone: FileLock) -> None:
        try:
            self._hearings[key].sit()
        except Exception as error:
            self.note(f"A hearing for {self._hearings[key].client} ended: {error!r}")
        finally:
            alone.release()
            del self._hearings[key]

    def _ask(self, seat: int, questions: Sequence[Question]) -> "Future[list[Assessment]]":
        return self.batcher.ask([SeatQuestion(seat, question) for question in questions])

    def _signer_for(self, key: HearingKey, policy_hash: bytes) -> tuple[Signer, int]:
        roster_hash, instance, seat = key
        if (roster := approved(self._home, roster_hash)) is None:
            raise HttpError(HTTPStatus.FORBIDDEN, "its operator has not run `astral roster --approve` on this roster")
        if policy_hash != self.policy.hash or policy_hash not in roster.policies:
            raise HttpError(HTTPStatus.FORBIDDEN, f"it signs only under the policy {self.policy.hash.hex()}")
        stated = roster.members[seat] if seat < roster.n else None
        own_seat = self.roster.seat_of.get(stated.public_key, -1) if stated and stated.url else -1
        if stated is None or own_seat not in self._keys:
            raise HttpError(HTTPStatus.FORBIDDEN, "that seat is not served here")
        own = self.roster.members[own_seat]
        is_family = family_key(stated.family) in (family_key(own.family), UNKNOWN_FAMILY)
        if not (is_family and stated.model in (None, own.model) and stated.revision in (None, own.revision)):
            raise HttpError(HTTPStatus.FORBIDDEN, "the roster gives it another family, model or revision than it has")
        try:
            Thresholds(roster.families, self.policy.rules)
        except ValueError as error:
            raise HttpError(HTTPStatus.FORBIDDEN, str(error)) from error
        return Signer(self._keys[own_seat], Scope(roster, instance)), own_seat

    def _run_folder(self, client: str, name: str) -> Path:
        return self._home / "served" / client / name

    @contextmanager
    def _place_in_queue(self, claims: int) -> Iterator[None]:
        if claims > MAX_CLAIMS:
            raise HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a request takes at most {MAX_CLAIMS:,} claims")
        with self._lock:
            if len(self._queued) >= MAX_QUEUED_REQUESTS or sum(self._queued) + claims > MAX_QUEUED_CLAIMS:
                raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, "the queue is full")
            self._queued.append(claims)
        try:
            yield
        finally:
            with self._lock:
                self._queued.remove(claims)
