"""Composes the rows that the shipped heads learn from, for `astral train`.

Usage: python -m scripts.training.compose DATA INFOTABS OUT.jsonl

DATA holds the public sets that docs/training.md lists, and INFOTABS is a checkout of that set's repository.
The text files beside this one are model-written and model-labelled.
"""

import csv
import json
import random
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any

from farm.claims.reading import read_claims
from farm.claims.splitting import spans_of
from scripts.studies.answers.train_tagger import written as templates

Row = dict[str, Any]
Part = tuple[str, str]
"""Some text of an answer, and what is so of it."""
SUPPORTED, REFUTED, SILENT, NO_CLAIM = "supported", "refuted", "not enough evidence", "no claim"
_MARKS = {"«": REFUTED, "‹": SILENT, "⟦": NO_CLAIM}  # noqa: RUF001
_PRESUPPOSING = ("Given that {}, what can you tell me?", "I know that {}. Can you confirm it?", "Why is it that {}?")


def lines(name: str) -> list[str]:
    return Path(__file__).with_name(f"{name}.txt").read_text().splitlines()


def groups(rows: Iterable[Row], count: int, keep: Callable[[Row], bool] = bool) -> list[list[Row]]:
    """A seeded sample of the sources, each with all of its rows. A larger sample begins with the same ones."""
    found: dict[str, list[Row]] = {}
    for row in filter(keep, rows):
        found.setdefault(row["group"], []).append(row)
    return random.Random(0).sample(list(found.values()), len(found))[:count]


def answer(parts: Iterable[Part], evidence: Any, group: str, joint: str = " ", question: str = "") -> Row:
    text, spans = "", []
    for part, label in parts:
        text += joint * bool(text) + part
        spans += [{"start": len(text) - len(part), "end": len(text), "label": label}] * (label != SUPPORTED)
    label = next((it for it in (REFUTED, SILENT) if any(span["label"] == it for span in spans)), SUPPORTED)
    return {"claim": text, "evidence": evidence, "question": question, "label": label, "spans": spans, "group": group}


def written() -> Iterator[Row]:
    for number, paragraph in enumerate("\n".join(lines("answers")).split("\n\n")[1:]):
        its = [line.replace("¶", "\n") for line in paragraph.splitlines()]
        evidence = [line[2:] for line in its if line.startswith("> ")]
        for question, _, text in (line.rpartition(" || ") for line in its[len(evidence) :]):
            pieces = re.split("([«‹⟦][^»›⟧]*[»›⟧])", text)  # noqa: RUF001
            parts = [(it[1:-1], _MARKS[it[0]]) if it[0] in _MARKS else (it, SUPPORTED) for it in pieces if it]
            yield answer(parts, evidence, f"answers {number}", "", question)
    for number, line in enumerate(lines("everyday")):
        passages, *claims = line.split(" | ")
        for part in zip(claims, (SUPPORTED, REFUTED, SILENT), strict=True):
            yield answer([part], passages.split(" // "), f"everyday {number}")


def pleasantries() -> Iterator[Row]:
    """Sentences that assert nothing, and look-alikes that do, alone or beside a claim."""
    draw, pages = random.Random(0), [line.split(" | ") for line in lines("everyday")]
    for name, label, count in (("no_claims.txt", NO_CLAIM, 200), ("dressed_claims.txt", SILENT, 70)):
        for text in draw.sample(sorted({text for text, *_ in templates(name, held_out=False)}), count):
            passages, true, false, _ = pages[number := draw.randrange(len(pages))]
            claim = [(true, SUPPORTED)] if draw.random() < 0.7 else [(false, REFUTED)]
            opens = text.endswith((":", ",")) or text.startswith(("#", "*"))
            parts = draw.choice([[(text, label), *claim], *[[(text, label)], [*claim, (text, label)]] * (not opens)])
            question = draw.choice(["", "What else should I know?", "Can you help me with this?"])
            yield answer(parts, passages.split(" // "), f"everyday {number}", "\n\n" if opens else " ", question)


