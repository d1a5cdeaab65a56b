"""The rows of a source that can be scored or fitted on: those that are usable and have a label."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from farm.errors import InputError
from farm.inputs.labels import is_label, label_key, meaning_of
from farm.inputs.reading import Claims, sample
from farm.inputs.rows import Row, case_of
from farm.progress import Reporter

_NAMED_ROWS = 10


@dataclass(frozen=True)
class LabelledClaims:
    claims: Claims
    """The rows that go into a run: the sample, or without one, every row of the file."""
    meanings: Mapping[str, bool]
    """Whether each label of the file means supported."""
    usable: int
    """How many rows the sample was drawn from."""
    unusable: tuple[Row, ...]

    def __iter__(self) -> Iterator[tuple[Row, bool]]:
        """The usable rows, each with whether it is supported."""
        return ((row, self.meanings[row.content.label or ""]) for row in self.claims.rows if row.content)

    def describe(self, name: str, reporter: Reporter) -> None:
        """Say how the labels were read, and name what is left out."""
        labels, unusable = Counter(row.content.label or "" for row, _ in self if row.content), len(self.unusable)
        supported = sum(count for label, count in labels.items() if self.meanings[label])
        reporter.note(f"{name}: {labels.total():,} claims, {supported:,} supported, {unusable} unusable.")
        if against := Counter({label: count for label, count in labels.items() if not self.meanings[label]}):
            reporter.note(f"Unsupported: {_listed(against)}")
        for row in self.unusable[:_NAMED_ROWS]:
            reporter.note(f"Unusable: {row.where}: {row.problem}")
        if unusable > _NAMED_ROWS:
            reporter.note(f"{unusable - _NAMED_ROWS:,} more rows are unusable; a score's report.json names them all.")


def take_labelled(
    sources: Sequence[Claims], policy_hash: bytes, limit: int | None, seed: int, supported: Collection[str] = ()
) -> list[LabelledClaims]:
    """`supported` is what the user gave with --supported."""
    taken = [_take(claims, policy_hash, limit, seed, supported) for claims in sources]
    require_present(supported, dict.fromkeys(label for each in taken for label in each.meanings))
    return taken


def require_present(supported: Collection[str], found: Collection[str]) -> None:
    """With a misspelt label, every row would count as unsupported."""
    if absent := [label for label in supported if label_key(label) not in map(label_key, found)]:
        labels = ", ".join(list(found)[:_NAMED_ROWS])
        raise InputError(f"--supported names {absent[0]}, which no row has. The labels are: {labels or 'none'}")


def known_meanings(name: str, labels: Counter[str], supported: Collection[str]) -> dict[str, bool]:
    meanings = {label: meaning_of(label, supported) for label in labels}
    if unknown := Counter({label: count for label, count in labels.items() if meanings[label] is None}):
        example = shlex.quote(next((label for label in labels if meanings[label]), next(iter(unknown))))
        raise InputError(
            f"{name} has labels whose meaning is not known: {_listed(unknown)}. Name each label that means "
            f"supported, as in --supported {example}. All others then count as unsupported."
        )
    return {label: bool(meaning) for label, meaning in meanings.items()}


def _take(
    claims: Claims, policy_hash: bytes, limit: int | None, seed: int, supported: Collection[str]
) -> LabelledClaims:
    checked = tuple(_checked(row, policy_hash) for row in claims.rows)
    usable = replace(claims, rows=tuple(row for row in checked if row.problem is None))
    if not usable.rows:
        raise InputError(f"{claims.name} has no claim to score; {checked[0].where}: {checked[0].problem}")
    labels = Counter(row.content.label or "" for row in usable.rows if row.content)
    return LabelledClaims(
        replace(claims, rows=checked) if limit is None else sample(usable, limit, seed),
        known_meanings(claims.name, labels, supported),
        len(usable.rows),
        tuple(row for row in checked if row.problem is not None),
    )


def _listed(labels: Counter[str]) -> str:
    return ", ".join(f"{label} ({count:,})" for label, count in labels.most_common(_NAMED_ROWS))


def _checked(row: Row, policy_hash: bytes) -> Row:
    """A row that cannot be scored is not put to the committee either."""
    if (case := case_of(row, policy_hash)) is None or row.content is None:
        return row
    problem = case.defect(policy_hash) or (None if is_label(row.content.label) else "it has no label")
    return row if problem is None else replace(row, content=None, problem=problem)
