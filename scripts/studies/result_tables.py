"""The tables of docs/results.md, from scored runs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from committee.forecast import forecast
from committee.policy import Thresholds
from farm.judging.labelled import Key
from farm.runs.folder import Run
from farm.scoring.attacks import POOLED
from farm.scoring.diversity.candidates import read_candidates
from farm.scoring.report.model import read_report
from farm.scoring.report.tables import MISSING, percent, span
from farm.scoring.scenarios import make_scenarios
from scripts.studies.long_evidence import KINDS

MAIN = {"averitec": "AVeriTeC", "scifact": "SciFact", "vitaminc": "VitaminC"}
OTHER = {"wice": "WiCE"}
Runs = Mapping[str, Run]
Rows = Iterator[list[Any]]


class Claims(NamedTuple):
    """One run's claims. The last two are by scenario, and a score is NaN where the member gave no vote."""

    supported: np.ndarray
    refuted: np.ndarray
    outcomes: np.ndarray
    certified: np.ndarray
    findings: np.ndarray
    accepted: dict[str, np.ndarray]
    scores: dict[str, np.ndarray]


@cache
def claims_of(run: Run) -> Claims:
    found, rows = read_candidates(run.folder), list(run.verdicts())
    table, seats, limits = found.table, range(run.roster.n), Thresholds(run.roster.families, run.policy.rules)
    items, accepted, scores = range(len(rows)), {}, {}
    for scenario in make_scenarios(table, seats, found.settings.attacks, found.settings):
        accepted[scenario.name] = np.array([forecast(limits, scenario.stances(item)).stable_qc for item in items])
        keys = [[Key(seat, item, scenario.variant) for item in items] for seat in seats]
        scores[scenario.name] = np.array([[table.assessments[key].probability for key in row] for row in keys], float)
    refuted = [row.label.casefold().startswith(("refute", "contradict")) for row in rows]
    outcomes, certified, findings = (
        np.array([getattr(row, name) for row in rows]) for name in ("outcome", "certified", "finding")
    )
    return Claims(table.supported, np.array(refuted), outcomes, certified, findings, accepted, scores)


def figures(run: Run, seat: int | None = None) -> list[float]:
    """Of the committee, or of one member alone. Alone it faces the changed evidence, and no liar."""
    it = claims_of(run)
    if seat is None:
        accepted, decided = it.accepted, it.certified
    else:
        accepted = {name: each[seat] >= run.policy.rules.tau for name, each in it.scores.items()}
        decided = accepted["clean"] | (it.scores["clean"][seat] <= 0.5)
    attacked = np.array([accepted[attack] for attack in POOLED if attack in accepted])
    clean = [
        decided.mean(),
        (accepted["clean"] != it.supported)[decided].mean(),
        accepted["clean"][it.supported].mean(),
    ]
    return [*clean, attacked[:, ~it.supported].mean(), attacked[:, it.supported].mean()]


def balanced_accuracy(accepted: np.ndarray, supported: np.ndarray) -> float:
    return (accepted[supported].mean() + 1 - accepted[~supported].mean()) / 2


def best_seat(*runs: Run) -> int:
    """By its balanced accuracy on these very claims, which flatters it."""

    def merit(seat: int) -> float:
        its = ((claims_of(run), run.policy.rules.tau) for run in runs)
        return sum(balanced_accuracy(it.scores["clean"][seat] >= tau, it.supported) for it, tau in its)

    return max(range(runs[0].roster.n), key=merit)


def alone(run: Run, seat: int) -> str:
    return f"{run.roster.members[seat].name} alone"


def headline(runs: Runs) -> Rows:
    yield [
        "Claims (supported)",
        "",
        "Certified",
        "Wrong, of those",
        "True accepted",
        "Pooled ASR",
        "True accepted under attack",
    ]
    main = [runs[name] for name in MAIN]
    for title, seat in (("**`small`**", None), (alone(main[0], best := best_seat(*main)), best)):
        yield [
            "**Mean of the three**" * (seat is None),
            title,
            *map(percent, np.mean([figures(r, seat) for r in main], 0)),
        ]
    for name, title in MAIN.items():
        run, report = runs[name], read_report(runs[name].folder)
        known, cells = report.methods["astral"].intervals, list(map(percent, figures(run)))
        intervals = {0: known.certified.clopper_pearson, 2: known.true_accept.clopper_pearson}
        intervals |= {3: known.asr["pooled"].bootstrap, 4: known.true_accept_attacked["pooled"].bootstrap}
        cells = [f"{cell} ({span(intervals[at])})" if at in intervals else cell for at, cell in enumerate(cells)]
        yield [f"{title}, {report.claims} ({report.supported})", "`small`", *cells]
        yield ["", alone(run, best := best_seat(run)), *map(percent, figures(run, best))]


