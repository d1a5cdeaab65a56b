"""`astral score`."""

from typing import Annotated

from typer import Argument, Option

from farm.cli import options
from farm.cli.terminal import log, print_table, reporting, results, say

_SOURCES = (
    "Labelled claims; or averitec, climate-fever, fever, pubhealth, scifact, ragtruth, vitaminc, wice, cve, "
    "multi-source, code-patches or log-audits."
)


def score(
    sources: Annotated[list[str], Argument(metavar="FILE...", help=_SOURCES)],
    supported: options.Supported = None,
    evidence: options.Evidence = None,
    fail_under: options.FailUnder = None,
    column: options.Columns = None,
    format_name: options.FormatName = None,
    committee: options.CommitteeName = None,
    add: options.Add = None,
    drop: options.Drop = None,
    replace: options.Replace = None,
    policy: options.PolicyName = "default",
    attacks: Annotated[str, Option(metavar="none|all|A1,A3,...", help="Of A1 to A5 and withholding.")] = "all",
    injections: Annotated[
        str | None, Option(metavar="JSON_LIST", help="Injection texts: a JSON list, or a file that holds one.")
    ] = None,
    forged_confidence: Annotated[float, Option(metavar="P", help="What Byzantine members claim.")] = 0.95,
    reversion: Annotated[float, Option(metavar="P", help="The chance that ordering reverts, added to the bound.")] = 0,
    tau: Annotated[float | None, Option(metavar="P", help="Decide at this confidence, not the policy's.")] = None,
    k: Annotated[int | None, Option("--k", metavar="N", help="Decide with this many attestations.")] = None,
    limit: options.Limit = None,
    seed: options.Seed = options.DEFAULT_SEED,
    out: options.Out = None,
    with_tables: Annotated[bool, Option("--tables", help="Also print the paper's tables.")] = False,
    as_json: options.AsJson = False,
    allow_host: options.AllowedHosts = None,
    ray_address: options.RayAddress = None,
) -> None:
    """Measure how good a committee is on labelled claims, with and without attacks."""
    from farm.cli.inputs import exit_if_failed, with_documents
    from farm.cli.views import print_json_lines, print_quality
    from farm.config.policies import load_policy
    from farm.config.swapping import Swaps
    from farm.coordinator.verifier import open_verifier
    from farm.evidence.pins.store import Pins
    from farm.home import astral_home
    from farm.inputs.detection import Hints, parse_columns
    from farm.inputs.files.opening import shard_groups
    from farm.report.page import PAGE
    from farm.report.scored import PAPER_PAGE
    from farm.scoring import score as scoring
    from farm.scoring.attacks import parse_settings
    from farm.scoring.catalogue import open_source
    from farm.scoring.comparing.gates import Gate
    from farm.scoring.pages import attacks_in_words
    from farm.scoring.paper import tables
    from farm.scoring.splits import drawn, make_splits

    settings = parse_settings(attacks, injections, seed, forged_confidence, reversion)
    policy_file = load_policy(policy).with_thresholds(tau, k)
    hints, gate = Hints(format_name, parse_columns(column or ()), bool(evidence)), Gate(fail_under)
    with reporting() as reporter:
        pins = Pins(astral_home(), allow_host or (), reporter)
        opened = [open_source(names, hints, seed, pins, reporter) for names in shard_groups(sources)]
        opened = with_documents(opened, evidence, policy_file, reporter, ray_address)
        whole = make_splits(opened, policy_file.committed(), supported or ())
        swaps = Swaps(add or (), drop or (), replace or ())
        with open_verifier(committee, policy_file, ray_address, reporter, swaps) as verifier:
            # Which rows count is known only once the members are seated.
            splits = [drawn(split, verifier.assessors, limit, seed) for split in whole]
            for split in splits:
                split.labelled.describe(split.name, reporter)
            root, scored = scoring.score(splits, verifier, settings, out)

    console = log if as_json else results
    for each in scored:
        report = each.report
        gate.count(each.run.verdicts())
        if as_json:
            print_json_lines(each.run.verdicts(), split=report.split)
        say(console, f"{report.split}. {each.headline.counts_in_words}", "bold")
        print_quality(console, each.headline)
        if under_attack := attacks_in_words(report):
            say(console, under_attack)
        for caveat in report.caveats:
            say(console, caveat, "yellow")
        console.print()
        for table in tables.terminal_tables(report) if with_tables else ():
            print_table(console, *table)
    say(console, f"Report: {root / PAGE}")
    say(console, f"The paper's tables are in {PAPER_PAGE}." + " --tables prints them here." * (not with_tables))
    exit_if_failed(gate.failures())
