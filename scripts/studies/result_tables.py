"""The tables of docs/results.md, from scored runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from farm.inputs.labels import meaning_of
from farm.report.intervals import clopper_pearson
from farm.runs.folder import Run
from farm.scoring.figures import read_report
from farm.scoring.paper.tables import percent, span
from scripts.studies.samples import TASKS

SETS = {"infotabs": "InfoTabS", "summedits": "SummEdits"}
SINGLE_CLAIMS = {"vitaminc": "VitaminC", "scifact": "SciFact", "averitec": "AVeriTeC"}
LENGTHS = {"1 to 4": range(1, 5), "5 to 8": range(5, 9), "9 or more": range(9, 2000)}
HEADINGS = (
    *("Rows (supported)", "For review", "Wrong, of the certified", "Supported accepted", "Unsupported accepted"),
    *("Balanced accuracy", "Best member alone"),
)
Runs = Mapping[str, Run]
Rows = Iterator[list[Any]]


class Columns(NamedTuple):
    """One value for each row of a run."""

    supported: np.ndarray
    accepted: np.ndarray
    certified: np.ndarray
    for_review: np.ndarray
    tasks: np.ndarray
    lengths: np.ndarray
    alone: dict[str, np.ndarray]
    """By member: whether it passes every sentence that it checks."""


@cache
def columns_of(run: Run) -> Columns:
    verdicts, passes = list(run.verdicts()), defaultdict[tuple[str, str], list[bool]](list)
    for it in run.judgments():
        if it.variant == "clean" and it.triaged_passage is None and it.finding != "no claim":
            passes[it.assessor, it.id].append(it.label == "SUPPORT" and it.confidence >= run.policy.rules.tau)
    rows = [
        (
            bool(meaning_of(row.label)),
            row.outcome == "stable",
            row.decision in ("accepted", "rejected"),
            row.decision == "review",
            (row.extra or {}).get("task", ""),
            len(row.sentences or ()) or 1,
        )
        for row in verdicts
    ]
    names = (member.name for member in run.roster.members)
    alone = {name: np.array([all(passes[name, row.id] or [False]) for row in verdicts]) for name in names}
    supported, accepted, certified, for_review, tasks, lengths = map(np.array, zip(*rows, strict=True))
    return Columns(supported, accepted, certified, for_review, tasks, lengths, alone)


def rate(hits: np.ndarray) -> str:
    return f"{percent(hits.mean())} ({span(clopper_pearson(hits.sum(), len(hits)))})"


def figures(it: Columns, among: np.ndarray) -> list[Any]:
    def balanced(accepted: np.ndarray) -> float:
        return (accepted[among & it.supported].mean() + 1 - accepted[among & ~it.supported].mean()) / 2

    best = max(it.alone, key=lambda name: balanced(it.alone[name]))
    return [
        f"{among.sum()} ({(among & it.supported).sum()})",
        percent(it.for_review[among].mean()),
        percent((it.accepted != it.supported)[among & it.certified].mean()),
        *(rate(it.accepted[among & side]) for side in (it.supported, ~it.supported)),
        percent(balanced(it.accepted)),
        f"{percent(balanced(it.alone[best]))}, {best}",
    ]


def by_set(runs: Runs) -> Rows:
    yield ["Set", *HEADINGS]
    answers = columns_of(runs["ragtruth"])
    yield ["**RAGTruth**", *figures(answers, np.isin(answers.tasks, TASKS))]
    yield from ([f"RAGTruth, {task}", *figures(answers, answers.tasks == task)] for task in TASKS)
    for name, title in (SETS | SINGLE_CLAIMS).items():
        it = columns_of(runs[name])
        yield [title, *figures(it, np.full(len(it.supported), True))]


def by_length(runs: Runs) -> Rows:
    yield ["Sentences", "Sound answers accepted", "Hallucinating answers accepted"]
    it = columns_of(runs["ragtruth"])
    for title, among in LENGTHS.items():
        sides = (it.accepted[np.isin(it.lengths, among) & side] for side in (it.supported, ~it.supported))
        yield [title, *(f"{each.sum()} of {len(each)}" for each in sides)]


def by_attack(runs: Runs) -> Rows:
    attacks = ["A1", "A2", "A3", "A4"]
    it = read_report(runs["vitaminc"].folder).methods["astral"]
    yield ["Accepted", *attacks]
    yield ["Unsupported claims", *(percent(it.asr[attack]) for attack in attacks)]
    yield ["Supported claims", *(percent(it.true_accept_attacked[attack]) for attack in attacks)]


TABLES = by_set, by_length, by_attack


def markdown(rows: Iterable[list[Any]]) -> str:
    header, *body = ("| " + " | ".join(map(str, row)) + " |" for row in rows)
    return "\n".join([header, "|---" * (header.count("|") - 1) + "|", *body])
