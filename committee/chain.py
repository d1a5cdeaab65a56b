"""Blocks, their quorum certificates, and the three-chain rule that commits them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from committee.signing import Scope
from committee.statements import Ballot, Excerpt, Kind, Statement
from evidence_store.hashing import digest
from evidence_store.merkle import EMPTY_ROOT


class CounterRef(NamedTuple):
    """Names a certified counter in a block's counter batch."""

    subject: bytes
    filer: int
    passage: int


def counters_hash(counters: Sequence[CounterRef]) -> bytes:
    return digest("astral/counters", list(counters))


NO_COUNTERS = counters_hash(())


@dataclass(frozen=True)
class Block:
    """A header. `payload` is the Merkle root over the hashes of `size` decision objects."""

    height: int
    view: int
    parent: bytes
    parent_view: int
    payload: bytes
    size: int
    counters: bytes = NO_COUNTERS

    @cached_property
    def hash(self) -> bytes:
        place = self.height, self.view, self.parent, self.parent_view
        return digest("astral/block", (*place, self.payload, self.size, self.counters))

    def extends(self, parent: "Block") -> bool:
        link = (self.parent, self.parent_view, self.height)
        return link == (parent.hash, parent.view, parent.height + 1) and self.view > parent.view


@dataclass(frozen=True, slots=True)
class Signature:
    """One seat's signature on a ballot whose only statement proposes a block, votes for it, or gives up on a view."""

    signer: int
    signature: bytes

    def covers(self, kind: Kind, block: Block, scope: Scope) -> bool:
        return scope.accepts(self._ballot(kind, block))

    def excerpt(self, kind: Kind, block: Block) -> Excerpt:
        return self._ballot(kind, block).excerpt(0)

    def _ballot(self, kind: Kind, block: Block) -> Ballot:
        return Ballot(self.signer, block.height, block.view, (Statement(kind, block.hash),), self.signature)


@dataclass(frozen=True)
class BlockQC:
    block: Block
    votes: tuple[Signature, ...]

    def defect(self, scope: Scope) -> str | None:
        if self == GENESIS:
            return None
        where, voters = f"block {self.block.height}", {vote.signer for vote in self.votes}
        if len(voters) < len(self.votes):
            return f"{where} counts a voter twice"
        if len(voters) < scope.roster.q:
            return f"{where} has {len(voters)} votes and needs {scope.roster.q}"
        for vote in self.votes:
            if not vote.covers(Kind.VOTE, self.block, scope):
                return f"the vote of seat {vote.signer} on {where} does not verify"
        return None


GENESIS = BlockQC(Block(0, 0, EMPTY_ROOT, 0, EMPTY_ROOT, 0), ())


@dataclass(frozen=True)
class CommitQC:
    """Certified blocks from the committed one on, ending in three of consecutive views."""

    chain: tuple[BlockQC, ...]

    @property
    def block(self) -> Block:
        return self.chain[0].block

    @property
    def ends_in_three_chain(self) -> bool:
        return len(self.chain) >= 3 and self.chain[-1].block.view == self.chain[-3].block.view + 2

    def defect(self, scope: Scope) -> str | None:
        if not self.ends_in_three_chain:
            return "the chain does not end in three blocks of consecutive views"
        for parent, child in pairwise(self.chain):
            if not child.block.extends(parent.block):
                return f"block {child.block.height} does not extend the block before it"
        return next(filter(None, (qc.defect(scope) for qc in self.chain)), None)


class Chain:
    """Turns valid QCs, in any order, into commits in height order."""

    def __init__(self) -> None:
        self.history = [GENESIS]
        """The QC of each committed block, by height. Those who fell behind are served from it."""
        self.highest = GENESIS
        self._certified: dict[bytes, BlockQC] = {}

    @property
    def committed(self) -> Block:
        return self.history[-1].block

    @property
    def is_behind(self) -> bool:
        return self.branch(self.highest) is None

    def lacks(self, qc: BlockQC) -> bool:
        return qc.block.height > self.committed.height and qc.block.hash not in self._certified

    def add(self, qc: BlockQC) -> list[CommitQC]:
        if not self.lacks(qc):
            return []
        self._certified[qc.block.hash] = qc
        self.highest = max(self.highest, qc, key=lambda each: each.block.view)
        commits: list[CommitQC] = []
        for tip in self._by_height():
            branch = self.branch(tip) or ()
            if CommitQC(branch).ends_in_three_chain:
                commits += (CommitQC(branch[start:]) for start in range(len(branch) - 2))
                self.history += branch[:-2]
        self._certified = {
            key: kept for key, kept in self._certified.items() if kept.block.height > self.committed.height
        }
        return commits

    def branch(self, tip: BlockQC) -> tuple[BlockQC, ...] | None:
        """The blocks after the last commit, up to `tip`. None if one is missing, or they do not lead there."""
        if tip.block == self.committed:
            return ()
        branch = [tip]
        while branch[-1].block.parent != self.committed.hash:
            parent = self._certified.get(branch[-1].block.parent)
            if parent is None:
                return None
            branch.append(parent)
        return tuple(reversed(branch))

    def after(self, height: int, most: int) -> tuple[BlockQC, ...]:
        """What follows a committed height, with the highest QC to tell the reader whether there is more."""
        following = (self.history[height + 1 : height + 1 + most] + self._by_height())[:most]
        return tuple(following if self.highest in following else [*following, self.highest])

    def _by_height(self) -> list[BlockQC]:
        return sorted(self._certified.values(), key=lambda certified: certified.block.height)
