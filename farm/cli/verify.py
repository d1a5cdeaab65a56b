"""`astral verify`."""

import shlex
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from farm.cli import options
from farm.cli.terminal import log, reporting, results, say

_FILE = "Claims or answers: JSON Lines, JSON, CSV, TSV, Excel or Parquet, a folder of shards, or - for standard input."


def verify(
    file: Annotated[Path, Argument(metavar="FILE", help=_FILE)],
    evidence: options.Evidence = None,
    fail_under: options.FailUnder = None,
    max_false_accept: Annotated[
        float | None,
        Option(
            metavar="SHARE", help="Exit with 3 if more than this share of the rows labelled unsupported is accepted."
        ),
    ] = None,
    supported: options.Supported = None,
    column: options.Columns = None,
    format_name: options.FormatName = None,
    committee: options.CommitteeName = None,
    add: options.Add = None,
    drop: options.Drop = None,
    replace: options.Replace = None,
    policy: options.PolicyName = "default",
    limit: options.Limit = None,
    seed: options.Seed = options.DEFAULT_SEED,
    out: options.Out = None,
    as_json: options.AsJson = False,
    allow_host: options.AllowedHosts = None,
    ray_address: options.RayAddress = None,
) -> None:
    """Check claims against their evidence, and write signed verdicts."""
    from farm.cli.inputs import exit_if_failed, with_documents
    from farm.cli.views import VerdictListing, print_json_lines, print_quality, print_summary
    from farm.config.policies import load_policy
    from farm.config.swapping import Swaps
    from farm.coordinator.verifier import open_verifier
    from farm.evidence.pins.store import Pins
    from farm.home import astral_home
    from farm.inputs.detection import Hints, parse_columns
    from farm.inputs.reading import read_claims
    from farm.report.page import PAGE, write_run_page
    from farm.report.scored import notes_with_labels
    from farm.runs.folder import ROSTER
    from farm.runs.silence import require_working_members
    from farm.runs.verdicts import VerdictRow
    from farm.runs.writing import default_folder
    from farm.scoring.comparing.gates import Gate

    policy_file, listing = load_policy(policy), VerdictListing(results)
    hints = Hints(format_name, parse_columns(column or ()), bool(evidence))
    gate = Gate(fail_under, max_false_accept, supported or ())
    with reporting() as reporter:

        def deliver(verdicts: list[VerdictRow]) -> None:
            gate.count(verdicts)
            with reporter.paused():
                (print_json_lines if as_json else listing.add)(verdicts)

        claims = read_claims(file, hints, Pins(astral_home(), allow_host or (), reporter), limit, seed)
        gate.require_labels(claims)
        [claims] = with_documents([claims], evidence, policy_file, reporter, ray_address)
        swaps = Swaps(add or (), drop or (), replace or ())
        with open_verifier(committee, policy_file, ray_address, reporter, swaps) as verifier:
            run = verifier.verify(claims, out or partial(default_folder, claims.stem), deliver)
            verifier.write_committee(run)
    if not as_json:
        listing.end()
    console = log if as_json else results
    print_summary(console, run)
    print_quality(console, headline := write_run_page(run, notes_with_labels(run.folder, supported)))
    for caveat in headline.caveats():
        say(console, caveat, "yellow")
    say(console, f"Report: {run.folder / PAGE}")
    say(console, f"Run: {run.folder}")
    say(console, "Check it: " + shlex.join(["astral", "audit", str(run.folder), "--roster", str(run.folder / ROSTER)]))
    require_working_members(run)
    exit_if_failed(gate.failures())
