"""Audits a whole run: every claim's bundle, then the run's tables against those bundles."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from committee.audit import AuditFailure, Check, audit, audit_misbehaviour
from committee.codec import FormatError
from committee.events import Opinion
from committee.record import unusable_row_bundle
from committee.roster import Roster
from committee.tally import Verdict
from evidence_store.store import StoreError
from farm.config.calibration import calibration_hash
from farm.judging.table import CLEAN_ATTESTATION, opinion_of, signed_opinion
from farm.runs.folder import JUDGMENTS, VERDICTS, Run
from farm.runs.verdicts import ruled_row, unusable_row

TABLE_CHECK, FILES_CHECK = "table", "files"


def audit_run(folder: Path, roster: Roster) -> list[Verdict]:
    """Return every verdict, or raise `AuditFailure` at the first check that fails."""
    try:
        run = Run.finished(folder)
        if run.roster.hash != roster.hash:
            raise AuditFailure(Check.ROSTER, "the run was made by another roster than the one given")
        _audit_calibrations(run, roster)
        verdicts = list(_audit_claims(run, roster))
        for proof in run.proofs().values():
            audit_misbehaviour(proof, roster)
        changed = run.changed_file()
    except FormatError as error:
        raise AuditFailure(Check.FORMAT, str(error)) from error
    except StoreError as error:
        raise AuditFailure(Check.EVIDENCE, str(error)) from error
    if changed is not None:
        raise AuditFailure(FILES_CHECK, f"{changed} is not the file that the manifest lists")
    return verdicts


def _audit_calibrations(run: Run, roster: Roster) -> None:
    stated = {name: calibration_hash(values) for name, values in run.manifest.calibrations.items()}
    if stated != {member.name: member.calibration for member in roster.members if member.calibration}:
        raise AuditFailure(Check.ROSTER, "the manifest's calibrations are not those that the roster names")


def _audit_claims(run: Run, roster: Roster) -> Iterator[Verdict]:
    heard = (row for row in run.verdicts if row["block"] is not None)
    judged, ids = _judged(run), set()
    for number, found in enumerate(run.block_numbers(), 1):
        if number != found:
            raise AuditFailure(TABLE_CHECK, f"block {number} is missing")
        for counted in run.counted_claims(number):
            claim_id = counted.case.id
            try:
                yield audit(counted.bundle(run.scope, run.policy), roster)
            except AuditFailure as failure:
                raise AuditFailure(failure.check, f"claim {claim_id}: {failure.cause}") from failure
            if claim_id in ids:
                raise AuditFailure(TABLE_CHECK, f"claim {claim_id} is in the blocks twice")
            ids.add(claim_id)
            _compare(next(heard, None), ruled_row(counted, number, roster))
            signed = {roster.members[seat].name: signed_opinion(vote) for seat, vote in counted.attestations.items()}
            if signed != judged.get(claim_id, {}):
                raise AuditFailure(TABLE_CHECK, f"claim {claim_id}: {JUDGMENTS} differs from the signed votes")
    if (extra := next(heard, None)) is not None:
        raise AuditFailure(TABLE_CHECK, f"claim {extra['id']} is in {VERDICTS}, but in no block")
    for row in run.verdicts:
        if row["block"] is None:
            claim_id, reason = str(row["id"]), str(row["reason"])
            _compare(row, unusable_row(claim_id, reason))
            yield audit(unusable_row_bundle(run.scope, run.policy, claim_id, reason), roster)


def _compare(stated: dict[str, Any] | None, derived: dict[str, Any]) -> None:
    if stated is None or stated["id"] != derived["id"]:
        raise AuditFailure(TABLE_CHECK, f"claim {derived['id']} is missing from its place in {VERDICTS}")
    for column, value in derived.items():
        if stated[column] != value:
            raise AuditFailure(
                TABLE_CHECK,
                f"claim {derived['id']}: {VERDICTS} gives {column} as '{stated[column]}', its proof as '{value}'",
            )


def _judged(run: Run) -> dict[str, dict[str, Opinion]]:
    """By claim and assessor: what should have been signed."""
    table = run.judgments().filter(CLEAN_ATTESTATION & ~pc.field("label").is_null())
    judged: dict[str, dict[str, Opinion]] = {}
    for batch in table.select(["id", "assessor", "label", "confidence", "cited_passage", "set_aside"]).to_batches(
        65536
    ):
        for row in batch.to_pylist():
            judged.setdefault(row["id"], {})[row["assessor"]] = opinion_of(row)
    return judged
