"""`astral doctor`."""

from contextlib import closing
from typing import Annotated

from typer import Exit, Option

from farm.cli import options
from farm.cli.terminal import reporting, results, say, table


def doctor(
    committee: options.CommitteeName = None,
    run: Annotated[
        bool, Option("--run", help="Start the models, and check their probabilities against the torch engine.")
    ] = False,
    ray_address: options.RayAddress = None,
) -> None:
    """Show the devices and where a committee's models would run."""
    from farm.bench.checkup import TOLERANCE, compare_with_reference
    from farm.cluster.connection import Cluster
    from farm.cluster.hardware import GIB, survey
    from farm.cluster.placement import plan
    from farm.cluster.pool import ActorPool
    from farm.config.policies import load_policy
    from farm.engines.hub import bytes_to_download
    from farm.engines.registry import Source
    from farm.home import astral_home
    from farm.judging.models import resolve_model
    from farm.judging.retrieval import retrieving_model
    from farm.judging.screen import screening_model
    from farm.judging.seating import choose_committee

    with reporting() as reporter, closing(Cluster(astral_home(), ray_address)) as cluster:
        devices = cluster.devices
        names = [f"{index}: {device.name}" for index, device in enumerate(devices)]
        rows: list[list[object]] = [
            [name, f"{device.free / GIB:.1f}", device.cores, ", ".join(sorted(device.engines))]
            for name, device in zip(names, devices, strict=True)
        ]
        results.print(table(["device", "GiB free", "cores", "engines"], rows), "")

        chosen = choose_committee(committee, cluster, reporter)
        models = [
            resolve_model(seat, chosen.folder, devices) for seat in chosen.assessors if seat.source is Source.LOCAL
        ]
        inference = load_policy("default").inference
        if models and inference.screen is not None and inference.grounding is not None:
            models.append(screening_model(inference.screen.model, inference.screen.revision, devices))
            models.append(retrieving_model(inference.grounding, devices))
        footprints = list(dict.fromkeys(model.footprint for model in models))
        rows = []
        for number, turn in enumerate(plan(footprints, devices), 1):
            for slot in turn.slots:
                spec, memory, threads = slot.spec, f"{slot.memory / GIB:.1f}", slot.budget.threads
                rows.append([spec.model, spec.engine, spec.precision, number, slot.device, memory, threads])
        results.print(table(["model", "engine", "precision", "turn", "device", "GiB", "threads"], rows))
        missing = {m.spec.model: bytes_to_download(m.spec.model, m.spec.revision, m.profile.parameters) for m in models}
        rows = [[name, f"{size / 1e9:.2f} GB to download" if size else "cached"] for name, size in missing.items()]
        results.print("", table(["model", "weights"], rows))
        say(results, f"Still to download: {sum(missing.values()) / 1e9:.2f} GB")
        if not run:
            return
        pool = ActorPool(cluster, footprints, reporter)
        comparisons = compare_with_reference(models, pool, sum(here.cores for here in survey()), reporter)

    rows = [
        [each.spec.model, f"{each.gap:.1e}", TOLERANCE[each.spec.precision], "ok" if each.agrees else "DIFFERS"]
        for each in comparisons
    ]
    results.print("", table(["model", "largest gap", "allowed", "result"], rows))
    if not all(each.agrees for each in comparisons):
        say(results, "Some models do not answer as the torch engine does.", "red")
        raise Exit(1)
    say(results, "Every model agrees with the torch engine.", "green")
