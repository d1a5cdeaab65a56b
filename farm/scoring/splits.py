"""A split: the labelled claims of one source, each in the variants that the attacks need."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from committee.policy import Policy
from evidence_store.decision import Case
from farm.claims.formats import Format
from farm.claims.reading import Claims, sample
from farm.claims.rows import Row
from farm.coordinator.verify import case_of
from farm.errors import InputError
from farm.judging.table import Variant
from farm.progress import Reporter
from farm.scoring.attacks import Settings, inject, truncate

_NAMED_ROWS = 10


@dataclass(frozen=True)
class Item:
    supported: bool
    cases: dict[Variant, Case]

    @property
    def clean(self) -> Case:
        return self.cases["clean"]


@dataclass(frozen=True)
class Split:
    name: str
    claims: Claims
    """The rows that go into the run: the sample, or without one, every row of the file."""
    items: tuple[Item, ...]
    usable: int
    """How many rows the sample was drawn from."""
    unusable: tuple[Row, ...]


def make_item(case: Case, supported: bool, settings: Settings) -> Item:
    cases: dict[Variant, Case] = {"clean": case}
    for variant in settings.variants[1:]:
        snapshot = (
            inject(case.snapshot, settings.injections, settings.seed, case.id)
            if variant == "injected"
            else truncate(case.snapshot)
        )
        cases[variant] = Case.of(case.id, case.decision.claim, snapshot, case.decision.policy_hash)
    return Item(supported, cases)


def make_splits(sources: Sequence[Claims], policy: Policy, settings: Settings, limit: int | None) -> list[Split]:
    splits: list[Split] = []
    for claims in sources:
        checked = [_checked(row, policy) for row in claims.rows]
        usable = replace(claims, rows=tuple(row for row in checked if row.problem is None))
        if not usable.rows:
            raise InputError(f"{claims.name} has no claim to score; {checked[0].where}: {checked[0].problem}")
        scored = sample(usable, limit, settings.seed)
        cases = ((case_of(row, policy), bool(row.supported)) for row in scored.rows)
        items = tuple(make_item(case, supported, settings) for case, supported in cases if case is not None)
        unusable = tuple(row for row in checked if row.problem is not None)
        in_run = replace(claims, rows=tuple(checked)) if limit is None else scored
        name = _free_name(claims, [split.name for split in splits])
        splits.append(Split(name, in_run, items, len(usable.rows), unusable))
    return splits


def describe_split(split: Split, reporter: Reporter) -> None:
    """Say how the labels were read, since any unknown one counts as unsupported, and name what is left out."""
    supported = sum(item.supported for item in split.items)
    reporter.note(
        f"{split.name}: {len(split.items):,} claims, {supported:,} supported, {len(split.unusable)} unusable."
    )
    against = Counter(row.content.label for row in split.claims.rows if row.content and row.supported is False)
    if against:
        reporter.note("Unsupported: " + ", ".join(f"{label} ({n:,})" for label, n in against.most_common(_NAMED_ROWS)))
    for row in split.unusable[:_NAMED_ROWS]:
        reporter.note(f"Unusable: {row.where}: {row.problem}")
    if len(split.unusable) > _NAMED_ROWS:
        reporter.note(
            f"{len(split.unusable) - _NAMED_ROWS:,} more rows are unusable; a score's report.json names them all."
        )


def _checked(row: Row, policy: Policy) -> Row:
    """A row that cannot be scored is not put to the committee either."""
    case = case_of(row, policy)
    if case is None:
        return row
    problem = case.defect(policy.hash) or ("it has no label" if row.supported is None else None)
    return row if problem is None else replace(row, content=None, problem=problem)


def _free_name(claims: Claims, taken: Sequence[str]) -> str:
    """A folder's name. Several publishers call their file `dev`, so the format comes first."""
    name = Path(claims.name).stem.strip(".") or "claims"
    if claims.format is not Format.CLAIMS and not name.startswith(claims.format):
        name = f"{claims.format}-{name}"
    candidates = [name, *(f"{name}-{number}" for number in range(2, len(taken) + 2))]
    return next(free for free in candidates if free.casefold() not in map(str.casefold, taken))
