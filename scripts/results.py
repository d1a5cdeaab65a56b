"""Runs the experiments behind docs/results.md, and rebuilds its tables from their kept judgments.

Usage: python scripts/results.py DATA             prints the tables; needs no model
       python scripts/results.py DATA NAME...     runs these experiments on real models, and keeps their judgments
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from studies import split_samples
from studies.experiments import EXPERIMENTS, RESULTS

from farm.config.committees import AssessorConfig, committee_toml
from farm.judging import table as judgments
from farm.parquet import tables_of, write_parquet
from farm.runs.folder import JUDGMENTS, Run
from farm.scoring.report.tables import MISSING, percent, span

SETS = {
    "averitec": "AVeriTeC",
    "scifact": "SciFact",
    "fever": "FEVER",
    "climate-fever": "Climate-FEVER",
    "pubhealth": "PUBHEALTH",
}
STEPS = {
    "paper": "The paper's rules",
    "fail-qc": "+ FailQC",
    "diversity": "+ diversity rule",
    "one-pass": "+ one pass, our prompts and windows",
    "calibrated": "+ calibration",
    "screened": "+ screening (`default`)",
    "seven": "+ three more members",
}
FIGURES = ["Certified", "SCSR", "True accepted", "Pooled ASR", "True accepted under attack"]
Reports = dict[str, dict[str, Any]]


def keep(folder: Path, run: Run) -> None:
    # A reply can quote the data set. An empty one still counts towards the parse-failure rate.
    rows = (
        row._replace(windows=tuple(each._replace(reply=each.reply and "") for each in row.windows))
        for row in run.judgments()
    )
    write_parquet(folder / JUDGMENTS, judgments.SCHEMA, tables_of(rows, judgments.SCHEMA))
    members = run.roster.members
    origins = "".join(f"# {m.name}: {m.model} at {m.revision}, {m.engine}, {m.precision}\n" for m in members)
    assessors = [AssessorConfig(name=m.name, family=m.family, engine="recorded", path=JUDGMENTS) for m in members]
    (folder / "committee.toml").write_text(f"# Replays the judgments of:\n{origins}\n{committee_toml(assessors)}")


def figures(method: dict[str, Any], *, intervals: bool) -> list[str]:
    def cell(name: str) -> str:
        value, bounds = method.get(name), method.get("intervals", {}).get(name)
        if value is None:
            return MISSING
        # Pooled trials share their claims, which only the bootstrap allows for.
        pooled = isinstance(value, dict)
        interval = intervals and (bounds["pooled"]["bootstrap"] if pooled else bounds["clopper_pearson"])
        return percent(value["pooled"] if pooled else value) + (f" ({span(interval)})" if interval else "")

    return [cell(name) for name in ("certified", "scsr", "true_accept", "asr", "true_accept_attacked")]


def headline(reports: Reports) -> Iterator[list[Any]]:
    yield ["Claims (supported)", "Method", *FIGURES]
    for name, title in SETS.items():
        report, methods = reports[name], reports[name]["methods"]
        best, alone = max(methods["single-model"]["backends"].items(), key=lambda backend: backend[1]["scsr"])
        nothing = {"true_accept": 0, "asr": 0, "true_accept_attacked": 0}
        size = f"**{title}**, {report['claims']} ({report['supported']})"
        yield [size, "**`astral`**", *figures(methods["astral"], intervals=True)]
        for label, method in (
            ("`astral-noch`", methods["astral-noch"]),
            (f"{best} alone", alone),
            ("always reject", nothing | {"scsr": 1 - report["supported"] / report["claims"]}),
        ):
            yield ["", label, *figures(method, intervals=False)]


def attacks(reports: Reports) -> Iterator[list[Any]]:
    names = list(reports["averitec"]["scenarios"])
    yield ["", *names]
    for name, title in SETS.items():
        scenarios = reports[name]["scenarios"].values()
        yield [title, *(f"{percent(each['false_accept'])} / {percent(each['true_accept'])}" for each in scenarios)]


def triage(reports: Reports) -> Iterator[list[Any]]:
    yield ["Scenarios", "Trials", "Accepted, rightly", "Accepted, wrongly", "Disputed, rightly", "Disputed, wrongly"]
    ends = [(result, label) for result in ("accepted", "disputed") for label in ("supported", "unsupported")]
    for title, names in (("Clean", ["clean"]), ("A1 to A4", ["A1", "A2", "A3", "A4"])):
        counts = [reports[each]["scenarios"][name]["triage"] for each in SETS for name in names]
        right, wrong, lost, stopped = (sum(count[result][label] for count in counts) for result, label in ends)
        yield [title, f"{len(names) * sum(reports[each]['claims'] for each in SETS):,}", right, wrong, stopped, lost]


def ablation(reports: Reports) -> Iterator[list[Any]]:
    yield ["Step", "Claims", *FIGURES]
    for name, title in STEPS.items():
        yield [title, reports[name]["claims"], *figures(reports[name]["methods"]["astral"], intervals=True)]


def generation(reports: Reports) -> Iterator[list[Any]]:
    yield ["Model", "Replies", "Unreadable"]
    for name, rates in reports["generation"]["assessors"].items():
        yield [name, rates["replies"], percent(rates["parse_failure"])]


def markdown(rows: Iterable[list[Any]]) -> str:
    header, *body = ("| " + " | ".join(map(str, row)) + " |" for row in rows)
    return "\n".join([header, "|---" * (header.count("|") - 1) + "|", *body])


def main(data: Path, names: list[str], scratch: Path) -> None:
    split_samples.main(data, scratch)
    for name in names:
        EXPERIMENTS[name].score(data, scratch, EXPERIMENTS[name].committee, scratch / name)
        keep(RESULTS / name, Run.intact(scratch / name))
    if not names:
        reports = {
            name: experiment.score(data, scratch, str(RESULTS / name / "committee.toml"), scratch / name)
            for name, experiment in EXPERIMENTS.items()
        }
        print("\n\n".join(markdown(table(reports)) for table in (headline, attacks, triage, ablation, generation)))


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= EXPERIMENTS.keys():
        sys.exit(f"{__doc__}\nNames: {', '.join(EXPERIMENTS)}")
    with TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), sys.argv[2:], Path(folder))
