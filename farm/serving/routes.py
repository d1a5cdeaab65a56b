"""The HTTP interface. Handlers that wait run on threads, so /healthz and refusals stay quick."""

import json
import shutil
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Body, Depends, FastAPI, Query, Request, Response
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from jinja2 import Template
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from committee.codec import FormatError
from committee.events import Batch
from farm.coordinator.remote.wire import CBOR, MESSAGES, ORDERS, OUTBOX, PARCEL, SentBatch
from farm.errors import FarmError, InputError
from farm.serving.auth import AuthMiddleware, refusal
from farm.serving.member import MAX_OPEN_BLOCKS, ServedMember
from farm.serving.service import MAX_CLAIMS, MAX_HEARINGS, MAX_QUEUED_REQUESTS, HearingKey, HttpError, Service
from farm.serving.tokens import Tokens

_HASH, _ID = "^[0-9a-f]{64}$", "^[0-9a-f]{32}$"
_CLAIM = {"id": "1", "claim": "Venus has no moons.", "evidence": ["No moon orbits Venus."]}
_HEARING = "/v1/hearings/{roster}/{instance}/{seat}"
router = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))])


class ClaimsToVerify(BaseModel):
    claims: list[Any] = Field(
        min_length=1, examples=[[_CLAIM]], description=f"Up to {MAX_CLAIMS} rows. An unusable one comes back `invalid`."
    )


class ClaimToAssess(BaseModel):
    assessor: str = Field(description="A name from /v1/assessors")
    id: str = "0"
    claim: str
    evidence: str | list[str | dict[str, Any]]
    passage: int | None = Field(None, ge=0, description="To triage a counter that cites this passage, counted from 0")


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _hearing_key(
    roster: Annotated[str, InPath(pattern=_HASH)],
    instance: Annotated[str, InPath(pattern=_ID)],
    seat: Annotated[int, InPath(ge=0)],
) -> HearingKey:
    return bytes.fromhex(roster), bytes.fromhex(instance), seat


_Service = Annotated[Service, Depends(_service)]
_HearingKey = Annotated[HearingKey, Depends(_hearing_key)]
_RunName = Annotated[str, InPath(pattern=_ID)]


async def _hearing(request: Request, service: _Service, key: _HearingKey) -> ServedMember:
    hearing = service.hearing(key)
    if hearing is None or (request.state.peer is None and hearing.client != request.state.client):
        raise HttpError(HTTPStatus.NOT_FOUND, "this client has no such hearing open")
    return hearing


_Hearing = Annotated[ServedMember, Depends(_hearing)]


def _json(document: Any) -> Response:
    return Response(document if isinstance(document, str) else json.dumps(document), media_type="application/json")


@router.get("/v1/assessors")
async def list_assessors(service: _Service) -> Response:
    """The members for hire, and the one policy that they sign under."""
    assessors = [seat.model_dump(mode="json", exclude={"url"}) for seat in service.assessors.values()]
    return _json({"assessors": assessors, "policy": service.policy.hash.hex()})


@router.get("/v1/roster")
async def get_roster(service: _Service) -> Response:
    """The roster behind /v1/verify. An auditor should get it by a way that it trusts."""
    return _json(service.roster.to_json())


@router.post("/v1/verify")
def verify(request: Request, service: _Service, body: ClaimsToVerify) -> Response:
    """Signed verdicts from this server's committee, in order, and the run that holds their bundles."""
    run, verdicts = service.verify(request.state.client, body.claims)
    return _json({"verdicts": [row.as_json for row in verdicts], "run": run})


@router.get("/v1/runs/{run}/bundles/{claim_id:path}")
def get_bundle(request: Request, service: _Service, run: _RunName, claim_id: str) -> Response:
    """One verdict's bundle, for `astral audit`."""
    found = service.run_of(request.state.client, run)
    try:
        return _json(found.bundle(found.row(claim_id)).to_json())
    except InputError as error:
        raise HttpError(HTTPStatus.NOT_FOUND, "the run has no claim with that id") from error


