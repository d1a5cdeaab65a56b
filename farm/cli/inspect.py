"""`astral show` and `export`: they work on a stored run, and need no model, network, Ray or torch."""

import io
import json
import sys
from functools import partial
from typing import Annotated

from typer import Argument, Option

from farm.cli.options import RunFolder
from farm.cli.terminal import drop_stdout, log, print_json, results, say
from farm.errors import InputError

_MOST_BLOCKS_AUDITED = 8
_PARTLY_CHECKED = (
    "Only the verdicts listed above were held against their signatures. "
    "The counts and the unusable rows are unchecked; `astral audit` checks them."
)


def show(
    folder: RunFolder,
    claim_id: Annotated[str | None, Argument(metavar="[ID]")] = None,
    outcome: Annotated[
        str | None,
        Option("--outcome", metavar="DECISION", help="List every claim with this decision, such as review."),
    ] = None,
) -> None:
    """Show a run's summary, why one claim ended as it did, or what a person must look at."""
    from committee.tally import Outcome
    from farm.cli.views import RowCheck, VerdictListing, print_claim, print_queue, print_summary, print_suspicions
    from farm.runs.audit import audit_row, audit_run
    from farm.runs.decision import Decision
    from farm.runs.folder import Run

    if outcome is not None and (claim_id is not None or outcome not in (*Decision, *Outcome)):
        raise InputError(f"--outcome takes one of {', '.join(Decision)}, and no ID")
    run = Run.intact(folder)
    row = None if claim_id is None else run.row(claim_id)
    is_one_proof = row is not None and row.block is not None
    # Whoever edits a table can also mend the manifest's hashes, so what is printed is held against the signatures.
    is_whole = not is_one_proof and len(run.block_numbers()) <= _MOST_BLOCKS_AUDITED
    if is_whole:
        audit_run(folder, run.roster)
    check: RowCheck = (lambda _: None) if is_whole else partial(audit_row, run)
    if outcome is not None:
        print_queue(results, run, outcome, check)
    elif row is None:
        listing = VerdictListing(results, check)
        listing.add(run.verdicts())
        listing.end()
        print_summary(results, run)
        print_suspicions(results, run)
    else:
        check(row)
        print_claim(results, run, row)
    if not (is_whole or is_one_proof):
        say(results, _PARTLY_CHECKED, "yellow")


def export(
    folder: RunFolder,
    claim_id: Annotated[str | None, Argument(metavar="[ID]")] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print every verdict as a sheet, in place of one bundle.")] = False,
    labelled: Annotated[bool, Option("--labelled", help="Print the rows with rulings, for `astral train`.")] = False,
) -> None:
    """Print one claim's verdict as a self-contained JSON bundle, all verdicts as a sheet, or the ruled rows."""
    from farm.runs.folder import Run
    from farm.runs.labelled import labelled_rows
    from farm.runs.sheet import verdict_rows, write_sheet

    if as_csv + labelled + (claim_id is not None) != 1:
        raise InputError("give one of these: a claim's ID for its bundle, --csv or --labelled")
    run = Run.intact(folder)
    if claim_id is not None:
        print_json(run.bundle(run.row(claim_id)).to_json())
        return
    if labelled:
        for row in labelled_rows(run, partial(say, log)):
            print_json(json.dumps(row, default=str))
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    try:
        write_sheet(sys.stdout, verdict_rows(run))
        sys.stdout.flush()
    except BrokenPipeError:
        drop_stdout()
