"""Counts a block's record into verdicts, and makes their bundles."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from committee.basis import with_basis
from committee.block_tally import BlockTally
from committee.bundle import Bundle, Proof, SentenceProof, SignedStatement
from committee.codec import VERSION
from committee.policy import Policy, Thresholds
from committee.record import BlockRecord
from committee.rows import SentenceVerdict, deciding, row_verdict, sentence_verdicts
from committee.signing import Scope
from committee.statements import ATTESTATIONS, Excerpt, Signed, Statement
from committee.tally import Outcome, Tally, Verdict
from evidence_store.decision import Case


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

    def proof(self, scope: Scope) -> SentenceProof:
        statements = tuple(_signed_statement(scope, ballot.excerpt(at)) for ballot, at in self.sources)
        return SentenceProof(self.case.decision, self.record.batch.tree.prove(self.index), statements)


@dataclass(frozen=True)
class CountedRow:
    """One row of the input: a claim that was judged whole, or the sentences of a response."""

    claims: tuple[CountedClaim, ...]

    @property
    def id(self) -> str:
        return self.claims[0].case.id

    @cached_property
    def deciding(self) -> CountedClaim:
        return self.claims[deciding([each.verdict for each in self.claims]) if len(self.claims) > 1 else 0]

    @property
    def verdict(self) -> Verdict:
        return row_verdict([each.case for each in self.claims], [each.verdict for each in self.claims])

    @property
    def sentences(self) -> tuple[SentenceVerdict, ...]:
        claims = self.claims if self.deciding.version > 1 else ()
        return sentence_verdicts([each.case for each in claims], [each.verdict for each in claims])

    def bundle(self, scope: Scope, policy: Policy) -> Bundle:
        (first, *later), claim = (each.proof(scope) for each in self.claims), self.deciding
        shared, response = (claim.case.snapshot, claim.record.commit), claim.case.response
        proof = Proof(first.decision, *shared, first.inclusion, first.statements, response, tuple(later))
        bundle = _bundle(scope, policy, self.id, self.verdict, claim.certificates, proof, claim.version)
        return bundle.model_copy(update={"sentences": self.sentences})


def counted_rows(record: BlockRecord, scope: Scope, policy: Policy, version: int = VERSION) -> Iterator[CountedRow]:
    claims = counted_claims(record, scope, policy, version)
    return (CountedRow(tuple(its)) for _, its in groupby(claims, key=lambda claim: claim.index - claim.case.position))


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
