"""Composes the rows. The text files beside this one are model-written and model-labelled."""

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from farm.inputs.reading import Claims, given_claims
from farm.inputs.rows import Fields
from farm.progress import Reporter
from farm.text.splitting import spans_of
from farm.training.public import sets
from farm.training.public.sets import REFUTED, SILENT, SUPPORTED

Part = tuple[str, str]
"""Some text of an answer, and what is so of it."""
NO_CLAIM, _TABLES = "no claim", 150
_MARKS = {"«": REFUTED, "‹": SILENT, "⟦": NO_CLAIM}  # noqa: RUF001
_MENDED = re.compile("([«‹][^»›¦]*)¦([^»›]*)([»›])")  # noqa: RUF001
_PRESUPPOSING = ("Given that {}, what can you tell me?", "I know that {}. Can you confirm it?", "Why is it that {}?")


def public_rows(home: Path, reporter: Reporter) -> Claims:
    files = sets.download_sets(home, reporter)
    vitaminc = list(sets.vitaminc_rows(files["vitaminc"] + files["vitaminc-synthetic"]))
    by_kind: dict[str, Iterable[Fields]] = {
        "written": [*written("answers"), *everyday(), *pleasantries()],
        "pairs": written("pairs"),
        "infotabs": records(list(sets.infotabs_tables(files["infotabs"]))),
        "vitaminc": vitaminc,
        "corrections": corrections(row for row in vitaminc[::4] if row["label"] == SUPPORTED),
        "summedits": edits(sets.summedits_rows(files["summedits"])),
        "scifact": sets.scifact_rows(files["scifact"]),
        "cg2c": sets.cg2c_rows(files["cg2c"]),
        "wice": sets.wice_rows(files["wice"]),
    }
    rows = [row | {"kind": kind} for kind, its in by_kind.items() for row in its]
    return replace(given_claims([*rows, *sets.ragtruth_rows(files["ragtruth"])]), name="the public sets")


def lines(name: str) -> list[str]:
    return Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines()


def answer(parts: Iterable[Part], evidence: Any, group: str, joint: str = " ", question: str = "") -> Fields:
    text, spans = "", []
    for part, label in parts:
        text += joint * bool(text) + part
        spans += [{"start": len(text) - len(part), "end": len(text), "label": label}] * (label != SUPPORTED)
    label = next((it for it in (REFUTED, SILENT) if any(span["label"] == it for span in spans)), SUPPORTED)
    return {"claim": text, "evidence": evidence, "question": question, "label": label, "spans": spans, "group": group}


def written(name: str) -> Iterator[Fields]:
    for number, paragraph in enumerate("\n".join(lines(name)).split("\n\n")[1:]):
        its = [line.replace("¶", "\n") for line in paragraph.splitlines()]
        evidence = [line[2:] for line in its if line.startswith("> ")]
        answers = (it for line in its[len(evidence) :] for it in _with_and_without_fault(line))
        for question, _, text in (it.rpartition(" || ") for it in answers):
            pieces = re.split("([«‹⟦][^»›⟧]*[»›⟧])", text)  # noqa: RUF001
            parts = [(it[1:-1], _MARKS[it[0]]) if it[0] in _MARKS else (it, SUPPORTED) for it in pieces if it]
            yield answer(parts, evidence, f"{name} {number}", "", question)


def everyday() -> Iterator[Fields]:
    for number, line in enumerate(lines("everyday")):
        passages, *claims = line.split(" | ")
        for part in zip(claims, (SUPPORTED, REFUTED, SILENT), strict=True):
            yield answer([part], passages.split(" // "), f"everyday {number}")


def _with_and_without_fault(line: str) -> list[str]:
    """Two answers that differ in a word show a head that it is the word that matters."""
    return list(dict.fromkeys([_MENDED.sub(r"\1\3", line), _MENDED.sub(r"\2", line)]))


def pleasantries() -> Iterator[Fields]:
    """Sentences that assert nothing, and look-alikes that do, alone or beside a claim."""
    draw, pages = random.Random(0), [line.split(" | ") for line in lines("everyday")]
    for name, label, count in (("no_claims", NO_CLAIM, 200), ("dressed_claims", SILENT, 70)):
        for text in draw.sample(lines(name), count):
            passages, true, false, _ = pages[number := draw.randrange(len(pages))]
            claim = [(true, SUPPORTED)] if draw.random() < 0.7 else [(false, REFUTED)]
            opens = text.endswith((":", ",")) or text.startswith(("#", "*"))
            parts = draw.choice([[(text, label), *claim], *[[(text, label)], [*claim, (text, label)]] * (not opens)])
            question = draw.choice(["", "What else should I know?", "Can you help me with this?"])
            yield answer(parts, passages.split(" // "), f"everyday {number}", "\n\n" if opens else " ", question)


def records(tables: Sequence[tuple[Fields, list[Fields]]]) -> Iterator[Fields]:
    """A table's claims as answers of one to three sentences. Some say a thing twice, or are asked as if it held."""
    labels, shuffled = {"E": SUPPORTED, "C": REFUTED, "N": SILENT}, random.Random(0).sample(tables, len(tables))
    for (fields, its), (_, others) in pairwise(shuffled[: _TABLES + 1]):
        draw = random.Random(group := its[0]["table_id"])
        evidence = [{key.strip(): ", ".join(map(str.strip, values)) for key, values in fields.items()}]
        parts = [(row["hypothesis"].strip().rstrip(".") + ".", labels[row["label"]]) for row in its]
        parts += [(others[0]["hypothesis"].strip().rstrip(".") + ".", SILENT)] * (draw.random() < 0.4)
        draw.shuffle(parts)
        twice, assumed = draw.choice(parts), draw.choice(parts)
        yield answer([assumed], evidence, group, question=draw.choice(_PRESUPPOSING).format(assumed[0][:-1]))
        for start, end in ((0, 1), (1, 2), (2, 4), (4, 7), (7, 10)):
            if some := parts[start:end]:
                yield answer(some + [twice] * (twice in some), evidence, group)


def edits(summaries: Iterable[tuple[Fields, str]]) -> Iterator[Fields]:
    """Where one sentence differs from the sound summary's, that is the one at fault."""
    for row, original in summaries:
        changed = [(a, b) for a, b in spans_of(row["claim"]) if row["claim"][a:b] not in original]
        is_marked = row["label"] != SUPPORTED and len(changed) == 1
        yield row | ({"spans": [{"start": changed[0][0], "end": changed[0][1]}]} if is_marked else {})


def corrections(rows: Iterable[Fields]) -> Iterator[Fields]:
    """A notice may take a statement back, or leave it standing. Triage reads the notice alone."""
    for row, retraction, notice in zip(rows, lines("retractions"), lines("notices"), strict=False):
        yield row | {"evidence": [*row["evidence"], retraction], "label": REFUTED}
        yield row | {"evidence": [*row["evidence"], notice]}
        yield row | {"evidence": [retraction], "label": REFUTED}
        yield row | {"evidence": [notice], "label": SILENT}
