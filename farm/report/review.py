"""Serves a run's page on loopback, and signs the rulings that a person makes on it."""

import json
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from nacl.signing import SigningKey
from pydantic import BaseModel, ValidationError

from committee.codec import describe
from farm.errors import FarmError, InputError, file_errors
from farm.report.listing import ruling_of
from farm.runs.folder import Run
from farm.runs.rulings import Action, rule

_LOOPBACK = "127.0.0.1"
_MOST_BYTES = 2**18
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Asked(BaseModel, extra="forbid", strict=True):
    id: str
    ruling: Action
    sentence: int | None = None
    reason: str = ""


class _Refusal(Exception):
    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class ReviewServer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(
        self, run: Run, page: Callable[[], list[bytes]], ruler: str, signing_key: SigningKey, port: int
    ) -> None:
        self.page, self.key = page, secrets.token_urlsafe(24)
        self._run, self._ruler, self._signing_key, self._lock = run, ruler, signing_key, threading.Lock()
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except OSError as error:
            raise InputError(f"cannot listen on port {port}: {error.strerror}; choose another --port") from error

    @property
    def address(self) -> str:
        return f"http://{_LOOPBACK}:{self.server_address[1]}/?key={self.key}"

    def rule(self, asked: _Asked) -> dict[str, Any]:
        with self._lock, file_errors():
            if Run(self._run.folder).manifest.instance != self._run.manifest.instance:
                raise InputError(f"{self._run.folder} now holds another run; start `astral review` again")
            signer = self._ruler, self._signing_key
            return ruling_of(rule(self._run, asked.id, asked.ruling, asked.sentence, asked.reason, *signer))


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        with suppress(ConnectionError, TimeoutError):
            try:
                self._route()
            except _Refusal as refusal:
                self._send(refusal.status, "text/plain", str(refusal).encode())
            except FarmError as error:
                status = HTTPStatus.BAD_REQUEST if isinstance(error, InputError) else HTTPStatus.INTERNAL_SERVER_ERROR
                self._send(status, "text/plain", str(error).encode(errors="replace"))

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """A log would repeat the key."""

    def _route(self) -> None:
        path, _, query = self.path.partition("?")
        self._admit(parse_qs(query).get("key", [""])[0])
        if (self.command, path) == ("GET", "/"):
            with file_errors():
                page = self.server.page()
            self._send(HTTPStatus.OK, "text/html", *page)
        elif (self.command, path) == ("POST", "/rulings"):
            self._send(HTTPStatus.OK, "application/json", json.dumps(self.server.rule(self._asked())).encode())
        else:
            raise _Refusal(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _admit(self, key: str) -> None:
        """Another site's name may resolve to loopback, so the host is checked too. A tunnel may change the port."""
        host, name = self.headers.get("Host", ""), None
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname
        if (
            name not in (_LOOPBACK, "localhost")
            or self.headers.get("Origin") not in (None, f"http://{host}")
            or self.headers.get("Sec-Fetch-Site") not in (None, "none", "same-origin")
        ):
            cause = "Requests from other pages are refused. Paste the address into your browser's address bar."
            raise _Refusal(HTTPStatus.FORBIDDEN, cause)
        if not secrets.compare_digest(key.encode(), self.server.key.encode()):
            raise _Refusal(HTTPStatus.FORBIDDEN, "Open the address that `astral review` printed last, with its key.")

    def _asked(self) -> _Asked:
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= _MOST_BYTES):
            raise _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A ruling needs a length, of at most {_MOST_BYTES:,}.")
        try:
            return _Asked.model_validate_json(self.rfile.read(int(length)))
        except ValidationError as error:
            raise InputError(describe(error)) from error

    def _send(self, status: HTTPStatus, media_type: str, *body: bytes) -> None:
        self.send_response(status)
        about = {"Content-Type": f"{media_type}; charset=utf-8", "Content-Length": str(sum(map(len, body)))}
        for name, value in (about | _HEADERS).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.writelines(body)
