"""The HTTP interface. Handlers that wait run on threads, so /healthz and refusals stay quick."""

import json
from functools import partial
from http import HTTPStatus
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Body, Depends, Query, Request, Response
from fastapi import Path as InPath
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.background import BackgroundTask

from farm.coordinator.remote.wire import CBOR, OUTBOX
from farm.errors import InputError
from farm.inputs.reading import answer_row
from farm.serving.hearings.member import ServedMember
from farm.serving.hearings.parcels import events_of
from farm.serving.hearings.seats import HearingKey
from farm.serving.http.calls import TheService, while_it_waits
from farm.serving.http.docs import docs_page
from farm.serving.http.schemas import (
    AnswerToCheck,
    Assessors,
    CheckedAnswer,
    ClaimsToVerify,
    ClaimToAssess,
    Runs,
    SignedJudgment,
    Verdicts,
    errors,
)
from farm.serving.limits import HttpError

_HASH, _ID = "^[0-9a-f]{64}$", "^[0-9a-f]{32}$"
_HEARING = "/v1/hearings/{roster}/{instance}/{seat}"

router = APIRouter()


async def _hearing_key(
    roster: Annotated[str, InPath(pattern=_HASH, description="The roster's hash.")],
    instance: Annotated[str, InPath(pattern=_ID, description="The run's instance.")],
    seat: Annotated[int, InPath(ge=0, description="The member's place in the roster, from 0.")],
) -> HearingKey:
    return bytes.fromhex(roster), bytes.fromhex(instance), seat


_HearingKey = Annotated[HearingKey, Depends(_hearing_key)]
_RunName = Annotated[str, InPath(pattern=_ID, description="As /v1/verify or /v1/runs gave it.")]


async def _hearing(request: Request, service: TheService, key: _HearingKey) -> ServedMember:
    if (hearing := service.hearings.open.get(key)) is None or hearing.client != request.state.client:
        raise HttpError(HTTPStatus.NOT_FOUND, "this client has no such hearing open")
    return hearing


_Hearing = Annotated[ServedMember, Depends(_hearing)]


def _json(document: Any) -> Response:
    return Response(document if isinstance(document, str) else json.dumps(document), media_type="application/json")


@router.post("/v1/check", response_model=CheckedAnswer, responses=errors(400, 404, 409, 413, 422, 429))
async def check(request: Request, service: TheService, body: AnswerToCheck) -> Response:
    """The verdict on one answer, sentence by sentence. An answer that cannot be checked is an error."""
    work, row = service.work_for(request.state.client), answer_row(body.answer, body.evidence, body.question)
    verdict = await while_it_waits(request, work, partial(service.check, work, row, body.documents, keep=body.keep))
    reply = _json(verdict.as_json | {"run": work.name if body.keep else None})
    reply.background = BackgroundTask(service.runs.flush, work.client, work.name) if body.keep else None
    return reply


@router.post("/v1/verify", response_model=Verdicts, responses=errors(400, 404, 409, 413, 422, 429))
async def verify(request: Request, service: TheService, body: ClaimsToVerify) -> Response:
    """Signed verdicts on many rows. If the client leaves first, the work stops and nothing is kept."""
    work = service.work_for(request.state.client)

    def answer() -> Response:
        verdicts = service.verify(work, body.claims, body.documents, body.hints)
        return _json({"verdicts": [row.as_json for row in verdicts], "run": work.name})

    reply = await while_it_waits(request, work, answer)
    reply.background = BackgroundTask(service.runs.flush, work.client, work.name)
    return reply


@router.get("/v1/runs")
def list_runs(request: Request, service: TheService) -> Runs:
    """This client's runs, finished or not."""
    return Runs(runs=service.runs.listing(request.state.client))


