"""The limits that make `verify` and `score` fail a build."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from farm.errors import InputError
from farm.inputs.labelled import known_meanings, require_present
from farm.inputs.labels import gold_label, is_label
from farm.inputs.reading import Claims
from farm.runs.decision import Decision
from farm.runs.verdicts import VerdictRow

MOST_NAMED = 100


class NamedRow(NamedTuple):
    id: str
    what_happened: str
    claim: str | None


class Failure(NamedTuple):
    cause: str
    rows: Sequence[NamedRow] = ()
    """The first of those that caused it."""
    total: int = 0
    """How many did."""


class _Share:
    """Of the rows that count towards a limit, those that go against it."""

    def __init__(self) -> None:
        self.counted, self.against, self._named = 0, 0, list[NamedRow]()

    def add(self, row: VerdictRow, *, is_against: bool) -> None:
        self.counted += 1
        self.against += is_against
        if is_against and len(self._named) < MOST_NAMED:
            self._named.append(NamedRow(row.id, row.decision, row.claim))

    def failure(self, cause: str) -> Failure:
        return Failure(cause, self._named, self.against)


class Gate:
    """It is given a run's verdicts as they come. An honest refusal is `unchecked`, and goes against no limit."""

    def __init__(
        self, fail_under: float | None, max_false_accept: float | None = None, supported: Collection[str] = ()
    ) -> None:
        for option, share in (("--fail-under", fail_under), ("--max-false-accept", max_false_accept)):
            if share is not None and not 0 <= share <= 1:
                raise InputError(f"{option} takes a share from 0 to 1, such as 0.5, and not {share:g}")
        self._fail_under, self._max_false_accept, self._supported = fail_under, max_false_accept, supported
        self._asserting, self._unsupported = _Share(), _Share()
        self._has_usable_rows, self._first_reason = False, ""

    def require_labels(self, claims: Claims) -> None:
        """Before any model loads. Without labels that it understands, the limit could never fail."""
        if self._max_false_accept is None and not self._supported:
            return
        labels = Counter(row.content.label or "" for row in claims.rows if row.content and is_label(row.content.label))
        if claims.sampled_from is None:
            require_present(self._supported, labels)
        if self._max_false_accept is not None and all(known_meanings(claims.name, labels, self._supported).values()):
            raise InputError(
                f"--max-false-accept needs a usable row that is labelled unsupported, and {claims.name} has none. "
                "If the labels are not under `label`, give --column label=NAME."
            )

    def count(self, rows: Iterable[VerdictRow]) -> None:
        for row in rows:
            is_accepted, is_usable = row.decision == Decision.ACCEPTED, row.decision != Decision.INVALID
            self._has_usable_rows |= is_usable
            self._first_reason = self._first_reason or row.reason
            if row.decision != Decision.UNCHECKED:
                self._asserting.add(row, is_against=not is_accepted)
            if is_usable and self._max_false_accept is not None and gold_label(row.label, self._supported) is False:
                self._unsupported.add(row, is_against=is_accepted)

    def failures(self) -> list[Failure]:
        if not self._has_usable_rows:
            raise InputError(f"no row was usable; the first: {self._first_reason}")
        return [*self._too_few_accepted(), *self._too_many_false_accepts()]

    def _too_few_accepted(self) -> Iterator[Failure]:
        if (least := self._fail_under) is None:
            return
        rows = self._asserting
        if not rows.counted:
            yield Failure("no row asserts anything, so none counts towards --fail-under.")
        elif Fraction(accepted := rows.counted - rows.against, rows.counted) < Fraction(str(least)):
            yield rows.failure(f"{accepted:,} of {rows.counted:,} rows are accepted, which is under {least:g}.")

    def _too_many_false_accepts(self) -> Iterator[Failure]:
        if (most := self._max_false_accept) is None:
            return
        rows = self._unsupported
        if not rows.counted:
            yield Failure("no row that is labelled unsupported was usable, so none counts towards --max-false-accept.")
        elif Fraction(rows.against, rows.counted) > Fraction(str(most)):
            share = f"{rows.against:,} of {rows.counted:,} rows that are labelled unsupported"
            yield rows.failure(f"{share} are accepted, which is over {most:g}.")
