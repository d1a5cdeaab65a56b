"""Blocks, their quorum certificates, and the three-chain rule that commits them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from committee.signing import Scope
from committee.statements import Ballot, Kind, Statement
from evidence_store.hashing import digest
from evidence_store.merkle import EMPTY_ROOT


@dataclass(frozen=True)
class Block:
    """A header. `payload` is the Merkle root over the hashes of `size` decision objects."""

    height: int
    view: int
    parent: bytes
    parent_view: int
    payload: bytes
    size: int

    @cached_property
    def hash(self) -> bytes:
        return digest("astral/block", (self.height, self.view, self.parent, self.parent_view, self.payload, self.size))

    def extends(self, parent: "Block") -> bool:
        link = (self.parent, self.parent_view, self.height)
        return link == (parent.hash, parent.view, parent.height + 1) and self.view > parent.view


@dataclass(frozen=True, slots=True)
class Signature:
    """One seat's signature on a ballot whose only statement proposes a block or votes for it."""

    signer: int
    signature: bytes

    def covers(self, kind: Kind, block: Block, scope: Scope) -> bool:
        statement = Statement(kind, block.hash)
        return scope.accepts(Ballot(self.signer, block.height, block.view, (statement,), self.signature))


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
        self.committed = GENESIS.block
        self._certified: dict[bytes, BlockQC] = {}

    def add(self, qc: BlockQC) -> list[CommitQC]:
        if qc.block.height <= self.committed.height or qc.block.hash in self._certified:
            return []
        self._certified[qc.block.hash] = qc
        commits: list[CommitQC] = []
        for tip in sorted(self._certified.values(), key=lambda certified: certified.block.height):
            branch = self._branch(tip)
            if CommitQC(branch).ends_in_three_chain:
                commits += (CommitQC(branch[start:]) for start in range(len(branch) - 2))
                self.committed = branch[-3].block
        self._certified = {
            key: kept for key, kept in self._certified.items() if kept.block.height > self.committed.height
        }
        return commits

    def _branch(self, tip: BlockQC) -> tuple[BlockQC, ...]:
        """The blocks from the last commit up to `tip`; none while one of them is missing."""
        branch = [tip]
        while branch[-1].block.parent != self.committed.hash:
            parent = self._certified.get(branch[-1].block.parent)
            if parent is None:
                return ()
            branch.append(parent)
        return tuple(reversed(branch))
