"""What goes between a served member, its coordinator and its peers."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from pydantic import TypeAdapter

from committee.chain import CommitQC
from committee.codec import Cbor, FormatError, Tagged
from committee.events import Batch, Forwarded, Retire
from committee.messages import Message
from committee.sealing import Closing, Sealing
from committee.signing import Scope
from evidence_store.decision import Case, Decision
from evidence_store.response import Response
from evidence_store.snapshot import Snapshot

MAX_BODY_BYTES = 32 * 2**20
CBOR = "application/octet-stream"
# A peer's bearer token starts so. It is a signature, and opens one hearing of one member.
PEER = "peer."


@dataclass(frozen=True)
class SentBatch:
    """A batch in which the sentences of a row give their evidence and their text once."""

    rows: tuple[tuple[str, Snapshot, Response | None, tuple[Decision, ...]], ...]

    @classmethod
    def of(cls, batch: Batch) -> Self:
        rows = ([case for _, case in its] for _, its in groupby(enumerate(batch.cases), lambda e: e[0] - e[1].position))
        return cls(tuple((r[0].id, r[0].snapshot, r[0].response, tuple(case.decision for case in r)) for r in rows))

    @property
    def batch(self) -> Batch:
        return Batch(
            tuple(
                Case(claim_id, decision, snapshot, response, position)
                for claim_id, snapshot, response, decisions in self.rows
                for position, decision in enumerate(decisions)
            )
        )


@dataclass(frozen=True)
class SentBlock:
    commit: CommitQC
    cases: SentBatch

    @property
    def forwarded(self) -> Forwarded:
        return Forwarded(self.commit, self.cases.batch)


MESSAGES: Tagged[Message] = Tagged(Message)
FROM_PEERS: Tagged[Message | SentBlock] = Tagged(Message | SentBlock)
_Order = Message | SentBatch | Sealing | Closing | Retire
ORDERS: Tagged[_Order] = Tagged(_Order)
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
