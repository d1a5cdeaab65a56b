"""Runs the experiments behind docs/results.md, and rebuilds its tables from their kept judgments.

Usage: python scripts/results.py DATA             prints the tables; needs no model
       python scripts/results.py DATA NAME...     runs these experiments on real models, and keeps their judgments
"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))


from farm.bench.ratios import cold_home
from farm.cli.app import app
from farm.config.committees import AssessorConfig, committee_toml
from farm.judging import table as judgments
from farm.parquet import tables_of, write_parquet
from farm.runs.folder import JUDGMENTS, Run
from scripts.studies.result_tables import SETS, SINGLE_CLAIMS, TABLES, markdown
from scripts.studies.samples import INJECTIONS, write_samples

RESULTS = INJECTIONS.parent
# With their attacks.
EXPERIMENTS = dict.fromkeys(("ragtruth", *SETS, *SINGLE_CLAIMS), "none") | {"vitaminc": "A1,A2,A3,A4"}


def score(name: str, committee: str | Path, scratch: Path) -> Run:
    options = {"committee": committee, "attacks": EXPERIMENTS[name], "injections": INJECTIONS, "out": scratch / name}
    arguments = [f"{scratch}/{name}.jsonl", *(f"--{option}={value}" for option, value in options.items())]
    with redirect_stdout(sys.stderr):
        app(["score", *arguments], standalone_mode=False)
    return Run.intact(scratch / name)


def keep(folder: Path, run: Run) -> None:
    """The judgments hold hashes and positions, and none of the data set's text."""
    write_parquet(folder / JUDGMENTS, judgments.SCHEMA, tables_of(run.judgments(), judgments.SCHEMA))
    members = run.roster.members
    origins = "".join(f"# {m.name}: {m.model} at {m.revision}, {m.engine}, {m.precision}\n" for m in members)
    assessors = [AssessorConfig(name=m.name, family=m.family, engine="recorded", path=JUDGMENTS) for m in members]
    (folder / "committee.toml").write_text(f"# Replays the judgments of:\n{origins}\n{committee_toml(assessors)}")


def main(data: Path, names: list[str], scratch: Path) -> None:
    write_samples(data, scratch)
    for name in names:
        keep(RESULTS / name, score(name, "small", scratch))
    if not names:
        # In the user's own home, members would remember the counters that an earlier replay sustained.
        with cold_home():
            runs = {name: score(name, RESULTS / name / "committee.toml", scratch) for name in EXPERIMENTS}
        print("\n\n".join(markdown(table(runs)) for table in TABLES))


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= EXPERIMENTS.keys():
        sys.exit(f"{__doc__}\nNames: {', '.join(EXPERIMENTS)}")
    with TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), sys.argv[2:], Path(folder))