@router.delete("/v1/runs/{run}", status_code=HTTPStatus.NO_CONTENT)
def delete_run(request: Request, service: _Service, run: _RunName) -> None:
    """Remove a run, with its claims and evidence."""
    shutil.rmtree(service.run_of(request.state.client, run).folder, ignore_errors=True)


@router.post("/v1/assess")
def assess(service: _Service, body: ClaimToAssess) -> Response:
    """One assessor's judgment, signed over the deterministic CBOR of `["astral/assessment", judgment]`."""
    return _json(service.assess(body.assessor, body.model_dump(include={"id", "claim", "evidence"}), body.passage))


@router.put(_HEARING, status_code=HTTPStatus.NO_CONTENT)
def open_hearing(
    request: Request, service: _Service, key: _HearingKey, policy: Annotated[str, Query(pattern=_HASH)]
) -> None:
    """Seat a member in a run of an approved roster."""
    service.open_hearing(request.state.client, key, bytes.fromhex(policy))


@router.post(_HEARING, status_code=HTTPStatus.NO_CONTENT)
def tell_member(request: Request, hearing: _Hearing, parcel: Annotated[bytes, Body(media_type=CBOR)]) -> None:
    """Hand it messages; or as its coordinator, batches too."""
    peer = request.state.peer
    try:
        events = [((ORDERS if peer is None else MESSAGES).loads(data), len(data)) for data in PARCEL.loads(parcel)]
    except FormatError as error:
        raise HttpError(HTTPStatus.BAD_REQUEST, str(error)) from error
    for sent, size in events:
        event = sent.batch if isinstance(sent, SentBatch) else sent
        if isinstance(event, Batch):
            if len(hearing.open_blocks | {event.tree.root}) > MAX_OPEN_BLOCKS:
                raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, f"a hearing takes {MAX_OPEN_BLOCKS} blocks at a time")
            hearing.open_blocks.add(event.tree.root)
        if not hearing.offer(peer, event, size):
            raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, "the member has too much unread")


@router.get(_HEARING)
def listen_to_member(hearing: _Hearing) -> Response:
    """What it has sent since the last call. It waits up to half a second for something."""
    return Response(OUTBOX.dumps(hearing.collect()), media_type=CBOR)


@router.delete(_HEARING, status_code=HTTPStatus.NO_CONTENT)
async def close_hearing(hearing: _Hearing) -> None:
    """Let it go. It remembers what it signed."""
    hearing.close()


@router.get("/metrics")
async def metrics(service: _Service) -> Response:
    """For Prometheus."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/docs", include_in_schema=False)
def page(request: Request) -> Response:
    # Swagger's page would load its code from another host.
    template = Template(Path(__file__).with_name("docs.html").read_text(encoding="utf-8"), autoescape=True)
    return HTMLResponse(template.render(request.app.openapi()))


async def healthz() -> dict[str, str]:
    """Needs no token."""
    return {"status": "ok"}


@asynccontextmanager
async def _with_threads(_: FastAPI) -> AsyncIterator[None]:
    to_thread.current_default_thread_limiter().total_tokens = 2 * (MAX_QUEUED_REQUESTS + MAX_HEARINGS)
    yield


def make_app(service: Service, tokens: Tokens) -> FastAPI:
    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, HttpError):
            return refusal(error.status, str(error))
        if isinstance(error, RequestValidationError):
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:3])
            return refusal(HTTPStatus.UNPROCESSABLE_ENTITY, "; ".join(faults))
        # The cause may name this machine's files, which are no client's business.
        service.note(f"{request.url.path} failed: {error}")
        return refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the server could not finish this; its log says why")

    app = FastAPI(
        title="Astral Farm",
        version=metadata.version("astral-farm"),
        docs_url=None,
        redoc_url=None,
        lifespan=_with_threads,
    )
    app.state.service = service
    app.get("/healthz")(healthz)
    app.include_router(router)
    for kind in (HttpError, RequestValidationError, FarmError, FormatError, OSError, sqlite3.DatabaseError):
        app.add_exception_handler(kind, refuse)
    app.add_middleware(AuthMiddleware, service, tokens)
    return app
