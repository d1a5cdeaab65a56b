"""Stand-alone proofs that a member broke the protocol. Each rests on that member's own signatures alone."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from committee.chain import Block, CounterRef, Signature, counters_hash
from committee.codec import Document
from committee.signing import Scope
from committee.statements import Excerpt, Kind, Statement
from committee.tally import CLAIM_KINDS
from evidence_store.decision import Decision


class Offence(StrEnum):
    VOTE_EQUIVOCATION = "vote equivocation"
    SEMANTIC_EQUIVOCATION = "semantic equivocation"
    INVALID_POINTER = "invalid evidence pointer"
    CENSORSHIP = "CounterQC censorship"


def points_nowhere(statement: Statement, decision: Decision) -> bool:
    """It cites a passage that the decision lacks, or acknowledges pointers that are not under their root."""
    if statement.kind is Kind.DA_ACK:
        return not decision.resolves
    cited = statement.passage
    return statement.kind in CLAIM_KINDS and cited is not None and not 0 <= cited < len(decision.evidence_pointers)


@dataclass(frozen=True)
class Accusation:
    offence: Offence
    excerpts: tuple[Excerpt, ...]
    decision: Decision | None = None
    """For an invalid pointer."""
    block: Block | None = None
    counters: tuple[CounterRef, ...] = ()
    """For censorship: the block that was proposed, and its whole counter batch."""

    @property
    def culprit(self) -> int:
        return self.excerpts[0].signer

    def defect(self, scope: Scope) -> str | None:
        pointer, censorship = self.offence is Offence.INVALID_POINTER, self.offence is Offence.CENSORSHIP
        shape = len(self.excerpts), self.decision is not None, self.block is not None
        if shape != (1 if pointer else 2, pointer, censorship) or (self.counters and not censorship):
            return f"it does not have the parts that show {self.offence}"
        if any(excerpt.signer != self.culprit or not scope.accepts(excerpt) for excerpt in self.excerpts):
            return "its statements are not all signed by one member of the roster"
        return None if self._shows_offence() else f"what was signed is no {self.offence}"

    def _shows_offence(self) -> bool:
        first, second = self.excerpts[0], self.excerpts[-1]
        one, other = first.statement, second.statement
        if self.decision is not None:
            return one.subject == self.decision.hash and points_nowhere(one, self.decision)
        if first.view != second.view:
            return False
        if self.block is not None:
            return (
                (one.kind, other.kind, other.subject) == (Kind.WILL_INCLUDE, Kind.PROPOSE, self.block.hash)
                and self.block.counters == counters_hash(self.counters)
                and (one.subject, one.filer, one.passage) not in self.counters
            )
        if self.offence is Offence.VOTE_EQUIVOCATION:
            return one.kind is other.kind and one.kind in (Kind.PROPOSE, Kind.VOTE) and one.subject != other.subject
        same_slot = (first.height, one.subject, one.slot) == (second.height, other.subject, other.slot)
        return same_slot and one.kind in CLAIM_KINDS and one != other


class MisbehaviourProof(Document):
    format: str = "astral-misbehaviour"
    version: int
    """That of its run."""
    culprit: str
    roster: bytes
    instance: bytes
    accusation: Accusation

    @classmethod
    def of(cls, accusation: Accusation, scope: Scope) -> Self:
        name = scope.roster.members[accusation.culprit].name
        return cls(
            version=scope.version,
            culprit=name,
            roster=scope.roster.hash,
            instance=scope.instance,
            accusation=accusation,
        )


class MisbehaviourLog:
    """One proof of each offence against each member. A second would show nothing more."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._proven: dict[tuple[int, Offence], Accusation] = {}
        self._reported = 0

    @property
    def proven(self) -> list[Accusation]:
        return list(self._proven.values())

    def has(self, seat: int, offence: Offence) -> bool:
        return (seat, offence) in self._proven

    def add(self, accusation: Accusation) -> None:
        is_new = accusation.excerpts and not self.has(accusation.culprit, accusation.offence)
        if is_new and accusation.defect(self._scope) is None:
            self._proven[accusation.culprit, accusation.offence] = accusation

    def take_new(self) -> list[Accusation]:
        new, self._reported = self.proven[self._reported :], len(self._proven)
        return new


class EquivocationDetector:
    """Remembers recent proposals and votes, to catch a member that signs two for one view."""

    def __init__(self, reach: int, misbehaviour: MisbehaviourLog) -> None:
        """Only views within `reach` of the current one are kept."""
        self._reach = reach
        self._misbehaviour = misbehaviour
        self._by_view: dict[int, dict[tuple[Kind, int], tuple[Signature, Block]]] = {}

    def note(self, kind: Kind, signature: Signature, block: Block, current_view: int) -> None:
        """The signature has been verified."""
        if abs(block.view - current_view) > self._reach:
            return
        if block.view not in self._by_view:
            self._by_view = {view: seen for view, seen in self._by_view.items() if view >= current_view - self._reach}
        seen = self._by_view.setdefault(block.view, {})
        earlier, its_block = seen.setdefault((kind, signature.signer), (signature, block))
        if its_block != block:
            excerpts = earlier.excerpt(kind, its_block), signature.excerpt(kind, block)
            self._misbehaviour.add(Accusation(Offence.VOTE_EQUIVOCATION, excerpts))
