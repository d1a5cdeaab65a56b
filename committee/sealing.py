"""What keeps a record whole: a quorum seals who said what on each claim of a block, and then closes the run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat

from committee.chain import Signature
from committee.signing import Scope
from committee.statements import Ballot, Kind, Statement
from committee.tally import Signers
from evidence_store.hashing import digest, encode, hash_bytes
from evidence_store.merkle import MerkleTree

# A closing statement is about the whole run, and belongs to no block or view.
CLOSING_PLACE = (0, 0)


@dataclass(frozen=True)
class Sealing:
    """The coordinator's request to seal a block. It has the signers of each claim, in the block's order."""

    height: int
    signers: tuple[Signers, ...]
    statements: tuple[bytes, ...] = ()
    """From version 3 on, the hash of each claim's whole statements.

    Members do not compare these with what they hold, or one who told them different things could block the seal.
    A hash that stands for no signed statements only makes a record that fails its audit.
    """

    @cached_property
    def tree(self) -> MerkleTree:
        leaves = {each: encode(each) for each in set(self.signers)}
        pairs = zip(self.signers, chain(self.statements, repeat(b"")), strict=False)
        return MerkleTree(leaves[signers] + statements for signers, statements in pairs)

    def covers(self, held: Sequence[Signers]) -> bool:
        """Whether it leaves out nothing of what a member holds."""
        pairs = zip(self.signers, held, strict=True)
        return len(self.signers) == len(held) and all(listed == its or _covers(listed, its) for listed, its in pairs)


def statements_hash(said: Iterable[tuple[int, bytes]]) -> bytes:
    """Of the statements on one claim, each given as its signer's seat and its leaf."""
    return hash_bytes(b"".join(sorted([seat.to_bytes() + leaf for seat, leaf in said])))


def _covers(listed: Signers, held: Signers) -> bool:
    masks = {entry[:3]: int.from_bytes(entry[3], "little") for entry in listed}
    return not any(int.from_bytes(entry[3], "little") & ~masks.get(entry[:3], 0) for entry in held)


@dataclass(frozen=True)
class Closing:
    """The coordinator's request to close a run. Members check the blocks, and take the rest on its word."""

    input: bytes
    rows: int
    blocks: tuple[bytes, ...]

    @cached_property
    def hash(self) -> bytes:
        return digest("astral/closing", (self.input, self.rows, self.blocks))


@dataclass(frozen=True)
class Certificate:
    """A quorum's signatures on a seal's root, or on a closing statement's hash."""

    subject: bytes
    votes: tuple[Signature, ...]

    def defect(self, kind: Kind, height: int, view: int, scope: Scope) -> str | None:
        if len(signers := {vote.signer for vote in self.votes}) < max(scope.roster.q, len(self.votes)):
            return f"it has {len(signers)} distinct signers of {len(self.votes)}, and needs {scope.roster.q}"
        said = (Statement(kind, self.subject),)
        ballots = (Ballot(vote.signer, height, view, said, vote.signature) for vote in self.votes)
        forged = next((ballot.signer for ballot in ballots if not scope.accepts(ballot)), None)
        return None if forged is None else f"the signature of seat {forged} does not verify"


def is_lone(ballot: Ballot, kind: Kind) -> bool:
    return len(said := ballot.statements) == 1 and said[0] == Statement(kind, said[0].subject)
