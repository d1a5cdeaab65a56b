"""What happened in a run, as a newcomer would ask it: the counts, how many were right, and the best member alone."""

from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farm.config.calibration import claim_mark
from farm.inputs.labels import gold_label
from farm.report.intervals import Difference, clopper_pearson, paired
from farm.runs.decision import Decision
from farm.runs.folder import Manifest, Run
from farm.runs.plain import TITLES, counted
from farm.runs.verdicts import VerdictRow


class Judge(NamedTuple):
    """The committee, or with a seat, one member alone."""

    name: str
    seat: int | None
    true_accepted: int
    false_accepted: int
    accuracy: float
    """Supported and unsupported claims weigh the same in it."""


class Figure(NamedTuple):
    """A share of the labelled claims. The page lists its hits by the filters of `query`."""

    title: str
    hits: int
    trials: int
    share: str
    likely: str
    query: str


class Headline:
    """It is given a run's rows one at a time, and keeps a few bytes for each labelled one."""

    def __init__(self, run: Run, supported_labels: Collection[str] = ()) -> None:
        self.names, self._manifest = [member.name for member in run.roster.members], run.manifest
        self._gold = cache(partial(gold_label, supported=tuple(supported_labels)))
        self.counts = Counter[tuple[Decision, bool | None]]()
        """By decision and gold label."""
        self._accepts, self._supported, self._marks = array("B"), array("B"), array("L")
        self._decisions: list[Decision] = []

    def add(self, row: VerdictRow, passes: Sequence[bool]) -> bool | None:
        """`passes` says of each member whether it would accept the row alone. Returns the label that counted."""
        decision = Decision(row.decision)
        gold = None if decision in (Decision.INVALID, Decision.UNCHECKED) else self._gold(row.label)
        self.counts[decision, gold] += 1
        if gold is not None:
            self._accepts.extend([decision is Decision.ACCEPTED, *passes])
            self._decisions.append(decision)
            self._supported.append(gold)
            self._marks.append(int(claim_mark(row.claim or ""), 16))
        return gold

    def count(self, decision: Decision | None = None, gold: bool | None = None) -> int:
        return sum(n for (its, label), n in self.counts.items() if decision in (None, its) and gold in (None, label))

    @property
    def has_labels(self) -> bool:
        return bool(self._supported)

    @cached_property
    def figures(self) -> list[Figure]:
        decisions, supported = np.array(self._decisions), np.array(self._supported, dtype=bool)
        accepted, rejected = decisions == Decision.ACCEPTED, decisions == Decision.REJECTED
        decided, everyone = accepted | rejected, supported | True
        kinds = (
            ("Claims that it decided by itself", decided, everyone, "label=either&decision=decided"),
            ("Of those, decided rightly", accepted == supported, decided, "right=right"),
            ("Supported claims that it accepted", accepted, supported, "label=supported&decision=accepted"),
            ("Supported claims that it rejected", rejected, supported, "label=supported&decision=rejected"),
            ("Unsupported claims that it accepted", accepted, ~supported, "label=unsupported&decision=accepted"),
        )
        return [self._figure(title, hit[among], among, query) for title, hit, among, query in kinds if among.any()]

    def _figure(self, title: str, hits: NDArray[np.bool_], among: NDArray[np.bool_], query: str) -> Figure:
        # Rows that repeat a claim stand and fall together, so the interval counts them once.
        claims, share = len(np.unique(np.array(self._marks)[among])), hits.mean()
        low, high = clopper_pearson(share * claims, claims)
        return Figure(title, int(hits.sum()), len(hits), f"{share:.1%}", f"{low:.1%} to {high:.1%}", query)

    @cached_property
    def judges(self) -> list[Judge]:
        """The committee first."""
        accepts, supported = self._matrix, np.array(self._supported, dtype=bool)
        sides = [(accepts == supported)[:, side].mean(axis=1) for side in (supported, ~supported) if side.any()]
        figures = zip(
            accepts[:, supported].sum(1).tolist(),
            accepts[:, ~supported].sum(1).tolist(),
            np.mean(sides, 0).tolist(),
            strict=True,
        )
        who = zip(["the committee", *self.names], [None, *range(len(self.names))], strict=True)
        return [Judge(*each, *its) for each, its in zip(who, figures, strict=True)]

    @cached_property
    def best(self) -> Judge:
        return max(self.judges[1:], key=lambda each: each.accuracy)

    @cached_property
    def lead(self) -> Difference:
        """Of the committee's accuracy over its best member's."""
        supported = np.array(self._supported, dtype=bool)
        right = (self._matrix == supported).astype(int)
        sides = [side for side in (supported, ~supported) if side.any()]
        changes = right[0] - right[1 + (self.best.seat or 0)]
        return paired(changes, np.array(self._marks, dtype=np.int64), [(side, 1 / len(sides)) for side in sides])

    @cached_property
    def _matrix(self) -> NDArray[np.bool_]:
        return np.array(self._accepts, dtype=bool).reshape(-1, len(self.names) + 1).T

    @property
    def counts_in_words(self) -> str:
        usual = (Decision.ACCEPTED, Decision.REJECTED, Decision.REVIEW)
        *first, last = (f"{self.count(its):,} {TITLES[its]}" for its in Decision if its in usual or self.count(its))
        return f"{counted(self.count(), 'claim')}: {', '.join(first)} and {last}."

    @property
    def comparison_in_words(self) -> str:
        (own, *_), best, lead = self.judges, self.best, self.lead
        if lead.is_clear:
            verdict = "beat" if lead.value > 0 else "did worse than"
        else:
            verdict = "was level with" if not lead.value else "was ahead of" if lead.value > 0 else "was behind"
        doubt = "" if lead.is_clear else " These claims are too few to tell the two apart."
        return (
            f"The committee {verdict} its best member, {best.name}: "
            f"{own.accuracy:.1%} right against {best.accuracy:.1%}. "
            f"The difference is likely between {100 * lead.low:+.1f} and {100 * lead.high:+.1f} points.{doubt}"
        )

    def caveats(self) -> Iterator[str]:
        return run_caveats(self._manifest, self.count(), (f"{mark:08x}" for mark in self._marks))


def run_caveats(manifest: Manifest, rows: int, marks: Iterable[str]) -> Iterator[str]:
    """`marks` are those of the labelled claims."""
    if manifest.sampled_from is not None:
        yield f"--limit took a random sample: {rows:,} of {manifest.sampled_from:,} claims."
    fitted = {mark for each in manifest.calibrations.values() for mark in str(each.get("fitted_claims", "")).split()}
    if fitted and not fitted.isdisjoint(marks):
        yield "Some or all of these claims are those that the calibration was fitted on, so the figures flatter it."
