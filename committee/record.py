"""The public record of a block: what was ordered and who said what."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from committee.block_tally import BlockTally
from committee.chain import BlockQC, Chain, CommitQC, Signature
from committee.events import Batch
from committee.messages import RECORDER, CatchUp, Message, Proposal, Relay, Status, Timeout
from committee.misbehaviour import Accusation, MisbehaviourLog
from committee.policy import Policy, Thresholds
from committee.sealing import CLOSING_PLACE, Certificate, Closing, Sealing, is_lone, statements_hash
from committee.signing import Scope
from committee.statements import Ballot, Kind, Signed


@dataclass(frozen=True)
class BlockRecord:
    batch: Batch
    commit: CommitQC
    ballots: tuple[Signed, ...]
    seal: Certificate | None = None
    """Version 1 has none."""


@dataclass
class _Request:
    """A seal or a closing statement that was asked for, and the signatures that have come."""

    place: tuple[int, int]
    ballots: tuple[Signed, ...] = ()
    votes: dict[int, Signature] = field(default_factory=dict)


def status_of(seat: int, chain: Chain, block_tallies: Iterable[BlockTally]) -> Status:
    held = {block_tally.block.height: tuple(block_tally.held) for block_tally in block_tallies}
    return Status(seat, chain.committed.height, 0 if chain.is_behind else chain.highest.block.view, held)


def sealing_of(block_tally: BlockTally, version: int) -> Sealing:
    """The request to seal all that is held of a block."""
    signers = tuple(tally.signers for tally in block_tally.tallies.values())
    if version < 3:
        return Sealing(block_tally.block.height, signers)
    said: dict[bytes, list[tuple[int, bytes]]] = {subject: [] for subject in block_tally.tallies}
    for signed in block_tally.held.values():
        for statement, leaf in zip(signed.statements, signed.leaves, strict=True):
            said[statement.subject].append((signed.signer, leaf))
    return Sealing(block_tally.block.height, signers, tuple(map(statements_hash, said.values())))


class Recorder:
    """Listens to what members broadcast, and keeps what verifies. It holds no key."""

    def __init__(self, scope: Scope, policy: Policy) -> None:
        self.misbehaviour = MisbehaviourLog(scope)
        self._scope = scope
        self._thresholds = Thresholds(scope.roster.families, policy.rules)
        self._chain = Chain()
        self._commits: dict[bytes, CommitQC] = {}
        self._expected: dict[bytes, Batch] = {}
        self._block_tallies: dict[int, BlockTally] = {}
        self._requests: dict[tuple[int, bytes], _Request] = {}
        self._sealings: dict[int, tuple[int, Sealing]] = {}

    @property
    def status(self) -> Status:
        """Members answer it with whatever the recorder has missed."""
        return status_of(RECORDER, self._chain, self._block_tallies.values())

    def expect(self, batch: Batch) -> None:
        self._expected[batch.tree.root] = batch
        self._open_block_tallies()

    def receive(self, message: Message) -> None:
        match message:
            case Proposal(justify=qc) | Timeout(highest=qc):
                self._learn([qc])
            case BlockQC():
                self._learn([message])
            case CatchUp(certified):
                self._learn(certified)
            case Ballot() if is_lone(message, Kind.SEAL if message.height else Kind.CLOSE):
                request = self._requests.get((message.height, message.statements[0].subject))
                if request and request.place == (message.height, message.view) and self._scope.accepts(message):
                    request.votes[message.signer] = Signature(message.signer, message.signature)
            case Ballot() | Relay():
                for item in message.items if isinstance(message, Relay) else [message]:
                    if item.height in self._block_tallies:
                        self._block_tallies[item.height].receive(item, self._scope)
            case Accusation():
                self.misbehaviour.add(message)

    def block_tally(self, batch: Batch) -> BlockTally | None:
        """None if the batch is not committed."""
        commit = self._commits.get(batch.tree.root)
        return None if commit is None else self._block_tallies.get(commit.block.height)

    def sealing(self, batch: Batch) -> Sealing | None:
        """The request to seal all that it holds of a block. None if the block is sealed, or not committed."""
        if (block_tally := self.block_tally(batch)) is None or self._certified(block_tally.block.height):
            return None
        block, held = block_tally.block, tuple(block_tally.held.values())
        if self._sealings.get(block.height, (None,))[0] != len(held):
            request = sealing_of(block_tally, self._scope.version)
            self._sealings[block.height] = len(held), request
            self._requests.setdefault((block.height, request.tree.root), _Request((block.height, block.view), held))
        return self._sealings[block.height][1]

    def closed(self, closing: Closing) -> Certificate | None:
        """It listens for signatures from the first call on."""
        self._requests.setdefault((0, closing.hash), _Request(CLOSING_PLACE))
        return found[0] if (found := self._certified(0)) else None

    def _certified(self, height: int) -> tuple[Certificate, _Request] | None:
        for (its_height, subject), request in reversed(self._requests.items()):
            if its_height == height and len(request.votes) >= self._thresholds.q:
                votes = tuple(request.votes[seat] for seat in sorted(request.votes))
                return Certificate(subject, votes[: self._thresholds.q]), request
        return None

    def take(self, batch: Batch) -> BlockRecord | None:
        """Hand over the record of a batch and forget it. What came after its seal is left out."""
        if (block_tally := self.block_tally(batch)) is None:
            return None
        del self._block_tallies[height := block_tally.block.height]
        sealed, commit = self._certified(height), self._commits.pop(batch.tree.root)
        self._sealings.pop(height, None)
        self._requests = {key: request for key, request in self._requests.items() if key[0] != height}
        if sealed is None:
            return BlockRecord(batch, commit, tuple(block_tally.held.values()))
        return BlockRecord(batch, commit, sealed[1].ballots, sealed[0])

    def _learn(self, certified: Iterable[BlockQC]) -> None:
        for qc in certified:
            if self._chain.lacks(qc) and qc.defect(self._scope) is None:
                self._commits |= {commit.block.payload: commit for commit in self._chain.add(qc) if commit.block.size}
        self._open_block_tallies()

    def _open_block_tallies(self) -> None:
        for root in [root for root in self._expected if root in self._commits]:
            block = self._commits[root].block
            self._block_tallies[block.height] = BlockTally(
                block, self._expected.pop(root), self._thresholds, self.misbehaviour
            )
