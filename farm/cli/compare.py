"""`astral compare`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from farm.cli.terminal import decision_text, log, print_json, print_table, results, say, table

if TYPE_CHECKING:
    from farm.scoring.comparing.comparison import Comparison

_LISTED_CLAIMS, _NAMED_IDS, _WIDTH = 100, 5, 100


def compare(
    first: Annotated[Path, Argument(metavar="RUN", help="The earlier run.")],
    second: Annotated[Path, Argument(metavar="RUN", help="The run to set against it.")],
    fail_if_worse: Annotated[
        bool,
        Option(
            "--fail-if-worse",
            help="Exit with 3 if the second run gets a row wrong that the first got right, "
            "or without labels, if it accepts fewer rows.",
        ),
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print it all as JSON.")] = False,
) -> None:
    """Say what differs between two runs, how each figure changed, and which claims did."""
    from farm.cli.inputs import exit_if_failed
    from farm.report.scored import REPORT
    from farm.runs.folder import Run
    from farm.scoring.comparing import comparison
    from farm.scoring.figures import read_report

    for folder in (folder for folder in (first, second) if (folder / REPORT).exists()):
        # This refuses a folder of several splits, and names one of them.
        read_report(folder)
    found = comparison.compare(Run.intact(first), Run.intact(second))
    if as_json:
        print_json(found.as_json("astral-comparison", 1))
    else:
        _print_settings(found)
        _print_figures(found)
        _print_changes(found)
    for caveat in found.caveats:
        say(log if as_json else results, caveat, "yellow")
    if fail_if_worse:
        if refusals := found.worse.refusals:
            say(log, f"Not counted: {refusals:,} that the first run accepted, where the second asserts nothing.")
        exit_if_failed(found.worse.failures())


def _print_changes(found: "Comparison") -> None:
    say(results, f"{len(found.changed):,} of the {found.input.shared:,} shared claims changed their decision.", "bold")
    rows = [
        [
            each.id,
            *(decision_text(its.decision) for its in (each.first, each.second) if its),
            each.label or "",
            (each.claim or "")[:_WIDTH],
        ]
        for each in found.changed[:_LISTED_CLAIMS]
    ]
    if rows:
        results.print(table(["id", "first", "second", "label", "claim"], rows))
    if len(found.changed) > _LISTED_CLAIMS:
        say(results, "--json lists the rest.")


def _print_settings(found: "Comparison") -> None:
    for title, settings in (("committee", found.committee), ("policy", found.policy), ("attacks", found.attacks)):
        if settings or title != "attacks":
            say(results, f"What differs in the {title}:" if settings else f"The {title} is the same.", "bold")
        for each in settings:
            one, other = (json.dumps(value, ensure_ascii=False)[:_WIDTH] for value in (each.first, each.second))
            alone = "second" if each.first is None else "first"
            is_whole = isinstance(each.first or each.second, dict)
            say(
                results,
                f"- {each.what} is only in the {alone} run." if is_whole else f"- {each.what}: {one}, then {other}",
            )
    given = found.input
    kinds = {
        "Only in the first run": given.only_first,
        "Only in the second run": given.only_second,
        "With other evidence": given.other_evidence,
        "With another label": given.other_label,
    }
    say(results, "What differs in the input:" if any(kinds.values()) else "The input is the same.", "bold")
    for kind, ids in ((kind, ids) for kind, ids in kinds.items() if ids):
        say(results, f"- {kind}: {len(ids):,} ({', '.join(ids[:_NAMED_IDS])}{', …' * (len(ids) > _NAMED_IDS)})")
    results.print()


def _print_figures(found: "Comparison") -> None:
    rows = []
    for name, each in found.figures.items():
        (low, high), shares = each.interval, (f"{100 * share:.1f}" for share in (each.first, each.second))
        reading = "higher" if low > 0 else "lower" if high < 0 else "could be chance" if each.change else "no change"
        rows.append([name, *shares, f"{100 * each.change:+.1f}", f"{100 * low:+.1f} to {100 * high:+.1f}", reading])
    print_table(results, "On the shared claims (%)", ["", "first", "second", "change", "95% interval", ""], rows)
