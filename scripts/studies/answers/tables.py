"""The tables of docs/results.md on whole answers, from a scored run of RAGTruth."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from farm.runs.folder import Run
from farm.scoring.intervals import clopper_pearson
from farm.scoring.report.tables import percent, span
from scripts.studies.result_tables import balanced_accuracy

TASKS = ("QA", "Summary", "Data2txt")
LENGTHS = {"1 to 4": range(1, 5), "5 to 8": range(5, 9), "9 or more": range(9, 2000)}


def _columns(run: Run) -> tuple[np.ndarray, ...]:
    rows = [
        (row.outcome == "stable", not row.extra["spans"], row.certified, row.extra["task"], len(row.sentences))
        for row in run.verdicts()
    ]
    return tuple(map(np.array, zip(*rows, strict=True)))


def by_task(runs: Mapping[str, Run]) -> Iterator[list[Any]]:
    yield ["Task", "Answers", "Certified", "Sound accepted", "Hallucinating accepted", "Balanced accuracy", "F1"]
    accepted, sound, certified, tasks, _ = _columns(runs["ragtruth"])
    for title, among in (*((task, tasks == task) for task in TASKS), ("**All**", np.isin(tasks, TASKS))):
        true, false = accepted[among & sound], accepted[among & ~sound]
        rates = (f"{percent(each.mean())} ({span(clopper_pearson(each.sum(), len(each)))})" for each in (true, false))
        f1 = 2 * (~false).sum() / (2 * (~false).sum() + false.sum() + (~true).sum())
        balanced = balanced_accuracy(accepted[among], sound[among])
        yield [title, among.sum(), percent(certified[among].mean()), *rates, percent(balanced), percent(f1)]


def by_length(runs: Mapping[str, Run]) -> Iterator[list[Any]]:
    yield ["Sentences", "Sound answers accepted", "Hallucinating answers accepted"]
    accepted, sound, _, _, lengths = _columns(runs["ragtruth"])
    for title, among in LENGTHS.items():
        sides = (accepted[np.isin(lengths, among) & side] for side in (sound, ~sound))
        yield [title, *(f"{each.sum()} of {len(each)}" for each in sides)]


def marked_spans(runs: Mapping[str, Run]) -> Iterator[list[Any]]:
    """A span may reach over several sentences. It is missed if none of them is held back."""
    yield ["Marked hallucinations", "Held back", "Accepted", "Left unchecked"]
    counts = Counter[str]()
    for row in runs["ragtruth"].verdicts():
        for mark in row.extra["spans"]:
            ends = {it["outcome"] for it in row.sentences if mark["start"] < it["end"] and mark["end"] > it["start"]}
            counts["held" if ends - {"stable", "unchecked"} else "unchecked" if "unchecked" in ends else "stable"] += 1
    yield [counts.total(), counts["held"], counts["stable"], counts["unchecked"]]


ANSWER_TABLES = by_task, by_length, marked_spans
