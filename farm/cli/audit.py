"""`astral audit`. Without `--rerun` it needs no model, network, Ray or torch."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from farm.cli import options
from farm.cli.terminal import describe_roster, reporting, results, say
from farm.errors import InputError, read_file

if TYPE_CHECKING:
    from committee.bundle import Bundle
    from committee.roster import Roster
    from farm.coordinator.rerun import SignedClaim
    from farm.runs.folder import Run

_EXAMPLES = 5
_TARGET = "A bundle, a run folder, a merge record or a proof of misbehaviour."
_ENTRIES = "For --rerun: a committee file with the calibrations, heads and folders that the roster names."


@dataclass
class _Found:
    summary: str
    unproved: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    bundles: "list[Bundle]" = field(default_factory=list)
    run: "Run | None" = None


def audit(
    target: Annotated[Path, Argument(metavar="BUNDLE|RUN", help=_TARGET)],
    roster_file: Annotated[
        Path, Option("--roster", metavar="ROSTER.json", help="The committee's roster, from a source you trust.")
    ],
    rerun: Annotated[bool, Option("--rerun", help="Also run the members' models again, and compare.")] = False,
    committee: Annotated[str | None, Option(metavar="TOML", help=_ENTRIES)] = None,
    ray_address: options.RayAddress = None,
) -> None:
    """Check verdicts offline against a roster, and name the check that fails."""
    from committee.audit import AuditFailure
    from committee.unproved import OF_THE_MODELS

    roster = read_roster(roster_file)
    try:
        found = _audit_run(target, roster) if target.is_dir() else _audit_document(target, roster)
        has_votes = found.run is not None or any(bundle.proof for bundle in found.bundles)
        if rerun and has_votes:
            _rerun(found, roster, committee, ray_address)
    except AuditFailure as failure:
        say(results, f"Audit FAILED: {failure}", "red")
        raise Exit(1) from failure
    say(results, f"Audit passed: {found.summary}", "green")
    for line in (describe_roster(roster), *found.notes):
        say(results, line)
    for line in (*found.unproved, *[OF_THE_MODELS] * (has_votes and not rerun)):
        say(results, f"Not proved: {line}", "yellow")


def _audit_run(folder: Path, roster: "Roster") -> _Found:
    from farm.runs.audit import audit_run
    from farm.runs.folder import MERGE

    audited = audit_run(folder, roster)
    counts = audited.certified
    merge = f"; {_audit_document(folder / MERGE, roster).summary}" if (folder / MERGE).exists() else ""
    unproved = [
        f"{line} (In {count:,} of {counts.total():,} rows.)" for line, count in sorted(audited.unproved.items())
    ]
    rulers = ["Anyone can add a ruling, or remove one. Only its key shows who ruled."] * bool(audited.rulings)
    return _Found(
        f"{counts[True]:,} certified; {counts[False]:,} consistent, not certified{merge}",
        [*unproved, *audited.unchecked, *rulers],
        [f"Claim {ruled.row.id}: {line}" for ruled in audited.rulings for line in ruled.history],
        run=audited.run,
    )


def _audit_document(path: Path, roster: "Roster") -> _Found:
    from committee import audit as auditor
    from committee.bundle import Bundle
    from committee.codec import MAX_DOCUMENT_BYTES, document_of, parse_json
    from committee.misbehaviour import MisbehaviourProof
    from committee.unproved import unproved
    from farm.runs.decision import decision_of

    with auditor.format_check():
        raw = parse_json(read_file(path, MAX_DOCUMENT_BYTES + 1))
        if isinstance(raw, dict) and raw.get("format") == "astral-merge":
            return _audit_merge(raw, roster)
        document = document_of(raw, Bundle, MisbehaviourProof)
    if isinstance(document, MisbehaviourProof):
        auditor.audit_misbehaviour(document, roster)
        return _Found(f"it proves {document.accusation.offence} by {document.culprit}")
    verdict = auditor.audit(document, roster)
    standing = "certified" if verdict.certified else "consistent, not certified"
    unsigned = " (nothing in it is signed)" if document.proof is None else ""
    decision = decision_of(verdict.outcome, verdict.certified) + " as fraud" * (verdict.outcome == "fraud")
    summary = f"{decision}, {standing}{unsigned}. Claim id: {json.dumps(document.id)}"
    return _Found(summary, list(unproved(document, roster)), bundles=[document])


def _audit_merge(raw: object, roster: "Roster") -> _Found:
    # This brings in jsonschema, which the audit of a bundle does without.
    from committee.codec import document_of
    from committee.merging.guard import MergeRecord, audit_merge
    from committee.unproved import unproved

    record: MergeRecord = document_of(raw, MergeRecord)
    audit_merge(record, roster)
    ending = "committed" if record.refusal is None else f"was refused under condition {record.refusal.condition}"
    bundles = list(record.whole_bundles())
    open_ = [*dict.fromkeys(line for bundle in bundles for line in unproved(bundle, roster)), *record.unproved()]
    return _Found(f"the merge {ending}. Task: {record.task.hash.hex()}.", open_, bundles=bundles)


def _rerun(found: _Found, roster: "Roster", committee: str | None, ray_address: str | None) -> None:
    from committee.audit import AuditFailure
    from evidence_store.scratch import Spool
    from farm.coordinator.rerun import rerun

    claims: Spool[SignedClaim] = Spool()
    for claim in _signed_claims(found, roster):
        claims.append(claim)
    policy = found.run.manifest.policy if found.run else found.bundles[0].policy
    with reporting() as reporter:
        members = list(rerun(roster, policy, claims, _entries(found.run, committee), ray_address, reporter))
    if liars := [each for each in members if each.false]:
        causes = (
            f"{each.name} signed {len(each.false):,} of {each.votes:,} votes that its model does not give, "
            f"within {each.tolerance:g}: {'; '.join(each.false[:_EXAMPLES])}."
            for each in liars
        )
        raise AuditFailure("rerun", " ".join(causes))
    for each in members:
        if each.obstacle:
            found.unproved.append(f"{each.name} was not run again, since {each.obstacle.rstrip('.')}.")
        else:
            found.notes.append(f"The model of {each.name} gives {each.exact:,} of its {each.votes:,} votes exactly.")
        if each.near:
            found.unproved.append(
                f"{len(each.near):,} votes of {each.name} differ from its model's here, by no more than the "
                f"{each.tolerance:g} that rounding can explain: {'; '.join(each.near[:_EXAMPLES])}."
            )


def _signed_claims(found: _Found, roster: "Roster") -> "Iterable[SignedClaim]":
    if (run := found.run) is not None:
        rows = (row for number in run.block_numbers() for row in run.counted_rows(number))
        yield from ((claim.case, claim.statements) for row in rows for claim in row.claims)
    for claim_id, proof in ((bundle.id, bundle.proof) for bundle in found.bundles if bundle.proof):
        for case, its in zip(proof.cases(claim_id), proof.sentences, strict=True):
            yield case, [(roster.seat_of[each.signer], each.about(case.decision.hash)) for each in its.statements]


def _entries(run: "Run | None", committee: str | None) -> list[Any]:
    """They are only candidates: each is used only if it has the hash that the roster names."""
    from farm.config.calibration import Calibration
    from farm.config.committees import AssessorConfig, anchored_entries
    from farm.runs.folder import COMMITTEE

    beside = [str(run.folder / COMMITTEE)] if run and (run.folder / COMMITTEE).exists() else []
    entries = anchored_entries([committee] if committee else beside)
    curves = run.manifest.calibrations if run else {}
    named = ((name, Calibration.model_validate(values)) for name, values in curves.items())
    return [*entries, *(AssessorConfig(name=n, family=n, model=n, calibration=curve) for n, curve in named)]


def read_roster(path: Path) -> "Roster":
    from committee.codec import MAX_DOCUMENT_BYTES, FormatError
    from committee.roster import Roster

    try:
        return Roster.from_json(read_file(path, MAX_DOCUMENT_BYTES + 1))
    except FormatError as error:
        raise InputError(f"{path}: {error}") from error
