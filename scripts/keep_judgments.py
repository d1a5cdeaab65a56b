"""Keeps the judgments of scored runs, with a committee file that replays them.

Usage: python scripts/keep_judgments.py FOLDER RUN...
"""

import sys
from pathlib import Path

import pyarrow as pa

from farm.config.committees import Assessor, committee_toml
from farm.runs import judgments
from farm.runs.folder import JUDGMENTS, Run
from farm.runs.parquet import write_parquet


def keep(folder: Path, runs: list[Run]) -> None:
    rows = [row for run in runs for row in run.judgments().to_pylist()]
    for window in (window for row in rows for window in row["windows"]):
        # A reply can quote the data set. An empty one still counts towards the parse-failure rate.
        if window["reply"] is not None:
            window["reply"] = ""
    write_parquet(folder / JUDGMENTS, pa.Table.from_pylist(rows, schema=judgments.SCHEMA))
    members = runs[0].roster.members
    origins = "".join(f"# {m.name}: {m.model} at {m.revision}, {m.engine}, {m.precision}\n" for m in members)
    assessors = [Assessor(name=m.name, family=m.family, engine="recorded", path=JUDGMENTS) for m in members]
    (folder / "committee.toml").write_text(f"# Replays the judgments of:\n{origins}\n{committee_toml(assessors)}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    keep(Path(sys.argv[1]), [Run.intact(Path(folder)) for folder in sys.argv[2:]])
