"""What members say, and the ballots that carry it under one signature."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

from pydantic import SerializerFunctionWrapHandler, WrapSerializer

from evidence_store.hashing import encode, hash_bytes
from evidence_store.merkle import Inclusion, MerkleTree

_ID_BYTES = 16


class Kind(StrEnum):
    PROPOSE = "PROPOSE"
    VOTE = "VOTE"
    TIMEOUT = "TIMEOUT"
    WILL_INCLUDE = "WILL_INCLUDE"
    DA_ACK = "DA_ACK"
    PASS = "PASS"
    FAIL = "FAIL"
    UNSURE = "UNSURE"
    ABSTAIN = "ABSTAIN"
    UNCHECKED = "UNCHECKED"
    COUNTER = "COUNTER"
    NO_COUNTER = "NO_COUNTER"
    FRAUD = "FRAUD"
    CWIT = "CWIT"
    COUNTER_SUSTAIN = "COUNTER_SUSTAIN"
    COUNTER_REJECT = "COUNTER_REJECT"
    NO_CHALLENGE = "NO_CHALLENGE"
    DISSENT = "DISSENT"
    """In place of NO_CHALLENGE: the member has seen a counter sustained on this claim, in this run or another."""
    SEAL = "SEAL"
    CLOSE = "CLOSE"


ATTESTATIONS = (Kind.PASS, Kind.FAIL, Kind.UNSURE)
FILINGS = (Kind.COUNTER, Kind.NO_COUNTER)
TRIAGE_VOTES = (Kind.COUNTER_SUSTAIN, Kind.COUNTER_REJECT)
CLOSINGS = (Kind.NO_CHALLENGE, Kind.DISSENT)
ANSWERS = (*ATTESTATIONS, Kind.ABSTAIN, Kind.UNCHECKED)
_ALTERNATIVES = ANSWERS, FILINGS, TRIAGE_VOTES, CLOSINGS
_FIRST_ALTERNATIVE = {kind: group[0] for group in _ALTERNATIVES for kind in group}


def attestation_of(supports: bool, confidence: int, tau: int) -> Kind:
    if not supports:
        return Kind.FAIL
    return Kind.PASS if confidence >= tau else Kind.UNSURE


class Counter(NamedTuple):
    """An objection to a claim: the seat that filed it, and the index of the passage that it cites."""

    filer: int
    passage: int


class Span(NamedTuple):
    """Characters of a passage's titled text, from `start` up to `end`."""

    passage: int
    start: int
    end: int


def spans_fit(spans: Sequence[Span], lengths: Sequence[int]) -> bool:
    """Inside passages of these lengths, in order and apart. So the evidence bounds how many there are."""
    inside = all(0 <= at < len(lengths) and 0 <= start < end <= lengths[at] for at, start, end in spans)
    return inside and all((a.passage, a.end) <= (b.passage, b.start) for a, b in pairwise(spans))


class Finding(StrEnum):
    """What a member found in the evidence, or why it could not read it."""

    SUPPORTED = "supported"
    MISMATCH = "mismatch"
    """Its model found support, but the evidence has another number, sign, unit or comparison."""
    CONTRADICTED = "contradicted"
    SILENT = "silent"
    LANGUAGE = "language"
    CHARACTERS = "characters"
    SPLIT = "split"
    """The member would cut the text into other sentences."""
    NO_CLAIM = "no claim"
    """The text asserts nothing."""


FINDINGS = {
    **dict.fromkeys((Kind.PASS, Kind.UNSURE), (Finding.SUPPORTED, Finding.MISMATCH)),
    Kind.FAIL: (Finding.CONTRADICTED, Finding.SILENT),
    Kind.ABSTAIN: (Finding.LANGUAGE, Finding.CHARACTERS, Finding.SPLIT),
}


