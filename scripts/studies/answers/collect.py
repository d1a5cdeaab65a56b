"""Runs a member of `small` on sentences of RAGTruth's fitting file, and keeps what its adapter is given.

Usage: python -m scripts.studies.answers.collect FEATURES FIT.jsonl MEMBER...
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import safetensors.torch
import torch

from committee.events import Question
from evidence_store.decision import Case
from evidence_store.snapshot import Passage, Snapshot
from farm.claims.splitting import split_answer
from farm.cluster.hardware import survey
from farm.config.committees import load_committee
from farm.config.policies import load_policy
from farm.engines.base import DeviceBudget, Labels
from farm.engines.registry import load_engine
from farm.judging.asking import askings
from farm.judging.mismatches import mismatch
from farm.judging.models import LocalModel, resolve_model
from farm.judging.retrieval import Retriever
from farm.judging.screen import Screen
from farm.judging.segments import text_of
from farm.judging.standalone import standalone
from scripts.studies.in_process import run_here, unfailed

# For each task: the sources that are drawn, and the sound answers that are taken whole.
SOURCES, SOUND_ANSWERS, MARKED_SENTENCES = 56, 24, 150
_SENTENCES_A_FILE = 48


class Example(NamedTuple):
    answer: str
    group: str
    task: str
    written: str
    claim: str
    label: str
    """`supported`, `refuted` or `not enough evidence`."""
    evidence: tuple[str, ...]


def examples_of(row: dict[str, Any]) -> Iterator[Example]:
    about = row["id"], row["group"], row["task"]
    for sentence, worded in zip(
        split_answer(row["claim"]), standalone(row["claim"], row.get("question", "")), strict=True
    ):
        kinds = [
            span["label_type"] for span in row["spans"] if span["start"] < sentence.end and span["end"] > sentence.start
        ]
        label = "refuted" if "Conflict" in "".join(kinds) else "not enough evidence" if kinds else "supported"
        yield Example(*about, row["claim"][sentence.start : sentence.end], worded.text, label, tuple(row["evidence"]))


def sample(path: Path) -> list[Example]:
    """Every sentence of some sound answers, and the marked sentences of other answers on the same sources."""
    rows, draw, chosen = [json.loads(line) for line in path.read_text().splitlines()], Random(0), []
    for task in ("QA", "Summary", "Data2txt"):
        its = draw.sample(found := [row for row in rows if row["task"] == task], len(found))
        sources = list(dict.fromkeys(row["group"] for row in its if row["spans"]))[:SOURCES]
        sound = {row["group"]: row for row in its if row["group"] in sources and not row["spans"]}
        chosen += [each for row in list(sound.values())[:SOUND_ANSWERS] for each in examples_of(row)]
        marked = (each for row in its if row["group"] in sources for each in examples_of(row))
        chosen += [each for each in marked if each.label != "supported"][:MARKED_SENTENCES]
    return sorted(chosen, key=lambda each: each.group)


def windows_of(examples: list[Example]) -> list[tuple[list[str], bool]]:
    """What members read of each one's evidence, and whether that has another figure than the sentence."""
    inference, devices = load_policy("default").inference, survey()
    cases = [Case.of("", each.claim, Snapshot(tuple(map(Passage, each.evidence))), b"") for each in examples]
    screened = Screen(inference.screen, devices).set_aside([case.snapshot for case in cases], run_here)
    selected = Retriever(inference.grounding, devices).select(list(map(Question, cases)), screened, run_here)
    return [
        (list(map(text_of, windows)), mismatch(each.claim, [s.text for window in windows for s in window]) is not None)
        for each, windows in zip(examples, map(unfailed, selected), strict=True)
    ]


def collect(model: LocalModel, examples: list[Example], windows: list[tuple[list[str], bool]], out: Path) -> None:
    """In place of the adapter stands a layer that hands its input on, beside a zero that undoes the softmax."""
    width = safetensors.torch.load(model.spec.adapter.weights)["weight"].shape[1]
    identity = safetensors.torch.save({"weight": torch.eye(width + 1, width), "bias": torch.zeros(width + 1)})
    engine = load_engine(replace(model.spec, adapter=replace(model.spec.adapter, weights=identity)), DeviceBudget())
    asking, _ = askings(model, load_policy("default").inference)
    out.mkdir(exist_ok=True)
    for part, places in groupby(range(len(examples)), key=lambda at: at // _SENTENCES_A_FILE):
        if not (kept := out / f"{part:03}.pt").exists():
            asked = [(at, asking.text(text, examples[at].claim)) for at in places for text in windows[at][0]]
            found = torch.tensor(
                [
                    j.logprobs
                    for j in engine.run(model.tokenizer.encode([p for _, p in asked]), Labels(tuple(range(width + 1))))
                ]
            )
            torch.save(([at for at, _ in asked], found[:, :-1] - found[:, -1:]), kept)


def main(out: Path, path: Path, names: list[str]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    if not (listing := out / "examples.json").exists():
        listing.write_text(json.dumps([examples := sample(path), windows_of(examples)]))
    examples, windows = json.loads(listing.read_text())
    small = load_committee("small")
    for name in names:
        [entry] = (entry for entry in small.assessors if entry.name == name)
        collect(
            resolve_model(entry, small.folder, survey()), [Example(*each) for each in examples], windows, out / name
        )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
