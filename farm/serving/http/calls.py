"""What the routes share: the service, work that stops when its client leaves, and the words for a failure."""

import asyncio
import sqlite3
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Annotated, Any, TypeVar

from anyio import to_thread
from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError

from committee.codec import FormatError
from farm.errors import FarmError
from farm.serving.limits import HttpError
from farm.serving.service import Service, Work

FAILURES = (HttpError, RequestValidationError, FarmError, FormatError, OSError, sqlite3.DatabaseError)
_NAMED_FAULTS = 5
_Reply = TypeVar("_Reply")


async def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(service_of)]


async def while_it_waits(request: Request, work: Work, task: Callable[[], _Reply]) -> _Reply:
    """The work stops if its client leaves."""

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        work.stop()

    watching = asyncio.create_task(watch())
    try:
        return await to_thread.run_sync(task)
    finally:
        watching.cancel()


def for_the_client(request: Request, error: Exception) -> HttpError:
    """The server's own failures go to its log, since their causes may name this machine's files."""
    if isinstance(error, HttpError):
        return error
    if isinstance(error, RequestValidationError):
        # An unknown key comes first, since it is often why another is missing.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")[:_NAMED_FAULTS]
        return HttpError(HTTPStatus.UNPROCESSABLE_ENTITY, "; ".join(map(_in_words, faults)))
    request.app.state.service.note(f"{request.url.path} failed: {error}")
    return HttpError(HTTPStatus.SERVICE_UNAVAILABLE, "the server could not finish this; its log says why")


def _in_words(fault: Mapping[str, Any]) -> str:
    where = ".".join(map(str, fault["loc"]))
    return f"{where} is not a known key" if fault["type"] == "extra_forbidden" else f"{where}: {fault['msg']}"
