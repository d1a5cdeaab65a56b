"""One claim's verdict with all that it rests on, as a JSON document."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import JsonValue, SerializerFunctionWrapHandler, model_serializer, model_validator

from committee.chain import CommitQC
from committee.codec import UNLESS_NONE, VERSION, Document
from committee.statements import Finding, Grounds, Kind, Span, Statement
from committee.tally import Outcome
from evidence_store.decision import Decision
from evidence_store.merkle import Inclusion
from evidence_store.snapshot import Snapshot

BASIS = ("score", "quote", "finding")
"""What a verdict has from version 2 on."""


@dataclass(frozen=True, slots=True)
class SignedStatement:
    """A statement on the bundle's decision, its path up its ballot, and the ballot's signature."""

    signer: bytes
    kind: Kind
    filer: int | None
    passage: int | None
    confidence: int | None
    set_aside: tuple[Span, ...]
    inclusion: Inclusion
    ballot_root: bytes
    ballot_size: int
    signature: bytes
    grounds: Annotated[Grounds | None, UNLESS_NONE] = None

    def about(self, subject: bytes) -> Statement:
        return Statement(self.kind, subject, self.filer, self.passage, self.confidence, self.set_aside, self.grounds)


@dataclass(frozen=True, slots=True)
class Proof:
    decision: Decision
    evidence: Snapshot
    commit: CommitQC
    inclusion: Inclusion
    """The path from the decision to the committed block's payload root."""
    statements: tuple[SignedStatement, ...]


class Bundle(Document):
    format: str = "astral-bundle"
    version: int = VERSION
    id: str
    outcome: Outcome
    certified: bool
    reason: str
    score: float | None = None
    quote: str | None = None
    finding: Finding | None = None
    certificates: tuple[str, ...]
    roster: bytes
    """Only the roster's hash: an audit must get the roster itself from someone it trusts."""
    instance: bytes
    policy: dict[str, JsonValue]
    proof: Proof | None
    """None for an unusable row, which never reached the committee."""

    @model_validator(mode="after")
    def _version_1_has_no_grounds(self) -> Self:
        statements = self.proof.statements if self.proof else ()
        if self.version == 1 and any(statement.grounds for statement in statements):
            raise ValueError("a statement of version 1 has no grounds")
        return self

    @model_serializer(mode="wrap")
    def _keys_of_its_version(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in write(self).items() if self.version > 1 or key not in BASIS}
