"""`astral doctor`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from farm.cli import options
from farm.cli.terminal import duration, reporting, results, say, table

if TYPE_CHECKING:
    from farm.judging.runner import ModelRunner

_SPLIT = "Claims to time with --run, or a name that `score` takes."
_RUN = "Start the models, time them, and check their probabilities against the torch engine."


def doctor(
    source: Annotated[str, Argument(metavar="[FILE]", help=_SPLIT)] = "multi-source",
    committee: options.CommitteeName = None,
    run: Annotated[bool, Option("--run", help=_RUN)] = False,
    ray_address: options.RayAddress = None,
) -> None:
    """Check this machine, and show where a committee's models would run."""
    from farm.bench.checkup import TOLERANCE, compare_with_reference
    from farm.bench.ratios import cold_home
    from farm.bench.throughput import claims_a_second
    from farm.cluster.hardware import main_memory
    from farm.config.policies import load_policy
    from farm.evidence.pins.store import Pins
    from farm.home import astral_home
    from farm.inputs.detection import Hints
    from farm.judging.seating import open_assessors
    from farm.scoring.catalogue import open_source

    with reporting() as reporter:
        claims = open_source([source], Hints(), options.DEFAULT_SEED, Pins(astral_home(), (), reporter), reporter)
        # With an empty cache, since cached judgments would take no time.
        with cold_home(), open_assessors(committee, load_policy("default"), ray_address, reporter) as assessors:
            runner = assessors.runner
            _print_plan(runner)
            if not run or not runner.models:
                return
            rate, timed = claims_a_second(assessors, claims)
            comparisons = compare_with_reference(
                list(runner.models.values()), runner.actors, main_memory().cores, reporter
            )
    rows = [
        [each.spec.model, f"{each.gap:.1e}", TOLERANCE[each.spec.precision], "ok" if each.agrees else "DIFFERS"]
        for each in comparisons
    ]
    results.print("", table(["model", "largest gap", "allowed", "result"], rows))
    if not all(each.agrees for each in comparisons):
        say(results, "Some models do not answer as the torch engine does.", "red")
        raise Exit(1)
    say(results, "Every model agrees with the torch engine.", "green")
    seconds = len(claims.rows) / rate
    say(
        results,
        f"The models judged {rate:.3g} claims a second, over {timed:,} claims. The {len(claims.rows):,} of "
        f"{claims.name} would take about {duration(seconds)} to verify. Scoring under all attacks takes up to "
        "three times as long.",
    )


def _print_plan(runner: "ModelRunner") -> None:
    from farm.cluster.hardware import GIB
    from farm.cluster.placement import plan
    from farm.judging.preflight import check_disk

    devices, models = runner.devices, list(runner.models.values())
    rows: list[list[object]] = [
        [f"{index}: {it.name}", it.capability or "", f"{it.free / GIB:.1f}", it.cores, ", ".join(sorted(it.engines))]
        for index, it in enumerate(devices)
    ]
    results.print(table(["device", "compute capability", "GiB free", "cores", "engines"], rows), "")
    if (host_free := devices[0].host_free) is not None:
        say(results, f"Main memory beside device 0: {host_free / GIB:.1f} GiB free\n")
    rows = []
    for number, turn in enumerate(plan([model.footprint for model in models], devices), 1):
        for slot in turn.slots:
            spec, where, memory = slot.spec, ", ".join(map(str, slot.devices)), f"{slot.memory / GIB:.1f}"
            rows.append(
                [
                    spec.model,
                    spec.engine,
                    spec.precision,
                    number,
                    where,
                    memory,
                    slot.budget.threads,
                    f"{slot.share:.0%}",
                ]
            )
    results.print(table(["model", "engine", "precision", "turn", "device", "GiB", "threads", "of its work"], rows))
    missing = {model.spec.model: model.bytes_to_download for model in models}
    rows = [[name, f"{size / 1e9:.2f} GB to download" if size else "cached"] for name, size in missing.items()]
    results.print("", table(["model", "weights"], rows))
    say(results, f"Still to download: {sum(missing.values()) / 1e9:.2f} GB")
    check_disk(sum(missing.values()))
