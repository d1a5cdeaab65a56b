"""Checks a bundle against a roster, offline. Nothing that the bundle asserts is taken on trust."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from pydantic import ValidationError

from committee.basis import CONTRADICTION, final_verdict
from committee.bundle import Bundle, Proof, SentenceProof
from committee.codec import FormatError, describe
from committee.misbehaviour import MisbehaviourProof
from committee.policy import Policy, Thresholds
from committee.roster import Roster
from committee.rows import SentenceVerdict, deciding, row_verdict, sentence_verdicts
from committee.sealing import statements_hash
from committee.signing import Scope
from committee.statements import Kind, Statement
from committee.tally import Outcome, Tally, Verdict
from evidence_store.decision import Case
from evidence_store.errors import FarmError
from evidence_store.hashing import encode
from evidence_store.merkle import Inclusion


class Check(StrEnum):
    """In the order that they run."""

    FORMAT = "format"
    ROSTER = "roster"
    POLICY = "policy"
    EVIDENCE = "evidence"
    COMMIT = "commit"
    ORDERING = "ordering"
    SIGNER = "signer"
    PATH = "path"
    SIGNATURE = "signature"
    STATEMENT = "statement"
    EQUIVOCATION = "equivocation"
    SEAL = "seal"
    OUTCOME = "outcome"
    OFFENCE = "offence"


class AuditFailure(FarmError):
    def __init__(self, check: str, cause: str) -> None:
        super().__init__(f"check '{check}' failed: {cause}")
        self.check = check
        self.cause = cause


@contextmanager
def format_check() -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise AuditFailure(Check.FORMAT, str(error)) from error


def parse_bundle(data: bytes | str) -> Bundle:
    with format_check():
        return Bundle.from_json(data)


def audit(bundle: Bundle, roster: Roster) -> Verdict:
    """Return the verdict that the bundle's certificates give, or raise `AuditFailure`.

    An uncertified verdict is only consistent: no bundle can prove that a statement was never signed. `unproved` lists
    what else a bundle leaves open.
    """
    if bundle.roster != roster.hash:
        raise AuditFailure(Check.ROSTER, "the bundle was made by another roster than the one given")
    policy, thresholds = _check_policy(bundle, roster)
    certificates: tuple[str, ...] = ()
    sentences: tuple[SentenceVerdict, ...] = ()
    if (proof := bundle.proof) is None:
        verdict = Verdict(Outcome.INVALID, False, bundle.reason)
    else:
        scope, cases = Scope(roster, bundle.instance, bundle.version), _check_cases(bundle.id, proof)
        _check_ordering(proof, scope)
        verdicts, tallies = [], []
        for case, sentence in zip(cases, proof.sentences, strict=True):
            tally, statements = _count_statements(sentence, proof, scope, thresholds)
            if bundle.version > 1:
                if bundle.certified and tally.is_contradictory and not case.forged:
                    raise AuditFailure(Check.EQUIVOCATION, f"{CONTRADICTION}: {', '.join(equivocators(proof, roster))}")
                _check_seal(sentence, tally, statements, proof, scope)
            verdicts.append(final_verdict(case, tally, statements, scope, policy, thresholds))
            tallies.append(tally)
        verdict = row_verdict(cases, verdicts, bundle.version)
        certificates = tallies[deciding(verdicts)].certificates(cases[0].forged)
        sentences = sentence_verdicts(cases, verdicts) if bundle.version > 1 else ()
    derived = {**verdict._asdict(), "certificates": certificates, "sentences": sentences}
    for name, value in derived.items():
        if (stated := getattr(bundle, name)) != value:
            raise AuditFailure(Check.OUTCOME, f"{name} is stated as '{stated}', but the proof gives '{value}'")
    return verdict


def audit_misbehaviour(proof: MisbehaviourProof, roster: Roster) -> None:
    if proof.roster != roster.hash:
        raise AuditFailure(Check.ROSTER, "the proof was made under another roster than the one given")
    if (defect := proof.accusation.defect(Scope(roster, proof.instance, proof.version))) is not None:
        raise AuditFailure(Check.OFFENCE, defect)
    if proof.culprit != roster.members[proof.accusation.culprit].name:
        raise AuditFailure(Check.OFFENCE, "it names another member than the one that signed")


def _check_policy(bundle: Bundle, roster: Roster) -> tuple[Policy, Thresholds]:
    try:
        policy = Policy(bundle.policy)
        thresholds = Thresholds(roster.families, policy.rules)
    except ValueError as error:
        cause = describe(error) if isinstance(error, ValidationError) else str(error)
        raise AuditFailure(Check.POLICY, f"its rules are unusable: {cause}") from error
    if policy.hash not in roster.policies:
        raise AuditFailure(Check.POLICY, "the roster does not allow this policy")
    if bundle.proof and any(each.decision.policy_hash != policy.hash for each in bundle.proof.sentences):
        raise AuditFailure(Check.POLICY, "the decision names another policy")
    return policy, thresholds


def _check_cases(claim_id: str, proof: Proof) -> list[Case]:
    cases = proof.cases(claim_id)
    if defect := next(filter(None, (case.substitution for case in cases)), None):
        raise AuditFailure(Check.EVIDENCE, defect)
    if len(cases) != (len(proof.response.sentences) if proof.response else 1):
        raise AuditFailure(Check.EVIDENCE, "it does not hold one decision for each sentence")
    return cases


def _check_ordering(proof: Proof, scope: Scope) -> None:
    if (defect := proof.commit.defect(scope)) is not None:
        raise AuditFailure(Check.COMMIT, defect)
    block = proof.commit.block
    if not all(each.inclusion.proves(each.decision.hash, block.payload, block.size) for each in proof.sentences):
        raise AuditFailure(Check.ORDERING, "the path does not lead from the decision to the committed block")


def equivocators(proof: Proof, roster: Roster) -> list[str]:
    """The members that filled one slot twice. Their signatures have been verified."""
    slots = Counter(
        (at, it.signer, it.about(b"").slot) for at, its in enumerate(proof.sentences) for it in its.statements
    )
    return sorted({roster.members[roster.seat_of[key]].name for (_, key, _), count in slots.items() if count > 1})


def _check_seal(
    sentence: SentenceProof, tally: Tally, statements: set[tuple[int, Statement]], proof: Proof, scope: Scope
) -> None:
    block, seal = proof.commit.block, proof.seal
    if seal is None or sentence.seal_path is None:
        raise AuditFailure(Check.SEAL, "no quorum has sealed its votes")
    if (defect := seal.defect(Kind.SEAL, block.height, block.view, scope)) is not None:
        raise AuditFailure(Check.SEAL, defect)
    leaf = encode(tally.signers)
    if scope.version > 2:
        leaf += statements_hash((seat, statement.leaf) for seat, statement in statements)
    if not Inclusion(sentence.inclusion.index, sentence.seal_path).proves(leaf, seal.subject, block.size):
        cause = "its statements are not those that the quorum sealed: one is missing, added or changed"
        raise AuditFailure(Check.SEAL, cause)


def _count_statements(
    sentence: SentenceProof, proof: Proof, scope: Scope, thresholds: Thresholds
) -> tuple[Tally, set[tuple[int, Statement]]]:
    """Every statement must hold, not just a quorum of them, so that none can be altered unnoticed."""
    block = proof.commit.block
    tally = Tally(thresholds, proof.evidence.lengths)
    seen: set[tuple[int, Statement]] = set()
    for signed in sentence.statements:
        seat = scope.roster.seat_of.get(signed.signer)
        if seat is None:
            raise AuditFailure(Check.SIGNER, f"a {signed.kind} is signed by a key that is not in the roster")
        statement = signed.about(sentence.decision.hash)
        which = f"the {signed.kind} of {scope.roster.members[seat].name}"
        if not signed.inclusion.proves(statement.leaf, signed.ballot_root, signed.ballot_size):
            raise AuditFailure(Check.PATH, f"the path does not lead from {which} to its ballot's root")
        message = scope.signed_bytes(block.height, block.view, signed.ballot_size, signed.ballot_root)
        if not scope.verifies(seat, message, signed.signature):
            raise AuditFailure(Check.SIGNATURE, f"the signature on {which} does not verify")
        defect = "is listed twice" if (seat, statement) in seen else tally.add(seat, statement)
        if defect is not None:
            raise AuditFailure(Check.STATEMENT, f"{which} {defect}")
        seen.add((seat, statement))
    return tally, seen
