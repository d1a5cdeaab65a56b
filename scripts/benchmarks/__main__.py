"""Times everything but the models, with recorded members or simulated engines: `python -m scripts.benchmarks`."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain

from farm.bench.ratios import Ratio
from farm.cli.app import less_gc
from farm.cli.bench import print_ratios
from farm.cli.terminal import reporting
from farm.evidence.pins.store import Pins
from farm.home import astral_home
from farm.inputs.detection import Hints
from farm.inputs.reading import Claims
from farm.progress import Reporter
from farm.scoring.catalogue import open_source
from scripts.benchmarks import feed, interfaces, protocol, scale, serving


def benchmarks(
    claims: Claims, size: int, tflops: float, reporter: Reporter
) -> dict[str, Callable[[], Iterable[Ratio]]]:
    return {
        "protocol": partial(protocol.cost_per_claim, claims, size, reporter),
        "scale": partial(scale.growth_of_time, claims, size, ".jsonl"),
        "scale-csv": partial(scale.growth_of_time, claims, size, ".csv"),
        "scale-parquet": partial(scale.growth_of_time, claims, size, ".parquet"),
        "memory": partial(scale.growth_of_memory, claims, size),
        "seats": partial(scale.largest_committee, claims, size),
        "score": partial(scale.growth_of_scoring, claims, size),
        "feed": partial(feed.feeding, claims, max(1, size // 8), reporter),
        "idle": partial(feed.idling, claims, size, tflops, reporter),
        "gpus": partial(feed.scaling, claims, max(1, size // 64), tflops, reporter),
        "serving": lambda: chain(
            serving.cost_of_a_request(max(2, size // 80)),
            serving.fairness(max(2, size // 500)),
            serving.peak_memory(min(serving.LARGE_BYTES, size * 2100)),
        ),
        "start-up": partial(protocol.start_up, claims),
        "interfaces": partial(interfaces.every_feature, claims, max(80, size // 4)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="averitec", help="claims, or a name that `astral score` takes")
    parser.add_argument("--only", metavar="NAME,...", help="by default, all")
    parser.add_argument("--recorded", type=int, default=16_000, help="claims; some add ten times as many")
    parser.add_argument(
        "--tflops", type=float, default=feed.H100_TFLOPS, help="of a simulated card; by default an H100's"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON line for each ratio")
    options = parser.parse_args()
    with reporting() as reporter, less_gc():
        claims = open_source([options.source], Hints(), 0, Pins(astral_home(), (), reporter), reporter)
        usable = tuple(row for row in claims.rows if row.content and row.content.snapshot.passages)
        known = benchmarks(replace(claims, rows=usable), options.recorded, options.tflops, reporter)
        chosen = options.only.split(",") if options.only else list(known)
        if not known.keys() >= set(chosen):
            parser.error(f"--only takes {', '.join(known)}")
        ratios = [ratio for name in chosen for ratio in known[name]()]
    print_ratios(claims.name, ratios, as_json=options.json)


if __name__ == "__main__":
    main()
