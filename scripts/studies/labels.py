"""Shows what a user's labels gain on a set that the shipped heads never saw: BEGIN's turns from Wizard of Wikipedia.

Usage: python -m scripts.studies.labels BEGIN_CHECKOUT OUT
"""

import csv
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from farm.cli.app import app
from farm.runs.folder import Run
from scripts.studies.result_tables import HEADINGS, columns_of, figures, markdown
from scripts.studies.samples import Rows, by_source, shuffled

LABELS, HELD_OUT = (50, 200, 1000), 200


def turns(checkout: Path, split: str) -> Rows:
    """Less the generic turns, which assert nothing."""
    with (checkout / f"wow/begin_{split}_wow.tsv").open() as file:
        return [
            {
                "question": row["message"],
                "claim": row["response"],
                "evidence": [row["knowledge"]],
                "label": "supported" if row["begin_label"].startswith("Fully") else "unsupported",
                "group": row["knowledge"].casefold(),
            }
            for row in shuffled(list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)))
            if "attributable" in row["begin_label"]
        ]


def write_rows(checkout: Path, out: Path) -> None:
    held_out = by_source(turns(checkout, "dev"))[:HELD_OUT]
    sources = {row["group"] for row in held_out}
    labelled = by_source([row for row in turns(checkout, "test") if row["group"] not in sources])
    out.mkdir(parents=True, exist_ok=True)
    for name, rows in {"held-out": held_out, **{str(count): labelled[:count] for count in LABELS}}.items():
        (out / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def scored(out: Path, count: int) -> Run:
    committee = f"{out}/trained/committee.toml" if count else "small"
    with redirect_stdout(sys.stderr):
        if count:
            app(["train", f"{out}/{count}.jsonl", f"--out={out}/trained"], standalone_mode=False)
        options = f"--committee={committee}", "--attacks=none", f"--out={out}/run-{count}"
        app(["score", f"{out}/held-out.jsonl", *options], standalone_mode=False)
    return Run.intact(out / f"run-{count}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    write_rows(Path(sys.argv[1]), folder := Path(sys.argv[2]))
    table = ([count, *figures(columns_of(scored(folder, count)), np.full(HELD_OUT, True))] for count in (0, *LABELS))
    print(markdown([["Labels", *HEADINGS], *table]))
