"""`astral show`, `export` and `audit`: they read what is stored, and need no model, network, Ray or torch."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from farm.cli.options import RunFolder
from farm.cli.terminal import describe_roster, results, say
from farm.errors import InputError

if TYPE_CHECKING:
    from committee.roster import Roster


def show(
    folder: RunFolder,
    claim_id: Annotated[str | None, Argument(metavar="[ID]")] = None,
    outcome: Annotated[
        str | None,
        Option("--outcome", metavar="OUTCOME", help="List every claim that ended so, with the objections to it."),
    ] = None,
) -> None:
    """Show a run's summary, why one claim ended as it did, or what a person must look at."""
    from committee.tally import Outcome
    from farm.cli.views import VerdictListing, print_claim, print_queue, print_summary, print_suspicions
    from farm.runs.folder import Run

    if outcome is not None and (claim_id is not None or outcome not in list(Outcome)):
        raise InputError(f"--outcome takes one of {', '.join(Outcome)}, and no ID")
    run = Run.intact(folder)
    if outcome is not None:
        print_queue(results, run, outcome)
    elif claim_id is None:
        listing = VerdictListing(results)
        listing.add(run.verdicts())
        listing.end()
        print_summary(results, run)
        print_suspicions(results, run)
    else:
        print_claim(results, run, claim_id)


def export(folder: RunFolder, claim_id: Annotated[str, Argument(metavar="ID")]) -> None:
    """Print one claim's verdict as a self-contained JSON bundle."""
    from farm.runs.folder import Run

    run = Run.intact(folder)
    print(run.bundle(run.row(claim_id)).to_json())


def audit(
    target: Annotated[
        Path, Argument(metavar="BUNDLE|RUN", help="A bundle, a run folder, a merge record or a proof of misbehaviour.")
    ],
    roster_file: Annotated[
        Path, Option("--roster", metavar="ROSTER.json", help="The committee's roster, from a source you trust.")
    ],
) -> None:
    """Check verdicts offline against a roster, and name the check that fails."""
    from committee.audit import AuditFailure

    roster = read_roster(roster_file)
    try:
        found = _audit_run(target, roster) if target.is_dir() else _audit_document(target, roster)
    except AuditFailure as failure:
        say(results, f"Audit FAILED: {failure}", "red")
        raise Exit(1) from failure
    say(results, f"Audit passed: {found}", "green")
    say(results, describe_roster(roster))


def _audit_run(folder: Path, roster: "Roster") -> str:
    from farm.runs.audit import audit_run
    from farm.runs.folder import MERGE

    by_certified = audit_run(folder, roster)
    merge = f"; {_audit_document(folder / MERGE, roster)}" if (folder / MERGE).exists() else ""
    return f"{by_certified[True]:,} certified; {by_certified[False]:,} consistent, not certified{merge}"


def _audit_document(path: Path, roster: "Roster") -> str:
    from committee import audit as auditor
    from committee.bundle import Bundle
    from committee.codec import MAX_DOCUMENT_BYTES, document_of, parse_json
    from committee.misbehaviour import MisbehaviourProof
    from evidence_store.origin import sets_of

    with auditor.format_check():
        raw = parse_json(read_file(path, MAX_DOCUMENT_BYTES + 1))
        if isinstance(raw, dict) and raw.get("format") == "astral-merge":
            return _audit_merge(raw, roster)
        document = document_of(raw, Bundle, MisbehaviourProof)
    if isinstance(document, MisbehaviourProof):
        auditor.audit_misbehaviour(document, roster)
        return f"it proves {document.accusation.offence} by {document.culprit}"
    verdict = auditor.audit(document, roster)
    standing = "certified" if verdict.certified else "consistent, not certified"
    unsigned = " (nothing in it is signed)" if document.proof is None else ""
    sets = sets_of(document.proof.evidence.origins if document.proof else ())
    documents = "".join(
        f" Its passages are in the set {name.hex()} of {size:,} documents; nothing proves that they are the best ones."
        for name, size in sets.items()
    )
    return f"{verdict.outcome}, {standing}{unsigned}.{documents} Claim id: {json.dumps(document.id)}"


def _audit_merge(raw: object, roster: "Roster") -> str:
    # This brings in jsonschema, which the audit of a bundle does without.
    from committee.codec import document_of
    from committee.merging.guard import MergeRecord, audit_merge

    record: MergeRecord = document_of(raw, MergeRecord)
    audit_merge(record, roster)
    ending = "committed" if record.refusal is None else f"was refused under condition {record.refusal.condition}"
    unchecked = f" Not replayed, since they are Python: {', '.join(record.callables)}." if record.callables else ""
    uncertified = sum(not bundle.certified for bundle in record.bundles[1:])
    caveat = f" Discarding {uncertified} of its partials is consistent, not certified." if uncertified else ""
    return f"the merge {ending}. Task: {record.task.hash.hex()}.{caveat}{unchecked}"


def read_roster(path: Path) -> "Roster":
    from committee.codec import MAX_DOCUMENT_BYTES, FormatError
    from committee.roster import Roster

    try:
        return Roster.from_json(read_file(path, MAX_DOCUMENT_BYTES + 1))
    except FormatError as error:
        raise InputError(f"{path}: {error}") from error


def read_file(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
