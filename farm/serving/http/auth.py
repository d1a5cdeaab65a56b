"""What every request passes first: its token, and the limit on its size. Neither waits for the body."""

import re
import time
from base64 import b64decode
from contextlib import suppress
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from farm.coordinator.remote.wire import MAX_BODY_BYTES, PEER, peer_of
from farm.serving.http.admission import TOO_LARGE
from farm.serving.limits import refusal
from farm.serving.service import Service
from farm.serving.tokens import Tokens

_HEARING = re.compile(r"/v1/hearings/([0-9a-f]{64})/([0-9a-f]{32})/(\d{1,3})")
_PAGES, _OPEN = ("/docs", "/openapi.json"), (("GET", "/"), ("GET", "/healthz"))
PROMPTFOO = "/v1/promptfoo"
_HOW_TO_SIGN_IN = (
    "Sign in with any name, and a token as the password. "
    "The server said where the owner's token is when it started, and `astral token add NAME` makes another."
)
# No other site can make a browser send this header, so with it the password that the browser holds is safe to take.
FROM_THE_DOCS = "X-Astral-Docs"


def _token_in(headers: Headers, *, as_password: bool) -> str:
    """A browser cannot be told to send a bearer token, so it gives a password. LiteLLM sends an API key."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if as_password and scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(token).decode().partition(":")[2]
    return token if scheme.lower() == "bearer" else headers.get("x-api-key", "")


class AuthMiddleware:
    def __init__(self, app: ASGIApp, service: Service, tokens: Tokens) -> None:
        self._app, self._service, self._tokens = app, service, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.monotonic()

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                route, metrics = getattr(scope.get("route"), "path", "none"), self._service.metrics
                metrics.requests.labels(route, message["status"]).inc()
                metrics.seconds.labels(route).observe(time.monotonic() - started)
            await send(message)

        return await (self._refusal_of(scope) or self._app)(scope, receive, counted)

    def _refusal_of(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        in_a_browser = scope["path"] in _PAGES or FROM_THE_DOCS in headers
        # promptfoo can give a token only as the password in a URL. A page's POST always has an origin.
        token = _token_in(headers, as_password=in_a_browser or (scope["path"] == PROMPTFOO and "origin" not in headers))
        client = self._tokens.client_of(token)
        peer = self._peer_of(scope, token) if client is None and token.startswith(PEER) else None
        if client is None and peer is None and (scope["method"], scope["path"]) not in _OPEN:
            if in_a_browser:
                return refusal(HTTPStatus.UNAUTHORIZED, _HOW_TO_SIGN_IN, {"WWW-Authenticate": 'Basic realm="astral"'})
            return refusal(HTTPStatus.UNAUTHORIZED, "a valid bearer token is needed", {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, TOO_LARGE)
        scope["state"] = {"client": client, "peer": peer}
        return None

    def _peer_of(self, scope: Scope, token: str) -> int | None:
        if scope["method"] != "POST" or (found := _HEARING.fullmatch(scope["path"])) is None:
            return None
        seat = int(found[3])
        its = self._service.hearings.scope_of((bytes.fromhex(found[1]), bytes.fromhex(found[2]), seat))
        return None if its is None else peer_of(token, its, seat)
