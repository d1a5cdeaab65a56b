"""One claim's verdict with all that it rests on, as a JSON document."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import JsonValue, SerializerFunctionWrapHandler, WrapSerializer, model_serializer, model_validator

from committee.chain import CommitQC
from committee.codec import UNLESS_EMPTY, UNLESS_NONE, VERSION, Document
from committee.rows import SentenceVerdict
from committee.sealing import Certificate
from committee.statements import Finding, Grounds, Kind, Span, Statement
from committee.tally import Outcome
from evidence_store.decision import Case, Decision
from evidence_store.merkle import Inclusion
from evidence_store.response import Response
from evidence_store.snapshot import Snapshot

BASIS = ("score", "quote", "finding", "source", "unheard", "sentences")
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


def _without_empty_additions(snapshot: Snapshot, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
    return {key: value for key, value in write(snapshot).items() if value or key not in ("origins", "gaps")}


Evidence = Annotated[Snapshot, WrapSerializer(_without_empty_additions)]
"""A snapshot in a document. One with no origins or gaps is spelt as in version 1."""


@dataclass(frozen=True, slots=True)
class SentenceProof:
    decision: Decision
    inclusion: Inclusion
    statements: tuple[SignedStatement, ...]
    seal_path: tuple[bytes, ...] | None


@dataclass(frozen=True, slots=True)
class Proof:
    """Its own decision, inclusion and statements are those of the whole claim, or of the response's first sentence."""

    decision: Decision
    evidence: Evidence
    commit: CommitQC
    inclusion: Inclusion
    """The path from the decision to the committed block's payload root."""
    statements: tuple[SignedStatement, ...]
    seal: Annotated[Certificate | None, UNLESS_NONE] = None
    seal_path: Annotated[tuple[bytes, ...] | None, UNLESS_NONE] = None
    """From those statements to the seal's root. Their place is the decision's."""
    response: Annotated[Response | None, UNLESS_NONE] = None
    later_sentences: Annotated[tuple[SentenceProof, ...], UNLESS_EMPTY] = ()

    @property
    def claim(self) -> str:
        return self.decision.claim if self.response is None else self.response.text

    @property
    def sentences(self) -> tuple[SentenceProof, ...]:
        return SentenceProof(self.decision, self.inclusion, self.statements, self.seal_path), *self.later_sentences

    @property
    def needs_version_2(self) -> bool:
        later = self.response, self.evidence.origins, self.evidence.gaps, self.seal, self.seal_path is not None
        return any(later) or any(each.about(b"").needs_version_2 for each in self.statements)

    def cases(self, claim_id: str) -> list[Case]:
        return [
            Case(claim_id, each.decision, self.evidence, self.response, at) for at, each in enumerate(self.sentences)
        ]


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
    source: str | None = None
    unheard: tuple[str, ...] = ()
    sentences: tuple[SentenceVerdict, ...] = ()
    certificates: tuple[str, ...]
    roster: bytes
    """Only the roster's hash: an audit must get the roster itself from someone it trusts."""
    instance: bytes
    policy: dict[str, JsonValue]
    proof: Proof | None
    """None for an unusable row, which never reached the committee."""

    @model_validator(mode="after")
    def _has_nothing_of_a_later_version(self) -> Self:
        if self.version == 1 and self.proof and self.proof.needs_version_2:
            raise ValueError("version 1 has no grounds, sentences, documents or seals")
        if self.version == 2 and self.proof and self.proof.evidence.gaps:
            raise ValueError("version 2 has no gaps")
        return self

    @model_serializer(mode="wrap")
    def _keys_of_its_version(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in write(self).items() if self.version > 1 or key not in BASIS}