@router.get("/v1/runs/{run}/bundles/{claim_id:path}", responses=errors(404, 409, 422))
async def get_bundle(
    request: Request, service: TheService, run: _RunName, claim_id: Annotated[str, InPath(description="The row's id.")]
) -> Response:
    """One verdict's bundle: a JSON file that `astral audit` checks offline against the roster."""

    def answer() -> Response:
        found = service.runs.finished(client, run)
        try:
            return _json(found.bundle(found.row(claim_id)).to_json())
        except InputError as error:
            raise HttpError(HTTPStatus.NOT_FOUND, "the run has no claim with that id") from error

    client, rooms = request.state.client, request.app.state.rooms
    size = sum(path.stat().st_size for path in service.runs.existing(client, run).glob("*/*"))
    async with rooms.fitting(size).taken(client, size):
        return await to_thread.run_sync(answer)


@router.delete("/v1/runs/{run}", status_code=HTTPStatus.NO_CONTENT, responses=errors(404, 422))
def delete_run(request: Request, service: TheService, run: _RunName) -> None:
    """Remove a run with its claims and evidence. One that is still going on is stopped."""
    service.delete_run(request.state.client, run)


@router.post("/v1/assess", response_model=SignedJudgment, responses=errors(400, 404, 413, 422, 429))
async def assess(request: Request, service: TheService, body: ClaimToAssess) -> Response:
    """One member's signed judgment, without the committee."""
    work, row = service.work_for(request.state.client), body.model_dump(include={"id", "claim", "evidence"})
    return _json(await while_it_waits(request, work, partial(service.assess, work, body.assessor, row, body.passage)))


@router.get("/v1/assessors", response_model=Assessors)
async def list_assessors(service: TheService) -> Response:
    """The members for hire, and the one policy that they sign under."""
    assessors = [seat.model_dump(mode="json", exclude={"url"}) for seat in service.assessors.values()]
    return _json({"assessors": assessors, "policy": service.policy.hash.hex()})


@router.get("/v1/roster")
async def get_roster(service: TheService) -> Response:
    """The roster behind /v1/verify, for `astral audit`. An auditor should get it by a way that it trusts."""
    return _json(service.roster.to_json())


@router.put(_HEARING, status_code=HTTPStatus.NO_CONTENT, responses=errors(403, 409, 422, 429))
def open_hearing(
    request: Request,
    service: TheService,
    key: _HearingKey,
    policy: Annotated[str, Query(pattern=_HASH, description="The policy's hash.")],
    version: Annotated[int | None, Query(description="The version of the rules that the run follows.")] = None,
) -> None:
    """Seat a member in a run of an approved roster. `astral verify` makes this call and the next three for you."""
    service.hearings.seat(request.state.client, key, bytes.fromhex(policy), version)


@router.post(_HEARING, status_code=HTTPStatus.NO_CONTENT, responses=errors(400, 403, 404, 413, 422, 429))
async def tell_member(
    request: Request, service: TheService, key: _HearingKey, parcel: Annotated[bytes, Body(media_type=CBOR)]
) -> None:
    """Hand it a CBOR list of messages, as its coordinator or as a peer."""
    if (peer := request.state.peer) is None:
        await _hearing(request, service, key)

    def tell() -> None:
        for event, size in events_of(parcel, is_from_a_peer=peer is not None):
            service.hearings.tell(key, peer, event, size)

    await to_thread.run_sync(tell)


@router.get(_HEARING, responses=errors(404, 422))
def listen_to_member(hearing: _Hearing) -> Response:
    """What it has sent since the last call, in CBOR. The call waits up to half a second for something."""
    return Response(OUTBOX.dumps(hearing.collect()), media_type=CBOR)


@router.delete(_HEARING, status_code=HTTPStatus.NO_CONTENT, responses=errors(404, 422))
async def close_hearing(hearing: _Hearing) -> None:
    """Let it go. It remembers what it signed."""
    hearing.close()


@router.get("/metrics")
async def metrics(service: TheService) -> Response:
    """Figures for Prometheus, as text."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/docs", include_in_schema=False)
def page(request: Request, service: TheService) -> Response:
    assessors = [seat.name for seat in service.assessors.values()]
    return HTMLResponse(docs_page(request.app.openapi(), assessors, service.documents.names))
