"""A one-way line to a served member. It never makes its sender wait, and what it loses a Tick makes good."""

import ssl
import threading
from collections import deque
from functools import cache
from typing import Any

import httpx

from farm.coordinator.remote.wire import CBOR, MAX_BODY_BYTES, PARCEL
from farm.hosts import http_client

_MOST_WAITING, _MOST_A_PARCEL = 1024, 64
_TIMEOUT_SECONDS = 30
_PAUSE_SECONDS = 0.25


class Unreachable(Exception):
    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


@cache
def _trusted_certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class HttpClient:
    def __init__(self, url: str, token: str) -> None:
        headers = {"Accept-Encoding": "identity"} | ({"Authorization": f"Bearer {token}"} if token else {})
        self._client = http_client(
            url, base_url=url, headers=headers, timeout=_TIMEOUT_SECONDS, verify=_trusted_certificates()
        )

    def ask(self, method: str, path: str, **options: Any) -> bytes:
        body = bytearray()
        try:
            with self._client.stream(method, path, **options) as response:
                # Raw, so that a lying server cannot send what unpacks to more.
                for chunk in response.iter_raw():
                    body += chunk
                    if len(body) > MAX_BODY_BYTES:
                        raise Unreachable("its reply is too large")
        except (httpx.HTTPError, RuntimeError) as error:
            raise Unreachable(str(error) or type(error).__name__) from error
        if not response.is_success:
            said = body[:500].decode(errors="replace")
            raise Unreachable(f"it answered {response.status_code} {said}", response.status_code)
        return bytes(body)

    def close(self) -> None:
        self._client.close()


class Link:
    def __init__(self, url: str, token: str, path: str) -> None:
        self._http, self._path = HttpClient(url, token), path
        self._waiting: deque[bytes] = deque()
        self._wake = threading.Event()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def send(self, message: bytes, *, room: int = _MOST_WAITING) -> None:
        if len(self._waiting) < room:
            self._waiting.append(message)
            self._wake.set()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()

    def _work(self) -> None:
        while not self._closed.is_set():
            self._wake.wait()
            self._wake.clear()
            try:
                self._flush()
            except Unreachable as error:
                self._waiting.clear()
                self._fail(error)
                self._closed.wait(_PAUSE_SECONDS)
        self._finish()

    def _flush(self) -> None:
        while self._waiting and not self._closed.is_set():
            self._post(take_parcel(self._waiting))

    def _post(self, parcel: list[bytes]) -> None:
        self._http.ask("POST", self._path, content=PARCEL.dumps(parcel), headers={"Content-Type": CBOR})

    def _fail(self, error: Unreachable) -> None:
        """Between peers a loss needs no remedy: the coordinator passes messages on as well."""

    def _finish(self) -> None:
        self._http.close()


def take_parcel(waiting: deque[bytes]) -> list[bytes]:
    """As many as surely fit one request, and at least one."""
    parcel = [waiting.popleft()]
    room = MAX_BODY_BYTES // 2 - len(parcel[0])
    while waiting and len(parcel) < _MOST_A_PARCEL and (room := room - len(waiting[0])) > 0:
        parcel.append(waiting.popleft())
    return parcel
