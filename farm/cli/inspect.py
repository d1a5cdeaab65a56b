"""`astral show`, `export` and `audit`: they read what is stored, and need no model, network, Ray or torch."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from farm.cli.options import RunFolder
from farm.cli.terminal import results, say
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
    from farm.cli.views import print_claim, print_queue, print_summary, print_suspicions, print_verdicts
    from farm.runs.folder import Run

    if outcome is not None and (claim_id is not None or outcome not in list(Outcome)):
        raise InputError(f"--outcome takes one of {', '.join(Outcome)}, and no ID")
    run = Run.intact(folder)
    if outcome is not None:
        print_queue(results, run, outcome)
    elif claim_id is None:
        print_verdicts(results, run.verdicts)
        print_summary(results, run)
        print_suspicions(results, run)
    else:
        print_claim(results, run, claim_id)


def export(folder: RunFolder, claim_id: Annotated[str, Argument(metavar="ID")]) -> None:
    """Print one claim's verdict as a self-contained JSON bundle."""
    from farm.runs.folder import Run

    print(Run.intact(folder).bundle(claim_id).to_json())


def audit(
    target: Annotated[Path, Argument(metavar="BUNDLE|RUN", help="A bundle, a run folder, or a proof of misbehaviour.")],
    roster_file: Annotated[
        Path, Option("--roster", metavar="ROSTER.json", help="The committee's roster, from a source you trust.")
    ],
) -> None:
    """Check verdicts offline against a roster, and name the check that fails."""
    from committee import audit as auditor
    from committee.misbehaviour import MisbehaviourProof

    roster = read_roster(roster_file)
    try:
        if target.is_dir():
            from farm.runs.audit import audit_run

            verdicts = audit_run(target, roster)
            certified = sum(verdict.certified for verdict in verdicts)
            found = f"{certified:,} certified; {len(verdicts) - certified:,} consistent, not certified"
        elif isinstance(bundle := auditor.parse(_read(target)), MisbehaviourProof):
            auditor.audit_misbehaviour(bundle, roster)
            found = f"it proves {bundle.accusation.offence} by {bundle.culprit}"
        else:
            verdict = auditor.audit(bundle, roster)
            standing = "certified" if verdict.certified else "consistent, not certified"
            unsigned = " (nothing in it is signed)" if bundle.proof is None else ""
            found = f"{verdict.outcome}, {standing}{unsigned}. Claim id: {json.dumps(bundle.id)}"
    except auditor.AuditFailure as failure:
        say(results, f"Audit FAILED: {failure}", "red")
        raise Exit(1) from failure
    say(results, f"Audit passed: {found}", "green")
    say(results, describe_roster(roster))


def describe_roster(roster: "Roster") -> str:
    operator, seats = roster.largest_holding
    trust = ", so the verdicts rest on its word" if seats > roster.f else ""
    sizes = f"n = {roster.n}, f = {roster.f}, quorum {roster.q}"
    return f"Roster {roster.hash.hex()[:16]}: {sizes}. The most seats of one operator: {seats} ({operator}){trust}."


def read_roster(path: Path) -> "Roster":
    from committee.codec import FormatError
    from committee.roster import Roster

    try:
        return Roster.from_json(_read(path))
    except FormatError as error:
        raise InputError(f"{path}: {error}") from error


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
