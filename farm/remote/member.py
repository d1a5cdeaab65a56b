"""The coordinator's side of one served member. The coordinator only ever calls out, so it needs no open port."""

import json
import os
import threading
from collections.abc import Callable
from contextlib import closing, suppress

from committee.codec import FormatError
from committee.messages import Message
from committee.signing import Scope
from farm.config.committees import Assessor
from farm.errors import InputError
from farm.remote.link import Endpoint, Link, Unreachable
from farm.remote.wire import OUTBOX, hearing_path, readable

_PATIENCE_SECONDS = 5


def token_for(assessor: Assessor) -> str:
    return os.environ.get(assessor.token_env or "ASTRAL_TOKEN", "").strip()


def check_key(assessor: Assessor) -> None:
    """A server that does not answer, or not sensibly, only counts against f. One with another key is a mistake."""
    try:
        with closing(Endpoint(assessor.url or "", token_for(assessor))) as endpoint:
            listed = json.loads(endpoint.ask("GET", "/v1/assessors", timeout=_PATIENCE_SECONDS))["assessors"]
        keys = {str(each["public_key"]): str(each["name"]) for each in listed}
    except (Unreachable, ValueError, LookupError, TypeError, RecursionError):
        return
    if assessor.public_key not in keys:
        offered = ", ".join(f"{name} has {key}" for key, name in list(keys.items())[:10])
        raise InputError(f"{assessor.name}: the server at {assessor.url} has no such public_key; {offered}")


class RemoteMember(Link):
    def __init__(
        self,
        assessor: Assessor,
        scope: Scope,
        seat: int,
        policy: bytes,
        deliver: Callable[[int | None, Message, bytes], None],
    ) -> None:
        super().__init__(assessor.url or "", token_for(assessor), hearing_path(scope, seat))
        self.name = assessor.name
        self.problem: Unreachable | None = None
        self.standing: list[bytes] = []
        """The last `Retire` and the batches since. It gets them again whenever the hearing is opened anew."""
        self._policy, self._deliver = policy, deliver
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
            self._endpoint.ask("PUT", self._path, params={"policy": self._policy.hex()})
            self._is_open, self._sent = True, 0
        if (standing := self.standing) is not self._sent_from:
            self._sent_from, self._sent = standing, 0
        while self._sent < len(standing):
            self._post([standing[self._sent]])
            self._sent += 1
        self.problem = None
        super()._flush()

    def _fail(self, error: Unreachable) -> None:
        self._is_open, self.problem = False, error
        self.nudge()

    def _finish(self) -> None:
        with suppress(Unreachable):
            self._endpoint.ask("DELETE", self._path, timeout=_PATIENCE_SECONDS)
        super()._finish()

    def _listen(self) -> None:
        while not self._closed.is_set():
            if not self._is_open:
                self._closed.wait(0.02)
                continue
            try:
                outbox = OUTBOX.loads(self._endpoint.ask("GET", self._path))
            except (Unreachable, FormatError) as error:
                self._fail(error if isinstance(error, Unreachable) else Unreachable("its replies are not readable"))
                self._closed.wait(0.25)
                continue
            for to, data in outbox.sent:
                if not self._closed.is_set() and (message := readable(data)) is not None:
                    self._deliver(to, message, data)
            self._says_busy = outbox.is_busy
