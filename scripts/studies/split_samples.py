"""Writes the claims that `small` is fitted on, and the FEVER and ablation claims that it is reported on.

Usage: python scripts/studies/split_samples.py DATA OUT

DATA has averitec/{train_sample,dev}.json, scifact/claims_{train_sample,dev}.jsonl with their corpus, and
fever/gold_evidence_train_sample.jsonl. Each file in OUT/fit has as many supported claims as others.
"""

import json
import random
import sys
from collections.abc import Container, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from farm.claims.reading import read_claims, sample
from farm.claims.rows import Row
from farm.cli.options import DEFAULT_SEED

CLAIMS_A_SET, SEED = 100, 7
ABLATION_CLAIMS_A_SET = 75


def lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write(path: Path, rows: list[dict[str, Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def usable(rows: Iterable[Row]) -> list[dict[str, Any]]:
    return [
        {"id": row.id, "claim": it.claim, "evidence": list(map(asdict, it.snapshot.passages)), "label": row.supported}
        for row in rows
        if (it := row.content) and it.claim.strip() and any(passage.text.strip() for passage in it.snapshot.passages)
    ]


def balanced(path: Path, barred: Container[str] = ()) -> list[dict[str, Any]]:
    rows = usable(row for row in read_claims(path).rows if row.id not in barred)
    random.Random(SEED).shuffle(rows)
    pairs = zip(*([row for row in rows if row["label"] is side] for side in (True, False)), strict=False)
    return [row for pair in pairs for row in pair][:CLAIMS_A_SET]


def main(data: Path, out: Path) -> None:
    write(out / "fit/averitec.jsonl", balanced(data / "averitec/train_sample.json"))

    # Many training claims cite an abstract that a dev claim cites, often as the same claim negated.
    scifact = data / "scifact/claims_train_sample.jsonl"
    in_dev = {cited for row in lines(data / "scifact/claims_dev.jsonl") for cited in row["cited_doc_ids"]}
    shared = {str(row["id"]) for row in lines(scifact) if in_dev.intersection(row["cited_doc_ids"])}
    write(out / "fit/scifact.jsonl", balanced(scifact, shared))

    fever = data / "fever/gold_evidence_train_sample.jsonl"
    reported = [row for row in lines(fever) if row["original_id"] % 2]
    write(out / "fit/fever.jsonl", balanced(fever, {row["id"] for row in reported}))
    write(out / "fever-held-out.jsonl", reported)

    sets = (read_claims(path) for path in (data / "averitec/dev.json", out / "fever-held-out.jsonl"))
    drawn = (row for claims in sets for row in sample(claims, ABLATION_CLAIMS_A_SET, DEFAULT_SEED).rows)
    write(out / "ablation.jsonl", usable(drawn))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
