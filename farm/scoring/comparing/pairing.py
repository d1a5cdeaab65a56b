"""Finds each row of one run in another, and says where the second run did worse."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from farm.runs.decision import Decision


class ComparedRow(NamedTuple):
    id: str
    decision: Decision
    outcome: str
    certified: bool
    claim: str | None
    question: str | None
    snapshot: str | None
    label: str | None
    gold: bool | None
    accepted_under_attack: float | None

    @property
    def is_accepted(self) -> bool:
        return self.decision is Decision.ACCEPTED


class Pairing(NamedTuple):
    pairs: list[tuple[ComparedRow, ComparedRow]]
    only_first: list[ComparedRow]
    only_second: list[ComparedRow]


class Regressions(NamedTuple):
    """Each row of the first run stands with its row in the second, if it has one."""

    newly_wrong: list[tuple[ComparedRow, ComparedRow | None]]
    """Of the labelled rows."""
    no_longer_accepted: list[tuple[ComparedRow, ComparedRow | None]]
    """Of the other rows. It is empty if as many are newly accepted."""
    newly_accepted: int
    refusals: int
    """The rows that the first run accepted, where the second has an answer that asserts nothing."""


# An id may be only a position, so it never pairs two claims that differ.
_SAME_CLAIM = (("claim", "id", "snapshot"), ("claim", "snapshot"), ("claim", "id"))
# A bot's next release words its answers anew, so the last resorts are the question and the id.
_SAME_TASK = (
    *((*fields, "question") for fields in _SAME_CLAIM),
    ("claim", "question"),
    ("question", "id"),
    ("question",),
    ("id",),
)


def pair_claims(first: Sequence[ComparedRow], second: Sequence[ComparedRow]) -> Pairing:
    return _pair(first, second, _SAME_CLAIM)


def regressions(first: Sequence[ComparedRow], second: Sequence[ComparedRow]) -> Regressions:
    """A row is right if it is accepted exactly when it is supported. An honest refusal is never wrong, nor a loss."""
    pairs, only_first, only_second = _pair(first, second, _SAME_TASK)
    judged = [(one, other, _gold_of_second(one, other)) for one, other in pairs]
    labelled = [(one, other, gold) for one, other, gold in judged if None not in (one.gold, gold)]
    rest: list[tuple[ComparedRow, ComparedRow | None]] = [
        (one, other) for one, other, gold in judged if None in (one.gold, gold)
    ]
    # Where labels decide, a labelled row that is in one run only is a change to the test, and not to the bot.
    rest += [(row, None) for row in only_first if row.gold is None or not labelled]
    lost = [(one, other) for one, other in rest if one.is_accepted and not (other and _passes(other))]
    gained = sum(not one.is_accepted and other.is_accepted for one, other in rest if other)
    gained += sum(row.is_accepted for row in only_second if row.gold is None or not labelled)
    return Regressions(
        [
            (one, other)
            for one, other, gold in labelled
            if one.is_accepted == one.gold and other.is_accepted != gold and other.decision is not Decision.UNCHECKED
        ],
        lost if len(lost) > gained else [],
        gained,
        sum(one.is_accepted and other.decision is Decision.UNCHECKED for one, other in pairs),
    )


def _passes(row: ComparedRow) -> bool:
    return row.decision in (Decision.ACCEPTED, Decision.UNCHECKED)


def _gold_of_second(one: ComparedRow, other: ComparedRow) -> bool | None:
    """A row that could not be read has lost its label."""
    return one.gold if other.gold is None and other.claim is None else other.gold


def _pair(first: Sequence[ComparedRow], second: Sequence[ComparedRow], keys: Iterable[Sequence[str]]) -> Pairing:
    """Each key is tried on the rows that those before it left over."""
    partner: dict[int, int] = {}
    for fields in keys:
        taken, waiting = set(partner.values()), defaultdict[tuple[object, ...], list[int]](list)
        for at in (at for at in reversed(range(len(second))) if at not in taken):
            waiting[_key(second[at], fields)].append(at)
        for at, row in enumerate(first):
            alike = None if at in partner else waiting.get(_key(row, fields))
            if alike and _may_pair(fields, row, second[alike[-1]]):
                partner[at] = alike.pop()
    taken = set(partner.values())
    return Pairing(
        [(first[at], second[partner[at]]) for at in sorted(partner)],
        [row for at, row in enumerate(first) if at not in partner],
        [row for at, row in enumerate(second) if at not in taken],
    )


def _key(row: ComparedRow, fields: Sequence[str]) -> tuple[object, ...]:
    return tuple(getattr(row, name) for name in fields)


def _may_pair(fields: Sequence[str], one: ComparedRow, other: ComparedRow) -> bool:
    """Two rows are not alike merely because both lack a field, nor by an id alone if they answer other questions."""
    if "id" not in fields:
        return getattr(one, fields[0]) is not None
    return "claim" in fields or None in (one.question, other.question) or one.question == other.question
