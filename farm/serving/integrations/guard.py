"""Whether an answer may go on to its reader."""

from functools import partial
from typing import NamedTuple

from fastapi import Request

from farm.inputs.rows import Fields
from farm.runs.decision import Decision
from farm.runs.results import Sentence, sentences_of
from farm.serving.http.calls import FAILURES, for_the_client, service_of, while_it_waits

# An honest refusal asserts nothing, so it is `unchecked`.
_PASSING = (Decision.ACCEPTED, Decision.UNCHECKED)


class Guarded(NamedTuple):
    passes: bool
    reason: str
    """It has no text of the answer or the evidence, so the answer's reader may see it."""
    doubted: tuple[Sentence, ...] = ()


async def guard(request: Request, row: Fields, documents: str | None) -> Guarded:
    """A failure is an ordinary reply that does not pass, since a client may be set to ignore errors."""
    service = await service_of(request)
    work = service.work_for(request.state.client)
    try:
        verdict = await while_it_waits(request, work, partial(service.check, work, row, documents, keep=False))
    except FAILURES as error:
        return Guarded(False, f"The answer could not be checked: {for_the_client(request, error)}")
    doubted = tuple(each for each in sentences_of(verdict) if each.decision not in _PASSING)
    return Guarded(verdict.decision in _PASSING, f"{verdict.decision}: {verdict.reason}", doubted)
