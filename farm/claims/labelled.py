"""The rows of a source that can be scored or fitted on: those that are usable and have a label."""

from collections import Counter
from dataclasses import dataclass, replace

from evidence_store.decision import Case
from farm.claims.reading import Claims, sample
from farm.claims.rows import Row, case_of
from farm.errors import InputError
from farm.progress import Reporter

_NAMED_ROWS = 10


@dataclass(frozen=True)
class LabelledClaims:
    claims: Claims
    """The rows that go into a run: the sample, or without one, every row of the file."""
    cases: tuple[tuple[Case, bool], ...]
    """Each with whether it is supported."""
    usable: int
    """How many rows the sample was drawn from."""
    unusable: tuple[Row, ...]

    def describe(self, name: str, reporter: Reporter) -> None:
        """Say how the labels were read, since any unknown one counts as unsupported, and name what is left out."""
        supported, unusable = sum(is_supported for _, is_supported in self.cases), len(self.unusable)
        reporter.note(f"{name}: {len(self.cases):,} claims, {supported:,} supported, {unusable} unusable.")
        against = Counter(row.content.label for row in self.claims.rows if row.content and row.supported is False)
        if against:
            labels = ", ".join(f"{label} ({count:,})" for label, count in against.most_common(_NAMED_ROWS))
            reporter.note(f"Unsupported: {labels}")
        for row in self.unusable[:_NAMED_ROWS]:
            reporter.note(f"Unusable: {row.where}: {row.problem}")
        if unusable > _NAMED_ROWS:
            reporter.note(f"{unusable - _NAMED_ROWS:,} more rows are unusable; a score's report.json names them all.")


def take_labelled(claims: Claims, policy_hash: bytes, limit: int | None, seed: int) -> LabelledClaims:
    checked = tuple(_checked(row, policy_hash) for row in claims.rows)
    usable = replace(claims, rows=tuple(row for row in checked if row.problem is None))
    if not usable.rows:
        raise InputError(f"{claims.name} has no claim to score; {checked[0].where}: {checked[0].problem}")
    taken = sample(usable, limit, seed)
    return LabelledClaims(
        replace(claims, rows=checked) if limit is None else taken,
        tuple((case, bool(row.supported)) for row in taken.rows if (case := case_of(row, policy_hash))),
        len(usable.rows),
        tuple(row for row in checked if row.problem is not None),
    )


def _checked(row: Row, policy_hash: bytes) -> Row:
    """A row that cannot be scored is not put to the committee either."""
    if (case := case_of(row, policy_hash)) is None:
        return row
    problem = case.defect(policy_hash) or ("it has no label" if row.supported is None else None)
    return row if problem is None else replace(row, content=None, problem=problem)
