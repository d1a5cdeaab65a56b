"""`astral bench`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from farm.cli import options
from farm.cli.terminal import log, print_table, reporting, results
from farm.errors import InputError

if TYPE_CHECKING:
    from farm.bench.ratios import Ratio

_DEFAULT_SOURCE = "multi-source"
_NAMES = ("generation", "engine", "vllm")


def bench(
    source: Annotated[str, Argument(metavar="[FILE]", help="Claims, or a name that `score` takes.")] = _DEFAULT_SOURCE,
    format_name: options.FormatName = None,
    committee: options.CommitteeName = None,
    only: Annotated[str, Option(metavar="NAME,...", help=f"Of {', '.join(_NAMES)}. By default, all.")] = "",
    limit: Annotated[int, Option(min=1, metavar="N", help="The claims that each model is timed on.")] = 32,
    seed: options.Seed = options.DEFAULT_SEED,
    as_json: Annotated[bool, Option("--json", help="Print one JSON line for each ratio.")] = False,
) -> None:
    """Time the farm beside its peers, on this machine."""
    from farm.claims.detection import Hints
    from farm.claims.reading import sample
    from farm.cluster.connection import Cluster
    from farm.engines.registry import Source
    from farm.home import astral_home
    from farm.judging.seating import choose_committee
    from farm.pins.store import Pins
    from farm.scoring.catalogue import open_source

    chosen = [name.strip() for name in only.split(",")] if only else [*_NAMES]
    if unknown := set(chosen) - {*_NAMES}:
        raise InputError(f"--only takes {', '.join(_NAMES)}, and not {min(unknown)}")
    ratios: list[Ratio] = []
    with reporting() as reporter:
        claims = open_source([source], Hints(format_name), seed, Pins(astral_home(), (), reporter), reporter)
        claims = replace(
            claims, rows=tuple(row for row in claims.rows if row.content and row.content.snapshot.passages)
        )
        if not claims.rows:
            raise InputError(f"{source} has no usable claim")
        if set(chosen).intersection(_NAMES):
            from farm.bench.models import ModelBench

            seated = choose_committee(committee, Cluster(astral_home()), reporter)
            for assessor in (assessor for assessor in seated.assessors if assessor.source is Source.LOCAL):
                reporter.note(f"Timing {assessor.name}.")
                model = ModelBench(assessor, seated, sample(claims, limit, seed), reporter)
                ratios += model.against_generation() if "generation" in chosen and model.generates else ()
                ratios += model.against_transformers() if "engine" in chosen else ()
                if "vllm" in chosen and not model.suits_vllm:
                    reporter.note(f"{assessor.name} is not timed on vLLM, which takes the extra and a chat model.")
                ratios += model.against_vllm() if "vllm" in chosen and model.suits_vllm else ()
    print_ratios(claims.name, ratios, as_json=as_json)


def print_ratios(title: str, ratios: "Sequence[Ratio]", *, as_json: bool) -> None:
    for ratio in ratios if as_json else ():
        print(json.dumps(asdict(ratio) | {"ratio": ratio.value}))
    rows = [[r.what, r.against, f"{r.value:.2f}", f"{r.ours:.4g} / {r.theirs:.4g} {r.unit}", r.note] for r in ratios]
    print_table(log if as_json else results, title, ["what", "against", "ratio", "figures", ""], rows)
