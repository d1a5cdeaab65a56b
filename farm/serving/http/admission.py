"""Bounds the server's memory by the bytes in flight. A body waits on disk until there is room to work on it."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import IO

from anyio import to_thread
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from farm.coordinator.remote.wire import MAX_BODY_BYTES
from farm.serving import limits
from farm.serving.limits import HttpError, refusal

TOO_LARGE = f"a body may have at most {MAX_BODY_BYTES:,} bytes"
_IN_MEMORY = 2**16
_MIB = 2**20
# Work takes about ten times a body's bytes in memory. A request, a JSON value and a sentence each count as so many.
_A_REQUEST, _A_VALUE, _A_SENTENCE, _MOST_SENTENCES = 2**15, 256, 2048, 4096
_VALUE = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[{]|[-\dtfnNI][\w.+-]*+', re.DOTALL)
_SENTENCE_ENDS = (b".", b"!", b"?", b"\\n", "。".encode())


class Room:
    """So many bytes, given out in order of arrival. A client's own requests queue behind each other first."""

    def __init__(self, capacity: int, share: int) -> None:
        self._capacity, self._share, self._held = capacity, share, Counter[str]()
        self._own_line: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._line, self._change = asyncio.Lock(), asyncio.Condition()

    @asynccontextmanager
    async def taken(self, client: str, weight: int) -> AsyncIterator[None]:
        weight = min(weight, self._share)
        async with self._own_line[client]:
            async with self._change:
                await self._change.wait_for(lambda: self._held[client] + weight <= self._share)
            async with self._line, self._change:
                await self._change.wait_for(lambda: self._held.total() + weight <= self._capacity)
                self._held[client] += weight
        try:
            yield
        finally:
            self._held[client] -= weight
            async with self._change:
                self._change.notify_all()


class Rooms:
    """Small requests and hearings have rooms of their own, so that they never wait for a large request."""

    def __init__(self) -> None:
        self._small, self._large = Room(20 * _MIB, 10 * _MIB), Room(MAX_BODY_BYTES, MAX_BODY_BYTES)
        self.for_hearings = Room(MAX_BODY_BYTES, MAX_BODY_BYTES)
        self.for_weighing = Room(MAX_BODY_BYTES, MAX_BODY_BYTES)

    def fitting(self, weight: int) -> Room:
        return self._small if weight <= _MIB else self._large


class AdmissionMiddleware:
    def __init__(self, app: ASGIApp, rooms: Rooms) -> None:
        self._app, self._rooms = app, rooms
        self._requests, self._bytes = Counter[str](), Counter[str]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self._app(scope, receive, send)
        is_hearing = scope["path"].startswith("/v1/hearings/")
        sender = f"{scope['state']['client'] or scope['state']['peer']}{'/hearings' * is_hearing}"
        try:
            with self._counted(sender), SpooledTemporaryFile(_IN_MEMORY) as body:
                try:
                    await self._spool(Request(scope, receive), sender, body)
                    weight = body.tell() if is_hearing else await self._weigh(sender, body)
                    async with (self._rooms.for_hearings if is_hearing else self._rooms.fitting(weight)).taken(
                        sender, weight
                    ):
                        await self._app(scope, _replaying(body, receive), send)
                finally:
                    self._bytes[sender] -= body.seek(0, 2)
        except HttpError as error:
            await refusal(error.status, str(error))(scope, receive, send)
        except ClientDisconnect:
            pass

    @contextmanager
    def _counted(self, sender: str) -> Iterator[None]:
        own = self._requests[sender]
        if own >= limits.MAX_QUEUED_REQUESTS or (own and self._requests.total() >= limits.MAX_REQUESTS_OF_ALL):
            raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, "this client's queue is full")
        self._requests[sender] += 1
        try:
            yield
        finally:
            self._requests[sender] -= 1

    async def _spool(self, request: Request, sender: str, body: IO[bytes]) -> None:
        async for chunk in request.stream():
            self._bytes[sender] += body.write(chunk)
            if body.tell() > MAX_BODY_BYTES:
                raise HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, TOO_LARGE)
            if self._bytes[sender] > limits.MAX_QUEUED_BYTES:
                raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, "this client has too many bytes waiting")

    async def _weigh(self, sender: str, body: IO[bytes]) -> int:
        if (size := body.tell()) <= _IN_MEMORY:
            return _weight(body)
        async with self._rooms.for_weighing.taken(sender, size):
            return await to_thread.run_sync(_weight, body)


def _weight(body: IO[bytes]) -> int:
    """Without parsing it, since a few bytes of JSON can make a large object."""
    body.seek(0)
    data = body.read()
    if (values := sum(1 for _ in islice(_VALUE.finditer(data), limits.MAX_JSON_VALUES + 1))) > limits.MAX_JSON_VALUES:
        cause = f"a body may have at most {limits.MAX_JSON_VALUES:,} JSON keys and values"
        raise HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)
    sentences = min(_MOST_SENTENCES, sum(map(data.count, _SENTENCE_ENDS)))
    return _A_REQUEST + len(data) + _A_VALUE * values + _A_SENTENCE * sentences


def _replaying(body: IO[bytes], receive: Receive) -> Receive:
    unread = [body]

    async def replayed() -> Message:
        if not unread:
            return await receive()
        unread.pop().seek(0)
        return {"type": "http.request", "body": body.read(), "more_body": False}

    return replayed