class Grounds(NamedTuple):
    """What a vote rests on: its finding, the span that shows it, and all that the member read."""

    finding: Finding
    quote: Span | None = None
    read: tuple[Span, ...] = ()

    def fit(self, passage: int | None, lengths: Sequence[int]) -> bool:
        """The spans are in the evidence, and the quote is a part of the cited passage that was read."""
        if (quote := self.quote) is None:
            return spans_fit(self.read, lengths)
        was_read = any(at == quote.passage and start <= quote.start < quote.end <= end for at, start, end in self.read)
        return was_read and quote.passage == passage and spans_fit(self.read, lengths)


Slot = tuple[Kind, int | Counter | None]


def slot(kind: Kind, filer: int | None = None, passage: int | None = None) -> Slot:
    """A member has one say in each slot of a subject. Two different ones are equivocation."""
    if kind in TRIAGE_VOTES and filer is not None and passage is not None:
        return Kind.COUNTER_SUSTAIN, Counter(filer, passage)
    return _FIRST_ALTERNATIVE.get(kind, kind), None if kind is Kind.COUNTER else filer


class Statement(NamedTuple):
    kind: Kind
    subject: bytes
    """The hash of a decision object; for PROPOSE and VOTE, of a block; for TIMEOUT, empty.

    For SEAL it is the root of a block's votes, and for CLOSE the hash of a closing statement.
    """
    filer: int | None = None
    passage: int | None = None
    confidence: int | None = None
    set_aside: tuple[Span, ...] = ()
    grounds: Grounds | None = None

    @property
    def needs_version_2(self) -> bool:
        return self.grounds is not None or self.kind in (Kind.UNCHECKED, Kind.DISSENT)

    @property
    def slot(self) -> Slot:
        return slot(self.kind, self.filer, self.passage)

    @property
    def counter(self) -> Counter | None:
        return None if self.filer is None or self.passage is None else Counter(self.filer, self.passage)

    @property
    def leaf(self) -> bytes:
        if (grounds := self.grounds) is None:
            return encode((str(self.kind), *self[1:-1]))
        return encode((str(self.kind), *self[1:-1], (str(grounds.finding), *grounds[1:])))


def _as_in_its_leaf(statement: Statement, write: SerializerFunctionWrapHandler) -> Any:
    return write(statement)[: -1 if statement.grounds is None else None]


@dataclass(frozen=True)
class Excerpt:
    """One statement of a ballot, with all that it takes to check it without the others."""

    signer: int
    height: int
    view: int
    statement: Annotated[Statement, WrapSerializer(_as_in_its_leaf)]
    inclusion: Inclusion
    root: bytes
    size: int
    signature: bytes

    @property
    def statements(self) -> tuple[Statement, ...]:
        return (self.statement,)

    @property
    def leaves(self) -> list[bytes]:
        return [self.statement.leaf]

    @property
    def id(self) -> bytes:
        return hash_bytes(self.signature + self.statement.leaf)[:_ID_BYTES]

    def excerpt(self, _: int) -> "Excerpt":
        return self


@dataclass(frozen=True)
class Ballot:
    """All that one member says about one block's claims in one step."""

    signer: int
    height: int
    view: int
    statements: tuple[Statement, ...]
    signature: bytes

    @cached_property
    def leaves(self) -> list[bytes]:
        return [statement.leaf for statement in self.statements]

    @cached_property
    def tree(self) -> MerkleTree:
        return MerkleTree(self.leaves)

    @cached_property
    def id(self) -> bytes:
        return hash_bytes(self.signature)[:_ID_BYTES]

    @cached_property
    def readings(self) -> dict[object, Any]:
        """What a block's tally made of this ballot, kept so that members in one process read it once between them."""
        return {}

    def excerpt(self, at: int) -> Excerpt:
        path = self.tree.prove(at), self.tree.root, self.tree.size
        return Excerpt(self.signer, self.height, self.view, self.statements[at], *path, self.signature)


Signed = Ballot | Excerpt
