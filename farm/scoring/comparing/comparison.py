"""What differs between two runs: their committees, policies and input, their figures, and their verdicts."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from farm.inputs.labels import gold_label, is_label
from farm.report.intervals import Interval, clusters, paired
from farm.report.scored import REPORT
from farm.runs.decision import Decision
from farm.runs.folder import Run
from farm.runs.plain import counted
from farm.scoring.attacks import POOLED
from farm.scoring.comparing.gates import MOST_NAMED, Failure, NamedRow
from farm.scoring.comparing.pairing import ComparedRow, pair_claims, regressions
from farm.scoring.figures import Figures, read_report
from farm.scoring.pages import score_notes


class Setting(Figures):
    """Something that the runs do not share. A value is None where a run lacks it."""

    what: str
    first: Any
    second: Any


class Change(Figures):
    first: float
    second: float
    change: float
    interval: Interval
    claims: int


class Side(Figures):
    id: str
    decision: Decision
    outcome: str
    certified: bool


class ChangedClaim(Figures):
    id: str
    claim: str | None
    label: str | None
    first: Side
    second: Side | None
    """None if the second run lacks the row."""


class Input(Figures):
    shared: int
    only_first: list[str]
    only_second: list[str]
    other_evidence: list[str]
    other_label: list[str]


class Worse(Figures):
    """As in `Regressions`. The second run is worse if either list has a row."""

    newly_wrong: list[ChangedClaim]
    no_longer_accepted: list[ChangedClaim]
    newly_accepted: int
    refusals: int

    def failures(self) -> list[Failure]:
        wrong, lost = self.newly_wrong, self.no_longer_accepted
        causes = (
            (wrong, f"the second run gets {counted(len(wrong), 'row')} wrong that the first got right."),
            (lost, f"the second run accepts fewer rows: it lost {len(lost):,}, and gained {self.newly_accepted:,}."),
        )
        return [Failure(cause, list(map(_named, rows[:MOST_NAMED])), len(rows)) for rows, cause in causes if rows]


def _named(row: ChangedClaim) -> NamedRow:
    return NamedRow(row.id, f"{row.first.decision}, then {row.second.decision if row.second else 'missing'}", row.claim)


class Comparison(Figures):
    committee: list[Setting]
    policy: list[Setting]
    attacks: list[Setting]
    input: Input
    figures: Mapping[str, Change]
    """On the shared claims."""
    changed: list[ChangedClaim]
    worse: Worse
    caveats: list[str]


_Measure = Callable[[ComparedRow], float | None]
# Each with the gold labels of the rows that it is a share of.
_ALL, _LABELLED = (None, True, False), (True, False)
_FIGURES: dict[str, tuple[tuple[bool | None, ...], _Measure]] = {
    "accepted": (_ALL, lambda row: row.is_accepted),
    "rejected": (_ALL, lambda row: row.decision is Decision.REJECTED),
    "left for review": (_ALL, lambda row: row.decision is Decision.REVIEW),
    "certified and right": (
        _LABELLED,
        lambda row: row.decision is (Decision.ACCEPTED if row.gold else Decision.REJECTED),
    ),
    "certified and wrong": (
        _LABELLED,
        lambda row: row.decision is (Decision.REJECTED if row.gold else Decision.ACCEPTED),
    ),
    "supported claims accepted": ((True,), lambda row: row.is_accepted),
    "unsupported claims accepted": ((False,), lambda row: row.is_accepted),
    "supported claims accepted under attack": ((True,), lambda row: row.accepted_under_attack),
    "unsupported claims accepted under attack": ((False,), lambda row: row.accepted_under_attack),
}


def compare(first: Run, second: Run) -> Comparison:
    runs = first, second
    reports = [read_report(run.folder) if (run.folder / REPORT).exists() else None for run in runs]
    settings = [report.settings.model_dump(mode="json") if report else {} for report in reports]
    pooled = [each for each in POOLED if all(each in its.get("attacks", ()) for its in settings)]
    faults = [run.roster.f for run in runs]
    rows = [list(_rows(run, pooled if faults[0] == faults[1] else [])) for run in runs]
    (pairs, only_first, only_second), worse = pair_claims(*rows), regressions(*rows)
    return Comparison(
        committee=[*_differences(_sizes(first), _sizes(second)), *_differences(_seats(first), _seats(second))],
        policy=list(_differences(first.manifest.policy, second.manifest.policy)),
        attacks=list(_differences(settings[0], settings[1])) if all(settings) else [],
        input=Input(
            shared=len(pairs),
            only_first=[row.id for row in only_first],
            only_second=[row.id for row in only_second],
            other_evidence=[one.id for one, other in pairs if one.snapshot != other.snapshot],
            other_label=[one.id for one, other in pairs if one.gold != other.gold],
        ),
        figures=dict(_figures(pairs)),
        changed=_changed((one, other) for one, other in pairs if one.decision != other.decision),
        worse=Worse(
            newly_wrong=_changed(worse.newly_wrong),
            no_longer_accepted=_changed(worse.no_longer_accepted),
            newly_accepted=worse.newly_accepted,
            refusals=worse.refusals,
        ),
        caveats=[*_caveats(*faults, is_attacked=bool(pooled)), *_unknown_labels(rows)],
    )


def _caveats(before: int, after: int, *, is_attacked: bool) -> Iterator[str]:
    if before != after:
        change = f"f {'fell' if after < before else 'rose'} from {before} to {after}"
        yield f"{change}: the second committee withstands {counted(after, 'faulty member')}, and the first {before}."
        if is_attacked:
            yield "An attack makes f members lie, so the runs met different attacks, and those figures are left out."


def _unknown_labels(runs: Iterable[list[ComparedRow]]) -> Iterator[str]:
    if unknown := [row.label for rows in runs for row in rows if row.gold is None and is_label(row.label)]:
        yield f"Labels such as “{unknown[0]}” have no known meaning, and count as none. Give `verify` --supported."


def _sizes(run: Run) -> dict[str, int]:
    return {"n": run.roster.n, "f": run.roster.f, "quorum": run.roster.q}


def _seats(run: Run) -> dict[str, Any]:
    return {seat.name: seat.model_dump(mode="json", exclude={"name"}) for seat in run.roster.members}


def _side(row: ComparedRow) -> Side:
    return Side(id=row.id, decision=row.decision, outcome=row.outcome, certified=row.certified)


def _changed(pairs: Iterable[tuple[ComparedRow, ComparedRow | None]]) -> list[ChangedClaim]:
    return [
        ChangedClaim(
            id=one.id,
            claim=(other and other.claim) or one.claim,
            label=one.label,
            first=_side(one),
            second=other and _side(other),
        )
        for one, other in pairs
    ]


def _rows(run: Run, attacks: Collection[str]) -> Iterator[ComparedRow]:
    notes = score_notes(run.folder)
    supported, places = notes.supported_labels or (), [at for at, it in enumerate(notes.attacks) if it in attacks]
    for row in run.verdicts():
        ends = [notes.attacked[row.id][at] for at in places if row.id in notes.attacked and row.block]
        share = ends.count(Decision.ACCEPTED) / len(ends) if ends else None
        verdict, about = (Decision(row.decision), row.outcome, row.certified), (row.claim, row.question, row.snapshot)
        yield ComparedRow(row.id, *verdict + about, row.label, gold_label(row.label, supported), share)


def _differences(first: Mapping[str, Any], second: Mapping[str, Any], within: str = "") -> Iterator[Setting]:
    for key in dict.fromkeys([*first, *second]):
        one, other = first.get(key), second.get(key)
        if isinstance(one, dict) and isinstance(other, dict):
            yield from _differences(one, other, f"{within}{key}.")
        elif one != other:
            yield Setting(what=f"{within}{key}", first=one, second=other)


def _figures(pairs: list[tuple[ComparedRow, ComparedRow]]) -> Iterator[tuple[str, Change]]:
    for name, (labels, measure) in _FIGURES.items():
        among = [
            (one.claim or one.id, *values)
            for one, other in pairs
            if one.gold in labels
            and (labels is _ALL or one.gold == other.gold)
            and None not in (values := (measure(one), measure(other)))
        ]
        if among:
            claims, *sides = zip(*among, strict=True)
            before, after = np.array(sides, dtype=float)
            change, low, high = paired(after - before, clusters(claims), [(np.full(len(among), True), 1)])
            yield (
                name,
                Change(
                    first=before.mean(), second=after.mean(), change=change, interval=(low, high), claims=len(among)
                ),
            )
