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

SETS = {"infotabs": "InfoTabS", "summedits": "SummEdits", "memerag": "MEMERAG", "wice": "WiCE"}
SINGLE_CLAIMS = {"vitaminc": "VitaminC", "scifact": "SciFact", "averitec": "AVeriTeC"}
LANGUAGES = {"de": "German", "es": "Spanish", "fr": "French"}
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
    decisions: np.ndarray
    tasks: np.ndarray
    lengths: np.ndarray
    alone: dict[str, np.ndarray]
    """By member: whether it passes every sentence that it checks."""

    def balanced(self, accepted: np.ndarray, among: np.ndarray) -> float:
        return float(accepted[among & self.supported].mean() + 1 - accepted[among & ~self.supported].mean()) / 2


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
            row.decision,
            (row.extra or {}).get("task", ""),
            len(row.sentences or ()) or 1,
        )
        for row in verdicts
    ]
    names = (member.name for member in run.roster.members)
    alone = {name: np.array([all(passes[name, row.id] or [False]) for row in verdicts]) for name in names}
    supported, accepted, decisions, tasks, lengths = map(np.array, zip(*rows, strict=True))
    return Columns(supported, accepted, decisions, tasks, lengths, alone)


def rate(hits: np.ndarray) -> str:
    return f"{percent(hits.mean())} ({span(clopper_pearson(hits.sum(), len(hits)))})"


def figures(it: Columns, among: np.ndarray) -> list[Any]:
    best = max(it.alone, key=lambda name: it.balanced(it.alone[name], among))
    return [
        f"{among.sum()} ({(among & it.supported).sum()})",
        percent((it.decisions[among] == "review").mean()),
        percent((it.accepted != it.supported)[among & np.isin(it.decisions, ("accepted", "rejected"))].mean()),
        *(rate(it.accepted[among & side]) for side in (it.supported, ~it.supported)),
        percent(it.balanced(it.accepted, among)),
        f"{percent(it.balanced(it.alone[best], among))}, {best}",
    ]


def by_set(runs: Runs) -> Rows:
    yield ["Set", *HEADINGS]
    answers = columns_of(runs["ragtruth"])
    yield ["**RAGTruth**", *figures(answers, np.isin(answers.tasks, TASKS))]
    yield from ([f"RAGTruth, {task}", *figures(answers, answers.tasks == task)] for task in TASKS)
    for name, title in (SETS | SINGLE_CLAIMS).items():
        it = columns_of(runs[name])
        yield [title, *figures(it, np.full(len(it.supported), True))]


def overall(runs: Runs) -> Rows:
    """RAGTruth counts as the mean of its tasks."""
    answers = columns_of(runs["ragtruth"])
    parts = [(answers, answers.tasks == task, 1 / len(TASKS)) for task in TASKS]
    parts += [(it := columns_of(runs[name]), np.full(len(it.supported), True), 1) for name in SETS]
    yield ["Committee", *answers.alone]
    sums = (
        sum(weight * it.balanced(it.alone.get(name, it.accepted), among) for it, among, weight in parts)
        for name in ("", *answers.alone)
    )
    yield [percent(each / (len(SETS) + 1)) for each in sums]


def by_language(runs: Runs) -> Rows:
    it = columns_of(runs["memerag"])
    yield ["Language", "Committee", *it.alone]
    for code, language in LANGUAGES.items():
        yield [language, *(percent(it.balanced(each, it.tasks == code)) for each in (it.accepted, *it.alone.values()))]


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


def quotes(runs: Runs) -> Rows:
    """A quote may be a part of a marked sentence, or hold one."""
    yield ["Supported claims", "Accepted", "Quotes that are a marked sentence"]
    rows = [row for row in runs["wice"].verdicts() if meaning_of(row.label)]
    marked = [
        any(
            it.strip() in row.quote or row.quote in it
            for group in row.extra["supporting"]
            for it in group
            if it.strip()
        )
        for row in rows
        if row.outcome == "stable"
    ]
    yield [len(rows), len(marked), f"{sum(marked)}, or {rate(np.array(marked))}"]


TABLES = by_set, overall, by_language, by_length, by_attack, quotes


def markdown(rows: Iterable[list[Any]]) -> str:
    header, *body = ("| " + " | ".join(map(str, row)) + " |" for row in rows)
    return "\n".join([header, "|---" * (header.count("|") - 1) + "|", *body])