def records(checkout: Path, count: int) -> Iterator[Row]:
    """A table's claims as answers of one to three sentences. Some say a thing twice, or are asked as if it held."""
    with (checkout / "data/maindata/infotabs_train.tsv").open() as file:
        rows = [row | {"group": row["table_id"]} for row in csv.DictReader(file, delimiter="\t", quoting=3)]
    labels, tables = {"E": SUPPORTED, "C": REFUTED, "N": SILENT}, groups(rows, count + 1)
    for its, others in pairwise(tables):
        draw = random.Random(group := its[0]["group"])
        fields = json.loads((checkout / f"data/tables/json/{group}.json").read_bytes())
        evidence = [{key.strip(): ", ".join(map(str.strip, values)) for key, values in fields.items()}]
        parts = [(row["hypothesis"].strip().rstrip(".") + ".", labels[row["label"]]) for row in its]
        parts += [(others[0]["hypothesis"].strip().rstrip(".") + ".", SILENT)] * (draw.random() < 0.4)
        draw.shuffle(parts)
        twice, assumed = draw.choice(parts), draw.choice(parts)
        yield answer([assumed], evidence, group, question=draw.choice(_PRESUPPOSING).format(assumed[0][:-1]))
        for start, end in ((0, 1), (1, 2), (2, 4), (4, 7), (7, 10)):
            if some := parts[start:end]:
                yield answer(some + [twice] * (twice in some), evidence, group)


def edits(rows: list[Row], count: int) -> Iterator[Row]:
    """Where one sentence differs from the sound summary's, that is the one at fault."""
    for row in (row for its in groups(rows, count) for row in random.Random(0).sample(its, min(12, len(its)))):
        changed = [(a, b) for a, b in spans_of(row["claim"]) if row["claim"][a:b] not in row["original"]]
        is_marked = row["label"] != SUPPORTED and len(changed) == 1
        yield row | ({"spans": [{"start": changed[0][0], "end": changed[0][1]}]} if is_marked else {})


def corrections(rows: Iterable[Row]) -> Iterator[Row]:
    """A notice may take a statement back, or leave it standing. Triage reads the notice alone."""
    for row, retraction, notice in zip(rows, lines("retractions"), lines("notices"), strict=False):
        yield row | {"evidence": [*row["evidence"], retraction], "label": REFUTED}
        yield row | {"evidence": [*row["evidence"], notice]}
        yield row | {"evidence": [retraction], "label": REFUTED}
        yield row | {"evidence": [notice], "label": SILENT}


def abstracts(path: Path) -> Iterator[Row]:
    """Less those that a claim of the dev split cites."""
    reported = {
        it.title
        for row in read_claims(path.with_name("claims_dev.jsonl")).rows
        if row.content
        for it in row.content.snapshot.passages
    }
    for row in read_claims(path).rows:
        if (it := row.content) and len(cited := it.snapshot.passages) == 1 and cited[0].title not in reported:
            yield {"claim": it.claim, "evidence": [asdict(cited[0])], "label": it.label, "group": cited[0].title}


def compose(data: Path, infotabs: Path) -> dict[str, Iterable[Row]]:
    """By kind of evidence."""

    def fit(name: str) -> list[Row]:
        return list(map(json.loads, (data / name / "fit.jsonl").read_text().splitlines()))

    def flat(sources: list[list[Row]], most: int = 6) -> list[Row]:
        return [row for its in sources for row in its[:most]]

    ragtruth, vitaminc = fit("ragtruth"), flat(groups(fit("vitaminc"), 450), 4)
    return {
        "written": [*written(), *pleasantries()],
        "infotabs": records(infotabs, 150),
        "vitaminc": vitaminc,
        "corrections": corrections(row for row in vitaminc[::4] if row["label"] == SUPPORTED),
        "summedits": edits(fit("summedits"), 28),
        "scifact": flat(groups(abstracts(data / "scifact/claims_train_sample.jsonl"), 60)),
        "cg2c": flat(groups(fit("cg2c"), 20), 2),
        "wice": flat(groups(fit("wice"), 10, lambda row: len(row["evidence"][0]) < 4000)),
    } | {
        task: flat(groups((row for row in ragtruth if row["task"] == task), sources))
        for task, sources in (("QA", 28), ("Summary", 22), ("Data2txt", 20))
    }


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    kept = ("claim", "evidence", "question", "label", "spans", "group")
    with Path(sys.argv[3]).open("w") as out:
        for kind, rows in compose(Path(sys.argv[1]), Path(sys.argv[2])).items():
            out.writelines(
                json.dumps({key: row[key] for key in kept if key in row} | {"kind": kind}) + "\n" for row in rows
            )
