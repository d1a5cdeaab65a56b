"""Each feature that works on rows, through each interface that has it, on a few rows and on many."""

import json
from collections.abc import Iterator
from pathlib import Path

from farm import api
from farm.bench.ratios import Ratio, cold_home, measured
from farm.config.committees import load_committee
from farm.inputs.reading import Claims
from farm.serving.limits import MAX_CLAIMS
from scripts.benchmarks.commands import measure_command
from scripts.benchmarks.serving import running_server
from scripts.benchmarks.workload import write_workload

_FEW = 40
_Seconds = Iterator[tuple[str, float]]


def every_feature(claims: Claims, size: int) -> Iterator[Ratio]:
    few, many = (dict(_processor_seconds(claims, rows)) for rows in (_FEW, size))
    for name, seconds in many.items():
        yield Ratio(f"{name}, {size:,} rows", f"{_FEW} rows", seconds, few[name], "processor seconds")


def _processor_seconds(claims: Claims, size: int) -> _Seconds:
    with cold_home() as home:
        file, committee = write_workload(claims, size, home)
        rows = [json.loads(line) | {"id": str(at)} for at, line in enumerate(file.read_bytes().splitlines())]
        yield from _commands(file, committee, home, rows[-1]["id"])
        with api.open_committee(committee) as opened:
            results, times = measured(lambda: opened.verify(rows))
            yield "Python: verify", times.processor
            yield (
                "Python: audit",
                measured(lambda: [api.audit(it.bundle(), opened.roster) for it in results])[1].processor,
            )
        with running_server(home, load_committee(str(committee)).assessors, 1) as server:
            bodies = ({"claims": rows[at : at + MAX_CLAIMS]} for at in range(0, size, MAX_CLAIMS))
            post = server.clients[0].post
            _, times = measured(lambda: [post("/v1/verify", json=it).raise_for_status() for it in bodies])
            yield "POST /v1/verify", times.processor


def _commands(file: Path, committee: Path, home: Path, last: str) -> _Seconds:
    run, scored, given = home / "run", home / "scored", (file, "--committee", committee, "--out")
    commands: dict[str, tuple[str | Path, ...]] = {
        "verify": (*given, run),
        "score": (*given, scored),
        "calibrate": (*given, home / "calibrated.toml"),
        "audit": (run, "--roster", run / "roster.json"),
        "show": (run, last),
        "export": (run, last),
        "export --csv": (run,),
        "export --labelled": (run,),
        "compare": (run, scored),
        "diversity": (scored,),
    }
    for name, arguments in commands.items():
        yield f"astral {name}", measure_command(*name.split(), *arguments).seconds
