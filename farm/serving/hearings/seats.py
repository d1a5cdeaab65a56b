"""Seats a member in a run of an approved roster, and bounds what the open hearings hold."""

import shutil
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path

from filelock import FileLock, Timeout

from committee.codec import VERSION
from committee.events import Batch, Event, Forwarded, Question
from committee.policy import Thresholds, family_key
from committee.signing import Scope, Signer
from evidence_store.files import write_atomically
from evidence_store.hashing import digest
from farm.config.committees import UNKNOWN_FAMILY
from farm.coordinator.verifier import Verifier
from farm.home import private_folder
from farm.judging.assessment import Assessment
from farm.judging.base import SeatQuestion
from farm.serving import limits
from farm.serving.batcher import Batcher
from farm.serving.hearings.approvals import approved
from farm.serving.hearings.member import EVIDENCE, VOTES, ServedMember
from farm.serving.limits import HttpError

HearingKey = tuple[bytes, bytes, int]
"""A roster's hash, a run's instance, and a seat."""
PEERS = "its peers"
"""Stands for the client of a hearing that a peer opened. No client's name has a space."""
_DESCRIBING = ("model", "revision", "precision", "context", "calibration", "adapter", "settings")


class Hearings:
    def __init__(self, verifier: Verifier, batcher: Batcher) -> None:
        self._verifier, self._batcher, self._policy = verifier, batcher, verifier.policy
        self._folder, self._lock = private_folder(verifier.home, "hearings"), threading.Lock()
        self.open: dict[HearingKey, ServedMember] = {}

    def scope_of(self, key: HearingKey) -> Scope | None:
        """None unless the operator has approved the roster."""
        if (hearing := self.open.get(key)) is not None:
            return hearing.scope
        if (roster := approved(self._verifier.home, key[0])) is None:
            return None
        # Only a hearing that an earlier release began goes on by its weaker rules.
        folder = self._folder_of(key)
        if (folder / "version").exists():
            return Scope(roster, key[1], int((folder / "version").read_text()))
        return Scope(roster, key[1], 1 if (folder / VOTES).exists() else VERSION)

    def seat(self, client: str, key: HearingKey, policy_hash: bytes, version: int | None) -> ServedMember:
        signer, own_seat = self._signer_for(key, policy_hash)
        if version not in (None, signer.scope.version):
            raise HttpError(HTTPStatus.FORBIDDEN, f"it sits in this run only under version {signer.scope.version}")
        with self._lock:
            if (hearing := self.open.get(key)) is not None:
                if PEERS not in (client, hearing.client) and hearing.client != client:
                    raise HttpError(HTTPStatus.CONFLICT, "another client has this hearing open")
                hearing.client = hearing.client if client == PEERS else client
                return hearing
            clients = [hearing.client for hearing in list(self.open.values())]
            if len(clients) >= limits.MAX_HEARINGS or clients.count(client) >= limits.MAX_HEARINGS_A_CLIENT:
                raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, "too many hearings are open")
            alone = FileLock((folder := self._folder_of(key)) / "lock", blocking=False, thread_local=False)
            try:
                alone.acquire()
            except Timeout as error:
                raise HttpError(HTTPStatus.CONFLICT, "another server on this home has this hearing open") from error
            if signer.scope.version > 1:
                write_atomically(folder / "version", b"%d" % signer.scope.version)
            ask = partial(self._ask, client, own_seat)
            hearing = self.open[key] = ServedMember(client, signer, self._policy, folder, ask, self._verifier.dissent)
            threading.Thread(target=self._sit, args=(key, alone), daemon=True).start()
            return hearing

    def tell(self, key: HearingKey, peer: int | None, event: Event, size: int) -> None:
        """A committed block from a peer seats the member, even if the run's coordinator never called."""
        hearing = self.seat(PEERS, key, self._policy.hash, None) if isinstance(event, Forwarded) else self.open.get(key)
        if hearing is None:
            return
        if sum(each.held_bytes for each in list(self.open.values())) + size > limits.MAX_HEARING_BYTES and size > 2**16:
            raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, "the server's hearings hold too much evidence")
        if isinstance(event, Batch) and len(hearing.open_blocks.keys() | {event.tree.root}) > limits.MAX_OPEN_BLOCKS:
            raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, f"a hearing takes {limits.MAX_OPEN_BLOCKS} blocks at a time")
        if not hearing.offer(peer, event, size):
            raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, "the member has too much unread")

    def expire_evidence(self, seconds: float) -> None:
        """Of the hearings that ended so long ago. Their vote logs stay, or a member could be made to sign twice."""
        for evidence in self._folder.glob(f"*/{EVIDENCE}"):
            with suppress(Timeout, OSError):
                if time.time() - (evidence.parent / VOTES).stat().st_mtime > seconds:
                    with self._lock, FileLock(evidence.parent / "lock", blocking=False):
                        shutil.rmtree(evidence)

    def _folder_of(self, key: HearingKey) -> Path:
        return self._folder / digest("astral/hearing", key).hex()

    def _sit(self, key: HearingKey, alone: FileLock) -> None:
        try:
            self.open[key].sit()
        except Exception as error:
            self._verifier.reporter.note(f"A hearing for {self.open[key].client} ended: {error!r}")
        finally:
            alone.release()
            del self.open[key]

    def _ask(self, client: str, seat: int, questions: Sequence[Question]) -> "Future[list[Assessment]]":
        # A window is running, so a hearing does not wait behind its own client's other requests.
        return self._batcher.ask(f"{client}/hearings", [SeatQuestion(seat, question) for question in questions])

    def _signer_for(self, key: HearingKey, policy_hash: bytes) -> tuple[Signer, int]:
        if approved(self._verifier.home, key[0]) is None or (scope := self.scope_of(key)) is None:
            raise HttpError(HTTPStatus.FORBIDDEN, "its operator has not run `astral roster --approve` on this roster")
        roster, here = scope.roster, self._verifier.roster
        if policy_hash != self._policy.hash or policy_hash not in roster.policies:
            raise HttpError(HTTPStatus.FORBIDDEN, f"it signs only under the policy {self._policy.hash.hex()}")
        stated = roster.members[key[2]] if key[2] < roster.n else None
        own_seat = here.seat_of.get(stated.public_key, -1) if stated and stated.url else -1
        if stated is None or own_seat not in self._verifier.keys:
            raise HttpError(HTTPStatus.FORBIDDEN, "that seat is not served here")
        own = here.members[own_seat]
        differing = [name for name in _DESCRIBING if getattr(stated, name) not in (None, getattr(own, name))]
        if family_key(stated.family) not in (family_key(own.family), UNKNOWN_FAMILY) or differing:
            what = f"{', '.join(differing)} " if differing else "family, model or revision "
            raise HttpError(HTTPStatus.FORBIDDEN, f"the roster gives it another {what}than it has")
        try:
            Thresholds(roster.families, self._policy.rules)
        except ValueError as error:
            raise HttpError(HTTPStatus.FORBIDDEN, str(error)) from error
        return Signer(self._verifier.keys[own_seat], scope), own_seat
