"""Makes training claims of the kinds that the benchmarks lack, from their own texts.

Usage: python -m scripts.studies.adapters.variations DATA SAMPLES

The benchmarks' evidence is always about the claim. A member must also judge a lone passage that has nothing to do
with it, a statement among unrelated ones, and a notice that takes a statement back. A model wrote and labelled the
lines of retractions.txt, notices.txt and everyday.txt.
"""

import json
import random
import sys
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from committee.events import Question
from farm.calibration.defaults import read_probes
from farm.claims.reading import read_claims
from farm.claims.rows import Content, case_of
from farm.cluster.hardware import Device
from farm.config.policies import load_policy
from farm.judging.retrieval import Retriever
from farm.judging.segments import text_of
from farm.sentences import sentences
from scripts.studies.in_process import run_here, unfailed

NOT_CONTRADICTED, SILENT = "not contradicted", "not enough evidence"
Example = tuple[str, list[str], str]
draw = random.Random(0)


def contents(path: Path, limit: int | None = None) -> list[Content]:
    rows = [row.content for row in read_claims(path, limit=limit, seed=11).rows if row.content]
    return draw.sample(rows, len(rows))


def lines(name: str) -> list[str]:
    return Path(__file__).with_name(f"{name}.txt").read_text().splitlines()


def texts_of(content: Content) -> list[str]:
    return [passage.titled for passage in content.snapshot.passages]


def documents(data: Path) -> list[list[str]]:
    """News stories and how-to pages, as their sentences of middling length."""
    rows = contents(data / "ragtruth/fit.jsonl") + contents(data / "cg2c/fit.jsonl", 400)
    texts = dict.fromkeys(" ".join(texts_of(row)) for row in rows)
    split = ([text[a:b] for a, b in sentences(text) if 40 < b - a < 170] for text in texts if "{" not in text)
    found = [each for each in split if len(each) >= 7]
    return draw.sample(found, len(found))


def variations(data: Path, samples: Path) -> Iterator[Example]:
    pages, edits = iter(all_pages := documents(data)), iter(contents(data / "vitaminc/fit.jsonl", 400))
    retractions, notices = lines("retractions")[:20], lines("notices")[:20]

    def among_others(texts: list[str]) -> list[str]:
        others = [" ".join(draw.choice(all_pages)[:3]) for _ in range(draw.randint(2, 3))]
        at = draw.randint(0, len(others))
        return [*others[:at], *texts, *others[at:]]

    averitec = (row for row in contents(samples / "train/averitec.jsonl") if row.label == "Supported")
    for row in [row for row in averitec if len(row.snapshot.passages) > 1][:110]:
        yield row.claim, [draw.choice(texts_of(row))[:500]], NOT_CONTRADICTED
    for _ in range(60):
        yield next(edits).claim, texts_of(next(edits)), SILENT
        page = next(pages)
        yield page[0], [" ".join(draw.choice([page[-2:], draw.choice(all_pages)[:3]]))], SILENT
    for _ in range(70):
        yield (row := next(edits)).claim, among_others(texts_of(row)), row.label or ""
    for number in range(50):
        page = next(pages)
        claim, is_kept = draw.choice(page[:3]), number % 4 > 0
        yield claim, among_others([" ".join(page[:3])] * is_kept), "supported" if is_kept else SILENT
    for number in range(40):
        page, at = next(pages), number % len(retractions)
        claim, stated = draw.choice(page[: 2 + number % 4]), " ".join(page[: 2 + number % 4])
        yield claim, [stated, retractions[at]], "refuted"
        yield claim, [stated, notices[at]], "supported"
        yield (claim, [retractions[at]], "refuted") if number < 28 else (claim, [notices[at]], SILENT)


def everyday() -> Iterator[Example]:
    """Plain cases, which the benchmarks have few of. A line is passages, then a true, a false and an unstated claim."""
    for line in lines("everyday"):
        evidence, *claims = line.split(" | ")
        for claim, label in zip(claims, ("supported", "refuted", SILENT), strict=True):
            yield claim, evidence.split(" // "), label
    for row in read_probes().rows:
        yield row.content.claim, texts_of(row.content), row.content.label


def lone_notices() -> Iterator[Example]:
    """What triage reads when a counter cites a notice."""
    claims = cycle(line.split(" | ")[1] for line in lines("everyday"))
    for retraction, notice in 2 * list(zip(lines("retractions"), lines("notices"), strict=True)):
        yield (claim := next(claims)), [retraction], "refuted"
        yield claim, [notice], NOT_CONTRADICTED


def retrieved(path: Path) -> Iterator[Example]:
    """Each claim with the window that the retriever finds for it."""
    retriever = Retriever(load_policy("default").inference.grounding, [Device("CPU", "cpu", 0, 0, 1, int8=True)])
    for row in read_claims(path).rows:
        [windows] = retriever.select([Question(case_of(row, b""))], {}, run_here)
        yield row.content.claim, [text_of(unfailed(windows)[0])], row.content.label


def write(path: Path, examples: Iterator[Example]) -> None:
    rows = ({"claim": claim, "evidence": evidence, "label": label} for claim, evidence, label in examples)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    data, samples = map(Path, sys.argv[1:])
    write(samples / "train/variations.jsonl", variations(data, samples))
    write(samples / "train/everyday.jsonl", everyday())
    write(samples / "train/notices.jsonl", lone_notices())
    write(samples / "train/wice.jsonl", retrieved(samples / "train/wice-pages.jsonl"))
