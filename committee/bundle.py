"""One claim's verdict with all that it rests on, as a JSON document."""

from dataclasses import dataclass

from pydantic import JsonValue

from committee.chain import CommitQC
from committee.codec import Document
from committee.statements import Kind, Span, Statement
from committee.tally import Outcome
from evidence_store.decision import Decision
from evidence_store.merkle import Inclusion
from evidence_store.snapshot import Snapshot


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

    def about(self, subject: bytes) -> Statement:
        return Statement(self.kind, subject, self.filer, self.passage, self.confidence, self.set_aside)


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
    version: int = 1
    id: str
    outcome: Outcome
    certified: bool
    reason: str
    certificates: tuple[str, ...]
    roster: bytes
    """Only the roster's hash: an audit must get the roster itself from someone it trusts."""
    instance: bytes
    policy: dict[str, JsonValue]
    proof: Proof | None
    """None for an unusable row, which never reached the committee."""
