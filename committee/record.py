"""The public record of a block: what was ordered and who said what."""

from collections.abc import Iterable
from dataclasses import dataclass

from committee.block_tally import BlockTally
from committee.chain import BlockQC, Chain, CommitQC
from committee.events import Batch
from committee.messages import RECORDER, CatchUp, Message, Proposal, Relay, Status, Timeout
from committee.misbehaviour import Accusation, MisbehaviourLog
from committee.policy import Policy, Thresholds
from committee.signing import Scope
from committee.statements import Ballot, Signed


@dataclass(frozen=True)
class BlockRecord:
    batch: Batch
    commit: CommitQC
    ballots: tuple[Signed, ...]


def status_of(seat: int, chain: Chain, block_tallies: Iterable[BlockTally]) -> Status:
    held = {block_tally.block.height: tuple(block_tally.held) for block_tally in block_tallies}
    return Status(seat, chain.committed.height, 0 if chain.is_behind else chain.highest.block.view, held)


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

    def take(self, batch: Batch) -> BlockRecord | None:
        """Hand over the record of a batch and forget it."""
        if (block_tally := self.block_tally(batch)) is None:
            return None
        del self._block_tallies[block_tally.block.height]
        return BlockRecord(batch, self._commits.pop(batch.tree.root), tuple(block_tally.held.values()))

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
