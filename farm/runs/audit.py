"""Audits a whole run: every claim's bundle, then the run's tables against those bundles."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from committee.audit import AuditFailure, Check, audit
from committee.codec import FormatError
from committee.record import unusable_row_bundle
from committee.roster import Roster
from committee.tally import Verdict
from evidence_store.store import StoreError
from farm.runs.folder import VERDICTS, Run
from farm.runs.verdicts import ruled_row, unusable_row

TABLE_CHECK, FILES_CHECK = "table", "files"


def audit_run(folder: Path, roster: Roster) -> list[Verdict]:
    """Return every verdict, or raise `AuditFailure` at the first check that fails."""
    try:
        run = Run.finished(folder)
        if run.roster.hash != roster.hash:
            raise AuditFailure(Check.ROSTER, "the run was made by another roster than the one given")
        verdicts = list(_audit_claims(run, roster))
        listed, found = run.manifest.files or {}, run.file_hashes()
    except FormatError as error:
        raise AuditFailure(Check.FORMAT, str(error)) from error
    except StoreError as error:
        raise AuditFailure(Check.EVIDENCE, str(error)) from error
    for name in listed | found:
        if listed.get(name) != found.get(name):
            raise AuditFailure(FILES_CHECK, f"{name} is not the file that the manifest lists")
    return verdicts


def _audit_claims(run: Run, roster: Roster) -> Iterator[Verdict]:
    heard = (row for row in run.verdicts if row["block"] is not None)
    for number in run.block_numbers():
        for ruling in run.rulings(number):
            try:
                yield audit(ruling.bundle(run.scope, run.policy), roster)
            except AuditFailure as failure:
                raise AuditFailure(failure.check, f"claim {ruling.case.id}: {failure.cause}") from failure
            _compare(next(heard, None), ruled_row(ruling, number, roster))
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
