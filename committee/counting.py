"""Counts a block's record into verdicts, and makes their bundles."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby

from committee.basis import final_verdict
from committee.block_tally import BlockTally
from committee.bundle import Bundle, Proof, SentenceProof, SignedStatement
from committee.codec import FormatError
from committee.policy import Policy, Thresholds
from committee.record import BlockRecord, sealing_of
from committee.rows import SentenceVerdict, deciding, row_verdict, sentence_verdicts
from committee.sealing import Sealing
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
    sealed: Callable[[], Sealing]
    """What is sealed of its whole block, which only a bundle needs."""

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
        seal_path = self.sealed().tree.prove(self.index).path if self.record.seal else None
        return SentenceProof(self.case.decision, self.record.batch.tree.prove(self.index), statements, seal_path)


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
        return row_verdict(
            [each.case for each in self.claims], [each.verdict for each in self.claims], self.claims[0].version
        )

    @property
    def sentences(self) -> tuple[SentenceVerdict, ...]:
        claims = self.claims if self.deciding.version > 1 else ()
        return sentence_verdicts([each.case for each in claims], [each.verdict for each in claims])

    def bundle(self, scope: Scope, policy: Policy) -> Bundle:
        (first, *later), claim = (each.proof(scope) for each in self.claims), self.deciding
        own = first.inclusion, first.statements, claim.record.seal, first.seal_path
        proof = Proof(first.decision, claim.case.snapshot, claim.record.commit, *own, claim.case.response, tuple(later))
        bundle = _bundle(scope, policy, self.id, self.verdict, claim.certificates, proof)
        return bundle.model_copy(update={"sentences": self.sentences})


def counted_rows(record: BlockRecord, scope: Scope, policy: Policy) -> Iterator[CountedRow]:
    claims = counted_claims(record, scope, policy)
    return (CountedRow(tuple(its)) for _, its in groupby(claims, key=lambda claim: claim.index - claim.case.position))


def counted_claims(record: BlockRecord, scope: Scope, policy: Policy) -> Iterator[CountedClaim]:
    """Count each case of a block, in order. Malformed and repeated statements are left out."""
    thresholds = Thresholds(scope.roster.families, policy.rules)
    block_tally = BlockTally(record.commit.block, record.batch, thresholds)
    said: defaultdict[bytes, list[tuple[Signed, int]]] = defaultdict(list)
    for ballot in record.ballots:
        for kept in block_tally.add(ballot):
            for at, statement in enumerate(kept.statements):
                said[statement.subject].append((kept, at))
    sealed = cache(lambda: sealing_of(block_tally, scope.version))
    for index, case in enumerate(record.batch.cases):
        tally = block_tally.tallies[case.decision.hash]
        sources = said[case.decision.hash]
        statements = ((ballot.signer, ballot.statements[at]) for ballot, at in sources)
        verdict = final_verdict(case, tally, statements, scope, policy, thresholds)
        yield CountedClaim(record, index, tally, verdict, sources, scope.version, sealed)


def unusable_row_bundle(scope: Scope, policy: Policy, claim_id: str, reason: str) -> Bundle:
    return _bundle(scope, policy, claim_id, Verdict(Outcome.INVALID, False, reason), (), None)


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
) -> Bundle:
    if scope.version == 1 and proof and proof.needs_version_2:
        raise FormatError("it says that it is of version 1, which has no grounds, sentences, documents or seals")
    if scope.version == 2 and proof and proof.evidence.gaps:
        raise FormatError("it says that it is of version 2, which has no gaps")
    return Bundle(
        version=scope.version,
        id=claim_id,
        **verdict._asdict(),
        certificates=certificates,
        roster=scope.roster.hash,
        instance=scope.instance,
        policy=policy.document,
        proof=proof,
    )
