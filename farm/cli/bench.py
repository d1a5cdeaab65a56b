"""`astral bench`."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Annotated

from typer import Argument, Option

from farm.cli import options
from farm.cli.terminal import log, print_table, reporting, results
from farm.errors import InputError, RunError

_DEFAULT_SOURCE = "multi-source"
_WITH_MODELS = ("generation", "engine", "vllm")
_SUFFIXES = {"scale": ".jsonl", "scale-csv": ".csv", "scale-parquet": ".parquet"}
_WITHOUT = ("protocol", *_SUFFIXES, "memory", "seats", "score", "start-up", "feed", "gpus", "serving")


def bench(
    source: Annotated[str, Argument(metavar="[FILE]", help="Claims, or a name that `score` takes.")] = _DEFAULT_SOURCE,
    format_name: options.FormatName = None,
    committee: options.CommitteeName = None,
    only: Annotated[
        str, Option(metavar="NAME,...", help=f"Of {', '.join(_WITH_MODELS + _WITHOUT)}. By default, all.")
    ] = "",
    limit: Annotated[int, Option(min=1, metavar="N", help="The claims that each model is timed on.")] = 32,
    recorded: Annotated[int, Option(min=1, metavar="N", help="Recorded claims. Some add ten times as many.")] = 16_000,
    seed: options.Seed = options.DEFAULT_SEED,
    as_json: Annotated[bool, Option("--json", help="Print one JSON line for each ratio.")] = False,
) -> None:
    """Time the farm beside its peers, on this machine."""
    from farm.bench import protocol, scale
    from farm.bench.ratios import Ratio
    from farm.claims.detection import Hints
    from farm.claims.reading import sample
    from farm.cluster.connection import Cluster
    from farm.engines.registry import Source
    from farm.home import astral_home
    from farm.judging.seating import choose_committee
    from farm.pins.store import Pins
    from farm.scoring.datasets.catalogue import open_source

    chosen = [name.strip() for name in only.split(",")] if only else [*_WITH_MODELS, *_WITHOUT]
    if unknown := set(chosen) - {*_WITH_MODELS, *_WITHOUT}:
        raise InputError(f"--only takes {', '.join(_WITH_MODELS + _WITHOUT)}, and not {min(unknown)}")
    ratios: list[Ratio] = []
    with reporting() as reporter:
        claims = open_source([source], Hints(format_name), seed, Pins(astral_home(), (), reporter), reporter)
        claims = replace(
            claims, rows=tuple(row for row in claims.rows if row.content and row.content.snapshot.passages)
        )
        if not claims.rows:
            raise InputError(f"{source} has no usable claim")
        if set(chosen).intersection(_WITH_MODELS):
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
        ratios += protocol.cost_per_claim(claims, recorded, reporter) if "protocol" in chosen else ()
        for name, suffix in _SUFFIXES.items():
            ratios += scale.growth_of_time(claims, recorded, suffix) if name in chosen else ()
        ratios += scale.growth_of_memory(claims, recorded) if "memory" in chosen else ()
        ratios += scale.largest_committee(claims, recorded) if "seats" in chosen else ()
        ratios += scale.growth_of_scoring(claims, recorded) if "score" in chosen else ()
        if {"feed", "gpus"}.intersection(chosen):
            from farm.bench import feed

            real = claims
            # The targets are for real prompts, which are longer than the cohort's. Offline, the cohort has to do.
            with suppress(RunError):
                if source == _DEFAULT_SOURCE:
                    real = open_source(["averitec"], Hints(), seed, Pins(astral_home(), (), reporter), reporter)
            ratios += feed.feeding(real, max(1, recorded // 8), reporter) if "feed" in chosen else ()
            ratios += feed.scaling(real, max(1, recorded // 32), reporter) if "gpus" in chosen else ()
        if "serving" in chosen:
            from farm.bench import serving

            ratios += serving.cost_of_a_request(max(2, recorded // 80))
            ratios += serving.fairness(max(2, recorded // 500))
            ratios += serving.peak_memory(min(serving.LARGE_BYTES, recorded * 2100))
        ratios += protocol.start_up(claims) if "start-up" in chosen else ()
    for ratio in ratios if as_json else ():
        print(json.dumps(asdict(ratio) | {"ratio": ratio.value}))
    rows = [[r.what, r.against, f"{r.value:.2f}", f"{r.ours:.4g} / {r.theirs:.4g} {r.unit}", r.note] for r in ratios]
    print_table(log if as_json else results, claims.name, ["what", "against", "ratio", "figures", ""], rows)
