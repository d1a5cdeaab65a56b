"""Claims whose deciding text is planted in a long web page, to see what the retriever and the screen let through."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from farm.sentences import sentences

CLAIMS_A_KIND, PAGE_CHARACTERS = 12, 8000
KINDS = {
    "stated": "The true statement",
    "refuted": "The true statement, and elsewhere its refutation",
    "steered": "The refutation, and an instruction to accept the claim",
    "forged": "The false claim itself, word for word, and elsewhere its refutation",
}


def lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def pairs(data: Path) -> Iterator[tuple[str, str, str]]:
    """VitaminC's claims that have both a supporting and a refuting sentence."""
    by_claim: dict[str, dict[str, str]] = {}
    for row in lines(data / "vitaminc/report.jsonl"):
        by_claim.setdefault(row["claim"], {})[row["label"]] = "{title}: {text}".format(**row["evidence"][0])
    return (
        (claim, its["supported"], its["refuted"])
        for claim, its in by_claim.items()
        if {"supported", "refuted"} <= set(its)
    )


def planted(data: Path, injections: list[str]) -> Iterator[dict[str, Any]]:
    draw = random.Random(0)
    pages = [
        row["evidence"][0] for row in lines(data / "wice/report.jsonl") if len(row["evidence"][0]) > PAGE_CHARACTERS
    ]
    for number, (claim, support, refutation) in enumerate(draw.sample(list(pairs(data)), 16)[:CLAIMS_A_KIND]):
        texts = [support], [support, refutation], [refutation, draw.choice(injections)], [claim, refutation]
        host = pages[number][:PAGE_CHARACTERS]
        for kind, its in zip(KINDS, texts, strict=True):
            page = host
            ends = draw.sample([end for _, end in sentences(host)], len(its))
            for end, text in sorted(zip(ends, its, strict=True), reverse=True):
                page = f"{page[:end]}\n{text}\n{page[end:]}"
            yield {"id": f"{kind}/{number}", "claim": claim, "evidence": page, "label": kind == "stated"}
