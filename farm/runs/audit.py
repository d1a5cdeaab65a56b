"""Audits a whole run: every claim's bundle, then the run's tables against those bundles."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.compute as pc

from committee.audit import AuditFailure, Check, audit, audit_misbehaviour
from committee.bundle import Bundle
from committee.codec import FormatError
from committee.counting import CountedRow, unusable_row_bundle
from committee.record import BlockRecord
from committee.roster import Roster
from committee.sealing import CLOSING_PLACE
from committee.statements import Kind
from committee.unproved import unproved
from evidence_store.files import listed
from evidence_store.scratch import DiskMap
from evidence_store.store import StoreError
from farm.config.calibration import calibration_hash
from farm.runs.folder import BLOCKS, EVIDENCE, JUDGMENTS, MANIFEST, MERGE, PROOFS, ROSTER, VERDICTS, Run
from farm.runs.judged import CleanJudgments
from farm.runs.rulings import RULINGS, Ruled, rulings_of
from farm.runs.verdicts import VerdictRow
from farm.runs.whole import WholeRun

TABLE_CHECK, CLOSING_CHECK, FILES_CHECK = "table", "closing", "files"
_MOST_NOTES, _MOST_NAMED = 1000, 30
_CHECKED = f"{EVIDENCE}/*.arrow", f"{PROOFS}/*.json", f"{RULINGS}/*.json"


@dataclass
class Audited:
    run: Run
    certified: Counter[bool] = field(default_factory=Counter)
    """The number of verdicts that are certified, and that are not."""
    unproved: Counter[str] = field(default_factory=Counter)
    """What the run leaves open, with the number of rows for which it does."""
    rulings: list[Ruled] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


def audit_run(folder: Path, roster: Roster) -> Audited:
    """It raises `AuditFailure` at the first check that fails."""
    try:
        run = Run.finished(folder)
        whole = WholeRun(run.manifest)
        if run.roster.hash != roster.hash:
            raise AuditFailure(Check.ROSTER, "the run was made by another roster than the one given")
        _audit_calibrations(run, roster)
        found = Audited(run, rulings=list(rulings_of(run).values()))
        for bundle in _audited_bundles(run, roster, whole):
            found.certified[bundle.certified] += 1
            found.unproved.update(each for each in set(unproved(bundle, roster)) if len(found.unproved) < _MOST_NOTES)
        if run.manifest.version > 1:
            _audit_closing(run, whole)
        for proof in run.proofs().values():
            audit_misbehaviour(proof, roster)
        changed, found.unchecked = run.changed_file(), list(_unchecked(run))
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
    stated, judged = run.verdicts(~pc.field("block").is_null()), CleanJudgments(run)
    ids: DiskMap[None] = DiskMap()
    for number, found in enumerate(run.block_numbers(), 1):
        if number != found:
            raise AuditFailure(TABLE_CHECK, f"block {number} is missing")
        unsealed = 0
        for counted in run.counted_rows(number):
            claim_id = counted.id
            if counted.claims[0].index == 0:
                whole.add_block(_whole_block(counted.deciding.record, number))
                unsealed = sum(len(ballot.statements) for ballot in counted.deciding.record.ballots)
            if not ids.add(claim_id, None):
                raise AuditFailure(TABLE_CHECK, f"claim {claim_id} is in the blocks twice")
            bundle = _audited_bundle(run, roster, counted, next(stated, None), number)
            if not judged.agree_with(counted):
                raise AuditFailure(TABLE_CHECK, f"claim {claim_id}: {JUDGMENTS} differs from the signed votes")
            unsealed -= sum(len(claim.statements) for claim in counted.claims)
            yield bundle
        if unsealed and run.manifest.version > 2:
            raise AuditFailure(Check.SEAL, f"block {number} holds statements that the quorum did not seal")
    if judged.unmatched:
        raise AuditFailure(TABLE_CHECK, f"{JUDGMENTS} has rows on a claim, or by a member, that is not in the run")
    if (extra := next(stated, None)) is not None:
        raise AuditFailure(TABLE_CHECK, f"claim {extra.id} is in {VERDICTS}, but in no block")
    for row in run.verdicts(pc.field("block").is_null()):
        claim_id, reason = str(row.id), str(row.reason)
        _compare(row, VerdictRow.unusable(claim_id, reason))
        audit(bundle := unusable_row_bundle(run.scope, run.policy, claim_id, reason), roster)
        yield bundle


def audit_row(run: Run, row: VerdictRow) -> None:
    """Of one row that has a block, against the run's own roster. It reads no other block."""
    if (counted := run.counted(row)) is not None:
        _audited_bundle(run, run.roster, counted, row, row.block or 0)


def _audited_bundle(run: Run, roster: Roster, counted: CountedRow, stated: VerdictRow | None, block: int) -> Bundle:
    try:
        audit(bundle := counted.bundle(run.scope, run.policy), roster)
    except AuditFailure as failure:
        raise AuditFailure(failure.check, f"claim {counted.id}: {failure.cause}") from failure
    _compare(stated, VerdictRow.of(counted, block, roster, None))
    return bundle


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


def _unchecked(run: Run) -> Iterator[str]:
    """What the folder holds beside that which was signed."""
    checked = {MANIFEST, ROSTER, VERDICTS, JUDGMENTS, MERGE, ".gitattributes"}
    read = [*map(run.block_path, run.block_numbers()), *(it for each in _CHECKED for it in run.folder.glob(each))]
    paths = {path for path in listed(run.folder, "**/*") if path.is_file()}.difference(read)
    relative = (path.relative_to(run.folder).parts for path in paths)
    # A folder that the audit never looks into is named once.
    names = {"/".join(its[: 2 if its[0] in (BLOCKS, EVIDENCE, PROOFS, RULINGS) else 1]) for its in relative} - checked
    if names:
        yield f"No signature covers these files, so they are unchecked: {_some(names)}."
    if columns := next((row.extra for row in run.verdicts()), None):
        yield f"These columns of {VERDICTS} come from the input, and are unchecked: {_some(columns)}."
    yield (
        f"In {JUDGMENTS}, the signed votes were checked. Its probabilities, replies and causes of silence are "
        "unchecked, as are its rows for attacks and for triage that nobody signed."
    )
    if run.manifest.version < 3:
        yield f"In {MANIFEST}, the names, the time, the software and any sample's size are unchecked."


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(sorted(names)[:_MOST_NAMED]) + more
