"""Puts the routes, the integrations and the middleware together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import metadata

from anyio import to_thread
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPBearer

from farm.serving.http import routes
from farm.serving.http.admission import AdmissionMiddleware, Rooms
from farm.serving.http.auth import AuthMiddleware
from farm.serving.http.calls import FAILURES, for_the_client
from farm.serving.http.schemas import errors
from farm.serving.integrations import litellm, promptfoo
from farm.serving.limits import MAX_HEARINGS, MAX_REQUESTS_OF_ALL, refusal
from farm.serving.service import Service
from farm.serving.tokens import Tokens


def make_app(service: Service, tokens: Tokens) -> FastAPI:
    app = FastAPI(
        title="Astral Farm",
        version=metadata.version("astral-farm"),
        docs_url=None,
        redoc_url=None,
        lifespan=_with_threads,
    )
    app.state.service, app.state.rooms, app.state.conversations = service, Rooms(), litellm.recent_conversations()
    for router in (routes.router, litellm.router, promptfoo.router):
        app.include_router(router, dependencies=[Depends(HTTPBearer(auto_error=False))], responses=errors(401, 503))
    app.get("/healthz")(healthz)
    app.get("/", include_in_schema=False)(_to_the_docs)
    for kind in FAILURES:
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(AdmissionMiddleware, app.state.rooms)
    app.add_middleware(AuthMiddleware, service, tokens)
    return app


async def healthz() -> dict[str, str]:
    """Answers `{"status": "ok"}`, and needs no token."""
    return {"status": "ok"}


async def _to_the_docs() -> Response:
    return RedirectResponse("docs")


async def _refuse(request: Request, error: Exception) -> Response:
    failure = for_the_client(request, error)
    return refusal(failure.status, str(failure))


@asynccontextmanager
async def _with_threads(_: FastAPI) -> AsyncIterator[None]:
    to_thread.current_default_thread_limiter().total_tokens = 2 * (MAX_REQUESTS_OF_ALL + MAX_HEARINGS)
    yield
