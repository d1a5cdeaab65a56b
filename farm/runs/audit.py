"""Audits a whole run: every claim's bundle, then the run's tables against those bundles."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import pyarrow.compute as pc

from committee.audit import AuditFailure, Check, audit, audit_misbehaviour
from committee.bundle import Bundle
from committee.codec import FormatError
from committee.counting import unusable_row_bundle
from committee.events import Opinion
from committee.record import BlockRecord
from committee.roster import Roster
from committee.sealing import CLOSING_PLACE
from committee.statements import Kind
from committee.tally import Outcome
from committee.unproved import unproved
from evidence_store.scratch import DiskMap
from evidence_store.store import StoreError
from farm.config.calibration import calibration_hash
from farm.judging.table import CLEAN_ATTESTATION, signed_opinion
from farm.runs.folder import JUDGMENTS, VERDICTS, Run
from farm.runs.rulings import Ruling, rulings_of
from farm.runs.verdicts import VerdictRow
from farm.runs.whole import WholeRun

TABLE_CHECK, CLOSING_CHECK, FILES_CHECK = "table", "closing", "files"
_MOST_NOTES = 1000
_ROWS_AT_ONCE = 8192
_Opinions = dict[tuple[str, int | None], Opinion | None]
"""By assessor and sentence."""


@dataclass
class Audited:
    run: Run
    certified: Counter[bool] = field(default_factory=Counter)
    """The number of verdicts that are certified, and that are not."""
    unproved: Counter[str] = field(default_factory=Counter)
    """What the run leaves open, with the number of rows for which it does."""
    rulings: list[Ruling] = field(default_factory=list)


def audit_run(folder: Path, roster: Roster) -> Audited:
    """It raises `AuditFailure` at the first check that fails."""
    try:
        run = Run.finished(folder)
        whole = WholeRun(run.manifest)
        if run.roster.hash != roster.hash:
            raise AuditFailure(Check.ROSTER, "the run was made by another roster than the one given")
        _audit_calibrations(run, roster)
        found = Audited(run, rulings=[each for its in rulings_of(run).values() for each in its])
        for bundle in _audited_bundles(run, roster, whole):
            found.certified[bundle.certified] += 1
            found.unproved.update(each for each in set(unproved(bundle, roster)) if len(found.unproved) < _MOST_NOTES)
        if run.manifest.version > 1:
            _audit_closing(run, whole)
        for proof in run.proofs().values():
            audit_misbehaviour(proof, roster)
        changed = run.changed_file()
    except FormatError as error:
        raise AuditFailure(Check.FORMAT, str(error)) from error
    except StoreError as error:
        raise AuditFailure(Check.EVIDENCE, str(error)) from error
    if changed is not None:
        raise AuditFailure(FILES_CHECK, f"{changed} is not the file that the manifest lists")
    return found


def _audit_closing(run: Run, whole: WholeRun) -> None:
    if (certificate := run.manifest.closing) is None:
        raise AuditFailure(CLOSING_CHECK, "no quorum has signed the end of the run")
    if (defect := certificate.defect(Kind.CLOSE, *CLOSING_PLACE, run.scope)) is not None:
        raise AuditFailure(CLOSING_CHECK, defect)
    whole.add_rows(run.verdicts())
    if whole.closing.hash != certificate.subject:
        cause = "its manifest, rows and blocks are not those that the quorum signed for"
        raise AuditFailure(CLOSING_CHECK, cause)


def _audit_calibrations(run: Run, roster: Roster) -> None:
    stated = {name: calibration_hash(values) for name, values in run.manifest.calibrations.items()}
    if stated != {
        member.name: member.calibration for member in roster.members if member.calibration and not member.url
    }:
        raise AuditFailure(Check.ROSTER, "the manifest's calibrations are not those that the roster names")


def _audited_bundles(run: Run, roster: Roster, whole: WholeRun) -> Iterator[Bundle]:
    stated, judged = run.verdicts(~pc.field("block").is_null()), _judged(run)
    ids: DiskMap[None] = DiskMap()
    for number, found in enumerate(run.block_numbers(), 1):
        if number != found:
            raise AuditFailure(TABLE_CHECK, f"block {number} is missing")
        for counted in run.counted_rows(number):
            claim_id = counted.id
            if counted.claims[0].index == 0:
                whole.add_block(_whole_block(counted.deciding.record, number))
            try:
                audit(bundle := counted.bundle(run.scope, run.policy), roster)
            except AuditFailure as failure:
                raise AuditFailure(failure.check, f"claim {claim_id}: {failure.cause}") from failure
            if not ids.add(claim_id, None):
                raise AuditFailure(TABLE_CHECK, f"claim {claim_id} is in the blocks twice")
            _compare(next(stated, None), VerdictRow.of(counted, number, roster, None))
            signed = {
                (roster.members[seat].name, claim.case.sentence): signed_opinion(vote)
                for claim in counted.claims
                for seat, vote in claim.attestations.items()
            }
            # Members vote on no forged or defective claim, though `score` has their models judge it.
            is_judged = signed or bundle.outcome not in (Outcome.FRAUD, Outcome.INVALID)
            if is_judged and signed != (judged.get(claim_id) or {}):
                raise AuditFailure(TABLE_CHECK, f"claim {claim_id}: {JUDGMENTS} differs from the signed votes")
            yield bundle
    if (extra := next(stated, None)) is not None:
        raise AuditFailure(TABLE_CHECK, f"claim {extra.id} is in {VERDICTS}, but in no block")
    for row in run.verdicts(pc.field("block").is_null()):
        claim_id, reason = str(row.id), str(row.reason)
        _compare(row, VerdictRow.unusable(claim_id, reason))
        audit(bundle := unusable_row_bundle(run.scope, run.policy, claim_id, reason), roster)
        yield bundle


def _whole_block(record: BlockRecord, number: int) -> BlockRecord:
    if (record.batch.tree.root, len(record.batch.cases)) != (record.commit.block.payload, record.commit.block.size):
        raise AuditFailure(Check.ORDERING, f"block {number} does not hold the decisions that were committed")
    return record


def _compare(stated: VerdictRow | None, derived: VerdictRow) -> None:
    if stated is None or stated.id != derived.id:
        raise AuditFailure(TABLE_CHECK, f"claim {derived.id} is missing from its place in {VERDICTS}")
    for column, given, value in zip(VerdictRow._fields, stated._replace(label=None, extra=None), derived, strict=True):
        if given != value:
            cause = f"{VERDICTS} gives {column} as '{given}', its proof as '{value}'"
            raise AuditFailure(TABLE_CHECK, f"claim {derived.id}: {cause}")


def _judged(run: Run) -> DiskMap[_Opinions]:
    """By claim: what should have been signed. The table may be in any order."""
    judged: DiskMap[_Opinions] = DiskMap()
    rows = run.judgments(CLEAN_ATTESTATION & pc.field("label").is_valid() & pc.field("id").is_valid())
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        by_claim = {claim_id: judged.get(claim_id) or {} for claim_id in {row.id for row in some}}
        for row in some:
            by_claim[row.id][row.assessor, row.sentence] = row.opinion
        judged.update(by_claim.items())
    return judged
