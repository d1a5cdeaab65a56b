"""What goes between a served member, its coordinator and its peers."""

from contextlib import suppress
from dataclasses import dataclass

from pydantic import TypeAdapter

from committee.codec import Cbor, FormatError, Tagged
from committee.events import Batch, Retire
from committee.messages import Message
from committee.signing import Scope

MAX_BODY_BYTES = 32 * 2**20
CBOR = "application/octet-stream"
# A peer's bearer token starts so. It is a signature, and opens one hearing of one member.
PEER = "peer."

MESSAGES: Tagged[Message] = Tagged(Message)
ORDERS: Tagged[Message | Batch | Retire] = Tagged(Message | Batch | Retire)
PARCEL = Cbor(TypeAdapter(list[bytes]))


@dataclass(frozen=True)
class Outbox:
    is_busy: bool
    """Its model is at work, or a challenge window is running."""
    sent: list[tuple[int | None, bytes]]
    """Each message with the seat that it is for."""


OUTBOX = Cbor(TypeAdapter(Outbox))


def hearing_path(scope: Scope, seat: int) -> str:
    return f"/v1/hearings/{scope.roster.hash.hex()}/{scope.instance.hex()}/{seat}"


def peer_of(token: str, scope: Scope, recipient: int) -> int | None:
    with suppress(ValueError):
        sender, signature = token.removeprefix(PEER).split(".")
        if int(sender) != recipient and scope.verifies(
            int(sender), scope.greeting(recipient), bytes.fromhex(signature)
        ):
            return int(sender)
    return None


def readable(data: bytes) -> Message | None:
    try:
        return MESSAGES.loads(data)
    except FormatError:
        return None
