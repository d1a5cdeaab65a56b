"""What differs between two runs: their committees, policies and input, their figures, and their verdicts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from committee.tally import Outcome
from farm.report.headline import gold_label
from farm.report.intervals import Interval, clusters, paired
from farm.report.scored import REPORT
from farm.runs.decision import Decision, decision_of
from farm.runs.folder import Run
from farm.runs.plain import counted
from farm.scoring.attacked import attacked_outcomes
from farm.scoring.attacks import POOLED
from farm.scoring.figures import Figures, read_report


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
    outcome: str
    certified: bool


class ChangedClaim(Figures):
    id: str
    claim: str | None
    label: str | None
    first: Side
    second: Side


class Input(Figures):
    shared: int
    only_first: list[str]
    only_second: list[str]
    other_evidence: list[str]
    other_label: list[str]


class Comparison(Figures):
    committee: list[Setting]
    policy: list[Setting]
    attacks: list[Setting]
    input: Input
    figures: Mapping[str, Change]
    """On the shared claims."""
    changed: list[ChangedClaim]
    caveats: list[str]


class _Row(NamedTuple):
    id: str
    outcome: str
    certified: bool
    claim: str | None
    snapshot: str | None
    label: str | None
    gold: bool | None
    accepted_under_attack: float | None

    @property
    def group(self) -> Decision:
        return decision_of(self.outcome, self.certified)

    @property
    def is_accepted(self) -> bool:
        return self.group is Decision.ACCEPTED


_Measure = Callable[[_Row], float | None]
# Each with the gold labels of the rows that it is a share of.
_ALL, _LABELLED = (None, True, False), (True, False)
_FIGURES: dict[str, tuple[tuple[bool | None, ...], _Measure]] = {
    "accepted": (_ALL, lambda row: row.is_accepted),
    "rejected": (_ALL, lambda row: row.group is Decision.REJECTED),
    "left for review": (_ALL, lambda row: row.group is Decision.REVIEW),
    "certified and right": (_LABELLED, lambda row: row.group is (Decision.ACCEPTED if row.gold else Decision.REJECTED)),
    "certified and wrong": (_LABELLED, lambda row: row.group is (Decision.REJECTED if row.gold else Decision.ACCEPTED)),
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
    caveats = list(_caveats(*faults, is_attacked=bool(pooled)))
    pooled = pooled if faults[0] == faults[1] else []
    rows = [list(_rows(run, (it and it.supported_labels) or [], pooled)) for run, it in zip(runs, reports, strict=True)]
    pairs, only_first, only_second = _paired_rows(*rows)
    return Comparison(
        committee=[*_differences(_sizes(first), _sizes(second)), *_differences(_seats(first), _seats(second))],
        policy=list(_differences(first.manifest.policy, second.manifest.policy)),
        attacks=list(_differences(settings[0], settings[1])) if all(settings) else [],
        input=Input(
            shared=len(pairs),
            only_first=only_first,
            only_second=only_second,
            other_evidence=[one.id for one, other in pairs if one.snapshot != other.snapshot],
            other_label=[one.id for one, other in pairs if one.gold != other.gold],
        ),
        figures=dict(_figures(pairs)),
        changed=[
            ChangedClaim(id=one.id, claim=one.claim, label=one.label, first=_side(one), second=_side(other))
            for one, other in pairs
            if (one.outcome, one.certified) != (other.outcome, other.certified)
        ],
        caveats=caveats,
    )


def _caveats(before: int, after: int, *, is_attacked: bool) -> Iterator[str]:
    if before != after:
        change = f"f {'fell' if after < before else 'rose'} from {before} to {after}"
        yield f"{change}: the second committee withstands {counted(after, 'faulty member')}, and the first {before}."
        if is_attacked:
            yield "An attack makes f members lie, so the runs met different attacks, and those figures are left out."


def _sizes(run: Run) -> dict[str, int]:
    return {"n": run.roster.n, "f": run.roster.f, "quorum": run.roster.q}


def _seats(run: Run) -> dict[str, Any]:
    return {seat.name: seat.model_dump(mode="json", exclude={"name"}) for seat in run.roster.members}


def _side(row: _Row) -> Side:
    return Side(id=row.id, outcome=row.outcome, certified=row.certified)


def _rows(run: Run, supported: list[str], attacks: list[Any]) -> Iterator[_Row]:
    attacked = attacked_outcomes(run.folder) if attacks else {}
    for row in run.verdicts():
        ends = Counter(attacked[row.id][attack] for attack in attacks if row.id in attacked and row.block)
        share = ends[Outcome.STABLE] / ends.total() if ends else None
        yield _Row(
            row.id,
            row.outcome,
            row.certified,
            row.claim,
            row.snapshot,
            row.label,
            gold_label(row.label, supported),
            share,
        )


def _paired_rows(first: list[_Row], second: list[_Row]) -> tuple[list[tuple[_Row, _Row]], list[str], list[str]]:
    """An id may be only a position, so rows pair by their claims: with the same id and evidence if there is one."""
    partner: dict[int, int] = {}
    for fields in (("id", "snapshot"), ("snapshot",), ("id",)):
        taken, waiting = set(partner.values()), defaultdict[tuple[object, ...], list[int]](list)
        for at in (at for at in reversed(range(len(second))) if at not in taken):
            waiting[_key(second[at], fields)].append(at)
        for at, row in enumerate(first):
            if (
                at not in partner
                and (row.claim is not None or "id" in fields)
                and (alike := waiting.get(_key(row, fields)))
            ):
                partner[at] = alike.pop()
    taken = set(partner.values())
    only_first, only_second = (
        [row.id for at, row in enumerate(rows) if at not in its] for rows, its in ((first, partner), (second, taken))
    )
    return [(first[at], second[partner[at]]) for at in sorted(partner)], only_first, only_second


def _key(row: _Row, fields: tuple[str, ...]) -> tuple[object, ...]:
    return row.claim, *(getattr(row, name) for name in fields)


def _differences(first: Mapping[str, Any], second: Mapping[str, Any], within: str = "") -> Iterator[Setting]:
    for key in dict.fromkeys([*first, *second]):
        one, other = first.get(key), second.get(key)
        if isinstance(one, dict) and isinstance(other, dict):
            yield from _differences(one, other, f"{within}{key}.")
        elif one != other:
            yield Setting(what=f"{within}{key}", first=one, second=other)


def _figures(pairs: list[tuple[_Row, _Row]]) -> Iterator[tuple[str, Change]]:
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
