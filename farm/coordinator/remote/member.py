"""The coordinator's side of one served member. The coordinator only ever calls out, so it needs no open port."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from http import HTTPStatus

from committee.codec import FormatError
from committee.messages import Message, Status
from committee.signing import Scope
from farm.config.committees import AssessorConfig
from farm.coordinator.remote.link import HttpClient, Link, Unreachable
from farm.coordinator.remote.wire import OUTBOX, hearing_path, readable
from farm.errors import InputError

_PATIENCE_SECONDS = 5
# So that no member can send faster than the others read what is passed on to them.
_SECONDS_A_MESSAGE = 0.002


def token_for(assessor: AssessorConfig) -> str:
    token = os.environ.get(assessor.token_variable, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"{assessor.token_variable} does not hold a token")
    return token


def check_keys(assessors: Iterable[AssessorConfig]) -> None:
    """A server that does not answer, in time and sensibly, only counts against f. One with other keys is a mistake."""
    offered: dict[str, dict[str, str]] = {}

    def ask(assessor: AssessorConfig, token: str) -> None:
        with (
            suppress(Unreachable, ValueError, LookupError, TypeError, RecursionError),
            closing(HttpClient(assessor.url or "", token)) as endpoint,
        ):
            listed = json.loads(endpoint.ask("GET", "/v1/assessors"))["assessors"]
            offered[assessor.name] = {str(each["public_key"]): str(each["name"]) for each in listed}

    checked, deadline = [each for each in assessors if each.check_key], time.monotonic() + _PATIENCE_SECONDS
    threads = [threading.Thread(target=ask, args=(each, token_for(each)), daemon=True) for each in checked]
    for thread in threads:
        thread.start()
    for assessor, thread in zip(checked, threads, strict=True):
        thread.join(max(0, deadline - time.monotonic()))
        if (keys := offered.get(assessor.name)) and assessor.public_key not in keys:
            has = ", ".join(f"{name[:100]} has {key[:64]}" for key, name in list(keys.items())[:10])
            raise InputError(
                f"{assessor.name}: the server at {assessor.url} has no such public_key; {has}. "
                "If yours is right, set `check_key = false` in its entry, and the server counts against f."
            )


class RemoteMember(Link):
    def __init__(
        self,
        assessor: AssessorConfig,
        scope: Scope,
        seat: int,
        policy: bytes,
        deliver: Callable[[int | None, Message, bytes], None],
    ) -> None:
        super().__init__(assessor.url or "", token_for(assessor), hearing_path(scope, seat))
        self.name, self._seat, self._variable = assessor.name, seat, assessor.token_variable
        self.problem: Unreachable | None = None
        self.standing: list[bytes] = []
        """The last `Retire` and the batches since. It gets them again whenever the hearing is opened anew."""
        self._terms, self._deliver = {"policy": policy.hex(), "version": scope.version}, deliver
        self._is_open = self._says_busy = False
        self._sent = 0
        self._sent_from = self.standing

    @property
    def is_busy(self) -> bool:
        is_behind = self._sent_from is not self.standing or self._sent < len(self.standing)
        return self.problem is None and (self._says_busy or is_behind or not self._is_open)

    def start(self) -> None:
        super().start()
        threading.Thread(target=self._listen, daemon=True).start()
        self.nudge()

    def nudge(self) -> None:
        self._wake.set()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _flush(self) -> None:
        if not self._is_open:
            self._http.ask("PUT", self._path, params=self._terms)
            self._is_open, self._sent = True, 0
        if (standing := self.standing) is not self._sent_from:
            self._sent_from, self._sent = standing, 0
        while self._sent < len(standing):
            self._post([standing[self._sent]])
            self._sent += 1
        self.problem = None
        super()._flush()

    def _post(self, parcel: list[bytes]) -> None:
        """A member with too much unread is busy, and not lost."""
        while not self._closed.is_set():
            try:
                super()._post(parcel)
                return
            except Unreachable as error:
                if error.status != HTTPStatus.TOO_MANY_REQUESTS:
                    raise
            self._closed.wait(0.25)

    def _fail(self, error: Unreachable) -> None:
        if error.status == HTTPStatus.UNAUTHORIZED:
            error = Unreachable(f"a valid bearer token is needed in {self._variable}", error.status)
        self._is_open, self.problem = False, error
        self.nudge()

    def _finish(self) -> None:
        with suppress(Unreachable):
            self._http.ask("DELETE", self._path, timeout=_PATIENCE_SECONDS)
        super()._finish()

    def _listen(self) -> None:
        while not self._closed.is_set():
            if not self._is_open:
                self._closed.wait(0.02)
                continue
            try:
                outbox = OUTBOX.loads(self._http.ask("GET", self._path))
            except (Unreachable, FormatError) as error:
                self._fail(error if isinstance(error, Unreachable) else Unreachable("its replies are not readable"))
                self._closed.wait(0.25)
                continue
            for to, data in outbox.sent:
                if self._closed.wait(_SECONDS_A_MESSAGE):
                    return
                message = readable(data)
                if message is not None and not (isinstance(message, Status) and message.seat != self._seat):
                    self._deliver(to, message, data)
            self._says_busy = outbox.is_busy
