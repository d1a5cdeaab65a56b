"""The public record of a block: what was ordered and who said what. Verdicts and bundles come from it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from committee.bundle import Bundle, Proof, SignedStatement
from committee.chain import BlockQC, Chain, CommitQC
from committee.events import Batch, Message, Proposal
from committee.policy import Policy, Thresholds
from committee.signing import Scope
from committee.statements import ATTESTATIONS, Ballot, Statement
from committee.tally import Outcome, Tally, Verdict
from evidence_store.decision import Case


@dataclass(frozen=True)
class BlockRecord:
    batch: Batch
    commit: CommitQC
    ballots: tuple[Ballot, ...]


class Clerk:
    """Listens to what members broadcast, and keeps what verifies. It holds no key."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._chain = Chain()
        self._commits: dict[bytes, CommitQC] = {}
        self._ballots: defaultdict[int, dict[bytes, Ballot]] = defaultdict(dict)

    def hear(self, message: Message) -> None:
        match message:
            case Proposal():
                self.hear(message.justify)
            case BlockQC() if message.defect(self._scope) is None:
                for commit in self._chain.add(message):
                    self._commits.setdefault(commit.block.payload, commit)
            case Ballot() if self._scope.accepts(message):
                self._ballots[message.height][message.signature] = message

    def take(self, batch: Batch) -> BlockRecord | None:
        """Hand over the record of a batch and forget it. None if the batch is not committed."""
        commit = self._commits.pop(batch.tree.root, None)
        if commit is None:
            return None
        ballots = self._ballots.pop(commit.block.height, {}).values()
        return BlockRecord(batch, commit, tuple(b for b in ballots if b.view == commit.block.view))


@dataclass(frozen=True)
class Ruling:
    """One case of a block, counted."""

    record: BlockRecord
    index: int
    tally: Tally
    verdict: Verdict
    counted: Iterable[tuple[Ballot, int]]

    @property
    def case(self) -> Case:
        return self.record.batch.cases[self.index]

    @property
    def attestations(self) -> dict[int, Statement]:
        """Each seat's PASS, FAIL or UNSURE."""
        said = ((ballot.signer, ballot.statements[at]) for ballot, at in self.counted)
        return {seat: statement for seat, statement in said if statement.kind in ATTESTATIONS}

    def bundle(self, scope: Scope, policy: Policy) -> Bundle:
        statements = tuple(_signed_statement(scope, ballot, at) for ballot, at in self.counted)
        inclusion = self.record.batch.tree.prove(self.index)
        proof = Proof(self.case.decision, self.case.snapshot, self.record.commit, inclusion, statements)
        return _bundle(scope, policy, self.case.id, self.verdict, self.tally.certificates(), proof)


def rulings(record: BlockRecord, scope: Scope, policy: Policy) -> Iterator[Ruling]:
    """Count each case of a block, in order. Malformed and repeated statements are left out."""
    thresholds = Thresholds(scope.roster.families, policy.rules)
    said: defaultdict[bytes, dict[object, tuple[Ballot, int]]] = defaultdict(dict)
    for ballot in record.ballots:
        for at, statement in enumerate(ballot.statements):
            said[statement.subject].setdefault((ballot.signer, statement), (ballot, at))
    for index, case in enumerate(record.batch.cases):
        tally = Tally(thresholds, case.snapshot.lengths)
        counted = [
            (ballot, at)
            for ballot, at in said[case.decision.hash].values()
            if tally.add(ballot.signer, ballot.statements[at]) is None
        ]
        yield Ruling(record, index, tally, tally.verdict(case.defect(policy.hash)), counted)


def unusable_row_bundle(scope: Scope, policy: Policy, claim_id: str, reason: str) -> Bundle:
    return _bundle(scope, policy, claim_id, Verdict(Outcome.INVALID, False, reason), (), None)


def _signed_statement(scope: Scope, ballot: Ballot, at: int) -> SignedStatement:
    kind, _, filer, passage, confidence, set_aside = ballot.statements[at]
    key, tree = scope.roster.members[ballot.signer].public_key, ballot.tree
    return SignedStatement(
        key, kind, filer, passage, confidence, set_aside, tree.prove(at), tree.root, tree.size, ballot.signature
    )


def _bundle(
    scope: Scope,
    policy: Policy,
    claim_id: str,
    verdict: Verdict,
    certificates: tuple[str, ...],
    proof: Proof | None,
) -> Bundle:
    return Bundle(
        id=claim_id,
        **verdict._asdict(),
        certificates=certificates,
        roster=scope.roster.hash,
        instance=scope.instance,
        policy=policy.document,
        proof=proof,
    )
