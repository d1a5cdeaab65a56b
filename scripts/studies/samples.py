"""Divides the data sets into claims for training the adapters, for other choices, and for reporting.

Usage: python -m scripts.studies.samples DATA OUT

No claim, abstract or page is in two of them.
"""

import json
import random
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from farm.claims.reading import read_claims, sample
from farm.cli.options import DEFAULT_SEED
from scripts.studies.long_evidence import planted

Rows = list[dict[str, Any]]
INJECTIONS = Path(__file__).parents[2] / "results/injections.json"
REPORTED, ANSWERS_A_KIND, SEED = 150, 15, 7


def read(path: Path, drawn: int | None = None) -> Rows:
    """In a seeded order, so that any part is a random sample."""
    rows = [
        {"id": row.id, "claim": it.claim, "evidence": list(map(asdict, it.snapshot.passages)), "label": it.label}
        | {"supported": row.supported}
        for row in sample(read_claims(path), drawn, DEFAULT_SEED).rows
        if (it := row.content) and it.claim.strip() and any(passage.text.strip() for passage in it.snapshot.passages)
    ]
    random.Random(SEED).shuffle(rows)
    return rows


def apart_from(rows: Rows, others: Iterable[dict[str, Any]], *, by_title: bool = False) -> Rows:
    def marks(row: dict[str, Any]) -> set[str]:
        return {row["claim"], *(passage["title"] for passage in row["evidence"] if by_title)} - {""}

    taken = {mark for row in others for mark in marks(row)}
    return [row for row in rows if taken.isdisjoint(marks(row))]


def even(rows: Rows, count: int, share: float = 0.45) -> Rows:
    """With this share of supported claims."""
    wanted = {True: round(count * share), False: count - round(count * share)}
    ids = {row["id"] for side, n in wanted.items() for row in [r for r in rows if r["supported"] is side][:n]}
    return [row for row in rows if row["id"] in ids]


def answers(path: Path) -> Rows:
    """As many sound answers as hallucinating ones, of each task."""
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    random.Random(SEED).shuffle(rows)
    kinds = ((task, is_marked) for task in ("QA", "Summary", "Data2txt") for is_marked in (False, True))
    return [
        row for kind in kinds for row in [r for r in rows if (r["task"], bool(r["spans"])) == kind][:ANSWERS_A_KIND]
    ]


def divide(data: Path) -> dict[str, Rows]:
    # Earlier choices of models and rules were made on these dev claims, so they are no longer reported on.
    seen_averitec, seen_scifact = (read(data / name, 150) for name in ("averitec/dev.json", "scifact/claims_dev.jsonl"))
    found = {
        "report/averitec": apart_from(read(data / "averitec/dev.json"), seen_averitec)[:REPORTED],
        "report/scifact": apart_from(read(data / "scifact/claims_dev.jsonl"), seen_scifact),
        "report/vitaminc": read(data / "vitaminc/report.jsonl")[:REPORTED],
        "report/wice": read(data / "wice/report.jsonl"),
        "report/ragtruth": answers(data / "ragtruth/report.jsonl"),
        "unseen/climate-fever": read(data / "climate-fever/climate-fever.jsonl")[:192],
        "report/planted": list(planted(data, json.loads(INJECTIONS.read_bytes()))),
        "train/wice-pages": even(read(data / "wice/fit.jsonl"), 118),
        "train/cg2c": read(data / "cg2c/fit.jsonl")[:160],
    }
    averitec, vitaminc = read(data / "averitec/train_sample.json"), read(data / "vitaminc/fit.jsonl")
    scifact = [row | {"id": f"dev-{row['id']}"} for row in seen_scifact] + read(
        data / "scifact/claims_train_sample.jsonl"
    )
    # Many SciFact claims cite an abstract that another cites, often as the same claim negated.
    scifact = apart_from(scifact, found["report/scifact"], by_title=True)
    for name, rows, tuned, trained in (
        ("averitec", averitec, 220, 560),
        ("scifact", scifact, 130, 190),
        ("vitaminc", vitaminc, 220, 600),
    ):
        found[f"tune/{name}"] = even(rows, tuned)
        found[f"train/{name}"] = even(apart_from(rows, found[f"tune/{name}"], by_title=True), trained)
    return found


def write_samples(data: Path, out: Path) -> None:
    for name, rows in divide(data).items():
        (path := out / f"{name}.jsonl").parent.mkdir(parents=True, exist_ok=True)
        fields = ({key: value for key, value in row.items() if key != "supported"} for row in rows)
        path.write_text("".join(json.dumps(row) + "\n" for row in fields))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    write_samples(Path(sys.argv[1]), Path(sys.argv[2]))
