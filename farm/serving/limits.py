"""What the server takes, and how it refuses the rest."""

import json
from collections.abc import Mapping
from http import HTTPStatus

from starlette.responses import Response

MAX_CLAIMS, MAX_SENTENCES, MAX_JSON_VALUES = 1000, 20_000, 200_000
MAX_MESSAGES, MAX_CBOR_VALUES, MAX_CBOR_LENGTH = 1024, 1_000_000, 2**16
# For one client. A client with nothing waiting is always let in.
MAX_QUEUED_REQUESTS, MAX_QUEUED_CLAIMS, MAX_QUEUED_BYTES = 128, 8000, 256 * 2**20
MAX_REQUESTS_OF_ALL = 512
MAX_HEARINGS, MAX_HEARINGS_A_CLIENT, MAX_OPEN_BLOCKS, MAX_HEARING_BYTES = 64, 32, 32, 128 * 2**20
STALL_SECONDS, LEAST_BYTES_A_SECOND = 10, 16 * 2**10


class HttpError(Exception):
    """Its message is for the client."""

    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def refusal(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    retry = {"Retry-After": "1"} if status == HTTPStatus.TOO_MANY_REQUESTS else {}
    return Response(json.dumps({"detail": cause}), status, {**retry, **(headers or {})}, "application/json")
