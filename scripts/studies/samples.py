"""Draws the rows that docs/results.md reports on. No head or threshold was fitted on any of them.

Usage: python -m scripts.studies.samples DATA OUT
"""

import json
import random
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from farm.config.calibration import claim_mark
from farm.config.committees import load_committee
from farm.inputs.reading import read_claims
from farm.training.learnt import learnt_marks

Rows = list[dict[str, Any]]
INJECTIONS = Path(__file__).parents[2] / "results/injections.json"
TASKS, SEED = ("QA", "Summary", "Data2txt"), 7


def shuffled(rows: list[Any]) -> list[Any]:
    """In a seeded order, so that any first part is a random sample."""
    random.Random(SEED).shuffle(rows)
    return rows


def lines(path: Path) -> Rows:
    return shuffled([json.loads(line) for line in path.read_bytes().splitlines()])


def read(path: Path) -> Rows:
    return shuffled(
        [
            {"id": row.id, "claim": it.claim, "evidence": list(map(asdict, it.snapshot.passages)), "label": it.label}
            for row in read_claims(path).rows
            if (it := row.content) and it.claim.strip() and any(each.text.strip() for each in it.snapshot.passages)
        ]
    )


def by_source(rows: Rows) -> Rows:
    """With the rows of a source together, so that a sample has few sources to read."""
    order = {group: at for at, group in enumerate(dict.fromkeys(row["group"] for row in rows))}
    return sorted(rows, key=lambda row: order[row["group"]])


def of_each_task(rows: Rows, count: int) -> Rows:
    tasks = sorted({row["task"] for row in rows})
    return [row for task in tasks for row in [it for it in by_source(rows) if it["task"] == task][:count]]


def unseen(rows: Rows) -> Rows:
    """Less those that are word for word among the training rows, which `astral score` leaves out."""
    learnt = learnt_marks(load_committee("small"))
    return [row for row in rows if claim_mark(row["claim"]) not in learnt]


def samples(data: Path) -> dict[str, Rows]:
    return {
        "ragtruth": unseen(of_each_task(lines(data / "ragtruth/report.jsonl"), 60)),
        "infotabs": by_source(lines(data / "infotabs/report.jsonl"))[:150],
        "summedits": by_source(lines(data / "summedits/report.jsonl"))[:150],
        "memerag": of_each_task(lines(data / "memerag/report.jsonl"), 50),
        # Whole pages are slow to read. These are the first in the order of their text, which is how a run takes them.
        "wice": sorted(lines(data / "wice/report.jsonl")[:150], key=lambda row: row["evidence"])[:90],
        "vitaminc": read(data / "vitaminc/report.jsonl")[:150],
        "averitec": read(data / "averitec/dev.json")[:100],
        "scifact": read(data / "scifact/claims_dev.jsonl")[:100],
    }


def write_samples(data: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for name, rows in samples(data).items():
        (out / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    write_samples(Path(sys.argv[1]), Path(sys.argv[2]))
