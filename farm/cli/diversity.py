"""`astral diversity`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from farm.cli import options
from farm.cli.terminal import log, print_json, print_table, reporting, results, say
from farm.errors import InputError


def diversity(
    folder: options.RunFolder,
    add: Annotated[
        list[str] | None,
        Option(metavar="MODEL|TOML", help="Add a model (NAME or NAME@REVISION) or a committee file. Repeatable."),
    ] = None,
    size: Annotated[int | None, Option(min=1, metavar="N", help="Rank committees of N seats.")] = None,
    out: Annotated[
        Path | None,
        Option(metavar="TOML", help="A new file for the first of the ranking. By default, best-N.toml in the run."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the findings as JSON.")] = False,
    ray_address: options.RayAddress = None,
) -> None:
    """Compare the models of a scored run, and find the best committee that they can form."""
    from evidence_store.files import write_atomically
    from farm.config.committees import committee_toml
    from farm.scoring.diversity.analysis import analyse, default_size
    from farm.scoring.diversity.candidates import add_candidates, newcomers, read_candidates
    from farm.scoring.diversity.seating import halves
    from farm.scoring.diversity.tables import diversity_tables

    # All that can be refused is refused before any model runs.
    if out is not None and out.exists():
        raise InputError(f"{out} exists, and is not overwritten; choose another --out")
    candidates = read_candidates(folder)
    halves(candidates)
    added = newcomers(candidates, add or [])
    available = candidates.seated + sum(len(committee.assessors) for committee in added)
    if size is not None and size > available:
        raise InputError(f"--size is {size}, but the pool holds {available} assessors; add more with --add")
    with reporting() as reporter:
        add_candidates(candidates, added, ray_address, reporter)
        found, winner = analyse(candidates, size or default_size(candidates), reporter)
    if out is None:
        out, winner = folder / f"best-{len(winner)}.toml", [each.seen_from(folder) for each in winner]
    write_atomically(out, committee_toml(winner).encode())

    console = log if as_json else results
    if as_json:
        print_json(found.as_json("astral-diversity", 1))
    else:
        for table in diversity_tables(found):
            print_table(console, *table)
    say(
        console,
        "Margin is the share of supported claims accepted, less that of unsupported ones accepted under attack "
        f"({', '.join(found.attacks)}).",
    )
    if stood_in := found.triage.stood_in:
        needed = found.triage.needed
        say(console, f"The run never asked {stood_in:,} of {needed:,} triage questions; the member's vote stood in.")
    if found.winner is not None:
        say(console, f"The winning committee, which clearly beats the next on claims that did not choose it: {out}")
    elif found.more_claims is None:
        say(console, f"Only one committee of {found.size} can be formed, so add models with --add. It is in {out}")
    else:
        needs = f"It would take about {found.more_claims:,} more labelled claims to tell."
        say(
            console,
            f"These claims cannot tell which committee is best. {needs} The first of the ranking is in {out}",
            "yellow",
        )
