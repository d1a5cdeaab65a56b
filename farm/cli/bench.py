"""`astral bench`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from random import Random
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from farm.cli import options
from farm.cli.terminal import log, print_table, reporting, results, say
from farm.errors import InputError, RunError

if TYPE_CHECKING:
    from farm.bench.ratios import Ratio

_NAMES = ("score", "votes", "vllm", "engine")
_ROWS = {"cuda": 2048, "mps": 64, "cpu": 32}
_ROWS_ONE_AT_A_TIME = 32


def bench(
    source: Annotated[
        str, Argument(metavar="[FILE]", help="Labelled rows, or a name that `score` takes.")
    ] = "ragtruth",
    format_name: options.FormatName = None,
    committee: options.CommitteeName = None,
    only: Annotated[str, Option(metavar="NAME,...", help=f"Of {', '.join(_NAMES)}.")] = "score,votes",
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="The rows that are timed: 2,048 on a GPU, and 32 on a CPU.")
    ] = None,
    seed: options.Seed = options.DEFAULT_SEED,
    as_json: Annotated[bool, Option("--json", help="Print one JSON line for each ratio.")] = False,
) -> None:
    """Measure how full a committee keeps this machine, and check a GPU's votes against the CPU's."""
    chosen = {name.strip() for name in only.split(",")}
    if unknown := chosen.difference(_NAMES):
        raise InputError(f"--only takes {', '.join(_NAMES)}, and not {min(unknown)}")

    from farm.bench.committee import LEAST_SAME_VOTES, CommitteeBench
    from farm.bench.models import ModelBench
    from farm.cluster.connection import Cluster
    from farm.engines.registry import Source
    from farm.evidence.pins.store import Pins
    from farm.home import astral_home
    from farm.inputs.detection import Hints
    from farm.judging.seating import choose_committee
    from farm.scoring.catalogue import open_source

    with reporting() as reporter:
        claims = open_source([source], Hints(format_name), seed, Pins(astral_home(), (), reporter), reporter)
        seated = choose_committee(committee, cluster := Cluster(astral_home()), reporter)
    if not (usable := [row for row in claims.rows if row.content and row.content.snapshot.passages]):
        raise InputError(f"{source} has no usable claim")
    if not (local := [assessor for assessor in seated.assessors if assessor.source is Source.LOCAL]):
        raise InputError(f"the committee {seated.name} has no model that runs on this machine")
    Random(seed).shuffle(usable)
    claims, devices = replace(claims, rows=tuple(usable)), cluster.devices
    whole = CommitteeBench(seated, devices, claims, limit or _ROWS[devices[0].kind], reporting)
    ratios = list(whole.against_matrix_rate() if "score" in chosen else ())
    votes = list(whole.against_the_cpu() if "votes" in chosen else ())
    if "votes" in chosen and not votes:
        say(log, "No votes are compared, since every member runs on the CPU's torch engine.")
    bare = list(whole.against_vllm() if "vllm" in chosen else ())
    if "vllm" in chosen and not bare:
        say(log, 'Bare vLLM is not timed, since no member runs on it. On a CPU, that takes `engine = "vllm"`.')
    some = replace(claims, rows=tuple(usable[: limit or _ROWS_ONE_AT_A_TIME]))
    plain = (ModelBench(it, seated.folder, devices, some).against_transformers() for it in local if "engine" in chosen)
    print_ratios(claims.name, [*ratios, *votes, *bare, *plain], as_json=as_json)
    if any(each.value < LEAST_SAME_VOTES for each in votes):
        raise RunError(f"a member gives under {LEAST_SAME_VOTES:.0%} of the votes that it gives on the CPU")


def print_ratios(title: str, ratios: "Sequence[Ratio]", *, as_json: bool) -> None:
    for ratio in ratios if as_json else ():
        print(json.dumps(asdict(ratio) | {"ratio": ratio.value}))
    rows = [[r.what, r.against, f"{r.value:.2f}", f"{r.ours:.4g} / {r.theirs:.4g} {r.unit}", r.note] for r in ratios]
    print_table(log if as_json else results, title, ["what", "against", "ratio", "figures", ""], rows)