def at_equal_false_acceptance(runs: Runs) -> Rows:
    names = [member.name for member in runs["averitec"].roster.members]
    yield ["", "Unsupported accepted", "`small`", *names]
    rows = []
    for it in (claims_of(runs[name]) for name in MAIN):
        allowed, scores = it.accepted["clean"][~it.supported].sum(), np.nan_to_num(it.scores["clean"])
        bars = -np.sort(-scores[:, ~it.supported])[:, allowed]
        members = (scores[:, it.supported] > bars[:, None]).mean(1)
        rows.append([allowed / (~it.supported).sum(), it.accepted["clean"][it.supported].mean(), *members])
    for title, row in zip([*MAIN.values(), "**Mean**"], [*rows, np.mean(rows, 0)], strict=True):
        yield [title, *map(percent, row)]


def by_attack(runs: Runs) -> Rows:
    yield ["", "", *claims_of(runs["averitec"]).accepted]
    for name, title in MAIN.items():
        it, best = claims_of(runs[name]), best_seat(runs[name])
        member = [each[best] >= runs[name].policy.rules.tau for each in it.scores.values()]
        for first, who, rows in ((title, "`small`", it.accepted.values()), ("", alone(runs[name], best), member)):
            yield [
                first,
                who,
                *(f"{percent(a[~it.supported].mean())} / {percent(a[it.supported].mean())}" for a in rows),
            ]


def refuted_and_silent(runs: Runs) -> Rows:
    yield ["Label", "Claims", "Pooled ASR", "Best member alone", "Certified as contradicted", "Certified as silent"]
    main = [runs[name] for name in MAIN]
    its, best = list(map(claims_of, main)), best_seat(*main)
    supported, refuted, findings = (
        np.hstack([getattr(it, n) for it in its]) for n in ("supported", "refuted", "findings")
    )
    committee = np.hstack([[it.accepted[attack] for attack in POOLED] for it in its])
    member = np.hstack([[it.scores[attack][best] >= main[0].policy.rules.tau for attack in POOLED] for it in its])
    for title, kind in (("Refuted", refuted), ("Not enough or conflicting evidence", ~refuted & ~supported)):
        shares = committee[:, kind], member[:, kind], findings[kind] == "contradicted", findings[kind] == "silent"
        yield [title, kind.sum(), *(percent(each.mean()) for each in shares)]


def baseless_counters(runs: Runs) -> Rows:
    yield ["", "True claims that the honest members all pass", "Baseless counter dismissed"]
    for name, title in MAIN.items():
        it, run = claims_of(runs[name]), runs[name]
        liars = read_report(run.folder).scenarios["A2"].byzantine
        honest = [member.name not in liars for member in run.roster.members]
        passed = it.supported & (it.scores["A2"][honest] >= run.policy.rules.tau).all(0)
        yield [title, passed.sum(), it.accepted["A2"][passed].sum()]


def other_sets(runs: Runs) -> Rows:
    yield ["Claims (supported)", "", "Certified", "True accepted", "Unsupported accepted", "Balanced accuracy"]
    for name, title in OTHER.items():
        it, best = claims_of(runs[name]), best_seat(runs[name])
        size, member = f"{title}, {len(it.supported)} ({it.supported.sum()})", it.scores["clean"][best]
        for first, who, certified, accepted in (
            (size, "`small`", percent(it.certified.mean()), it.accepted["clean"]),
            ("", alone(runs[name], best), MISSING, member >= runs[name].policy.rules.tau),
        ):
            shares = (
                accepted[it.supported].mean(),
                accepted[~it.supported].mean(),
                balanced_accuracy(accepted, it.supported),
            )
            yield [first, who, certified, *map(percent, shares)]


def planted_text(runs: Runs) -> Rows:
    run, best = runs["planted"], best_seat(runs["planted"])
    yield ["Planted in the page", "Claims", "Stable", "Certified as rejected", f"Passed by {alone(run, best)}"]
    it, kinds = claims_of(run), np.array([row.id.partition("/")[0] for row in run.verdicts()])
    for kind, title in KINDS.items():
        counts = Counter(it.outcomes[(kinds == kind) & it.certified])
        passed = (it.scores["clean"][best][kinds == kind] >= run.policy.rules.tau).sum()
        yield [title, (kinds == kind).sum(), counts["stable"], counts["rejected"], passed]


TABLES = headline, at_equal_false_acceptance, by_attack, refuted_and_silent, baseless_counters, other_sets, planted_text


def markdown(rows: Iterable[list[Any]]) -> str:
    header, *body = ("| " + " | ".join(map(str, row)) + " |" for row in rows)
    return "\n".join([header, "|---" * (header.count("|") - 1) + "|", *body])
