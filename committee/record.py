"""The public record of a block: what was ordered and who said what. Verdicts and bundles come from it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from committee.basis import with_basis
from committee.block_tally import BlockTally
from committee.bundle import Bundle, Proof, SignedStatement
from committee.chain import BlockQC, Chain, CommitQC
from committee.codec import VERSION
from committee.events import Batch
from committee.messages import RECORDER, CatchUp, Message, Proposal, Relay, Status, Timeout
from committee.misbehaviour import Accusation, MisbehaviourLog
from committee.policy import Policy, Thresholds
from committee.signing import Scope
from committee.statements import ATTESTATIONS, Ballot, Excerpt, Signed, Statement
from committee.tally import Outcome, Tally, Verdict
from evidence_store.decision import Case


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


@dataclass(frozen=True)
class CountedClaim:
    """One claim of a block, with the statements on it counted into a verdict."""

    record: BlockRecord
    index: int
    tally: Tally
    verdict: Verdict
    sources: Iterable[tuple[Signed, int]]
    """For each statement that counted: the ballot that carried it, and its place there."""
    version: int
    """The format version by whose rules it was counted."""

    @property
    def case(self) -> Case:
        return self.record.batch.cases[self.index]

    @property
    def attestations(self) -> dict[int, Statement]:
        """Each seat's PASS, FAIL or UNSURE."""
        return {seat: statement for seat, statement in self.statements if statement.kind in ATTESTATIONS}

    @property
    def statements(self) -> list[tuple[int, Statement]]:
        return [(ballot.signer, ballot.statements[at]) for ballot, at in self.sources]

    @property
    def certificates(self) -> tuple[str, ...]:
        return self.tally.certificates(self.case.forged)

    def bundle(self, scope: Scope, policy: Policy) -> Bundle:
        statements = tuple(_signed_statement(scope, ballot.excerpt(at)) for ballot, at in self.sources)
        inclusion = self.record.batch.tree.prove(self.index)
        proof = Proof(self.case.decision, self.case.snapshot, self.record.commit, inclusion, statements)
        return _bundle(scope, policy, self.case.id, self.verdict, self.certificates, proof, self.version)


def counted_claims(record: BlockRecord, scope: Scope, policy: Policy, version: int = VERSION) -> Iterator[CountedClaim]:
    """Count each case of a block, in order. Malformed and repeated statements are left out."""
    thresholds = Thresholds(scope.roster.families, policy.rules)
    block_tally = BlockTally(record.commit.block, record.batch, thresholds)
    said: defaultdict[bytes, list[tuple[Signed, int]]] = defaultdict(list)
    for ballot in record.ballots:
        for kept in block_tally.add(ballot):
            for at, statement in enumerate(kept.statements):
                said[statement.subject].append((kept, at))
    for index, case in enumerate(record.batch.cases):
        tally = block_tally.tallies[case.decision.hash]
        verdict = tally.verdict(case.defect(policy.hash), case.forged)
        sources = said[case.decision.hash]
        if version > 1:
            statements = ((ballot.signer, ballot.statements[at]) for ballot, at in sources)
            verdict = with_basis(verdict, statements, thresholds, case.snapshot)
        yield CountedClaim(record, index, tally, verdict, sources, version)


def unusable_row_bundle(scope: Scope, policy: Policy, claim_id: str, reason: str, version: int = VERSION) -> Bundle:
    return _bundle(scope, policy, claim_id, Verdict(Outcome.INVALID, False, reason), (), None, version)


def _signed_statement(scope: Scope, excerpt: Excerpt) -> SignedStatement:
    kind, _, filer, passage, confidence, set_aside, grounds = excerpt.statement
    key, path = scope.roster.members[excerpt.signer].public_key, (excerpt.inclusion, excerpt.root, excerpt.size)
    return SignedStatement(key, kind, filer, passage, confidence, set_aside, *path, excerpt.signature, grounds)


def _bundle(
    scope: Scope,
    policy: Policy,
    claim_id: str,
    verdict: Verdict,
    certificates: tuple[str, ...],
    proof: Proof | None,
    version: int,
) -> Bundle:
    return Bundle(
        version=version,
        id=claim_id,
        **verdict._asdict(),
        certificates=certificates,
        roster=scope.roster.hash,
        instance=scope.instance,
        policy=policy.document,
        proof=proof,
    )
