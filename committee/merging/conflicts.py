"""Where branches differ, down to the innermost value, and the rule under which they would not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from committee.merging.meaning import Comparison, Path, Rule, canonical
from committee.merging.partials import Task

ABSENT: Any = object()
"""In place of a value that a branch does not have."""
_SUGGESTED = (Rule.SPACING, Rule.CASE, Rule.DECIMAL, Rule.DATE, Rule.DAY_FIRST, Rule.MONTH_FIRST, Rule.UNORDERED)
_LONGEST_SHOWN = 300

Stated = Sequence[tuple[str, Any]]
"""Branches, each with its value."""


@dataclass(frozen=True)
class Version:
    value: str | None
    """As JSON, cut short if it is long. None where these branches have no such key, or no further step."""
    branches: tuple[str, ...]


@dataclass(frozen=True)
class Conflict:
    place: str
    versions: tuple[Version, ...]
    """The commonest first. There is only one if too few branches state it."""
    rules: tuple[str, ...] = ()
    path: str | None = None
    """With these rules at this path in the task's `compare`, the values would be the same."""


def versions_of(stated: Stated, comparison: Comparison, path: Path) -> tuple[Version, ...]:
    alike: defaultdict[str | None, list[tuple[str, Any]]] = defaultdict(list)
    for branch, value in stated:
        alike[None if value is ABSENT else comparison.meaning(value, path)].append((branch, value))
    found = (
        Version(meaning and min(canonical(it) for _, it in its)[:_LONGEST_SHOWN], tuple(sorted({b for b, _ in its})))
        for meaning, its in alike.items()
    )
    return tuple(sorted(found, key=lambda each: (-len(each.branches), each.value or "", each.branches)))


def differences(task: Task, stated: Stated, place: str, path: Path, pattern: Path) -> Iterator[Conflict]:
    """`pattern` is the path with `*` for each position in a list."""
    comparison = Comparison(task.compare)
    if len(versions := versions_of(stated, comparison, path)) < 2:
        return
    values = [value for _, value in stated]
    parts = [comparison.parts(value, path) for value in values]
    kinds = {(type(value), isinstance(value, list) and len(value)) for value in values}
    are_alike = len(kinds) == 1 and parts[0] is not None
    rules = _settling(task, stated, path, [Rule.UNORDERED] if are_alike else _SUGGESTED)
    if rules or not are_alike:
        yield Conflict(place, versions, rules, "/".join(pattern) if rules else None)
        return
    is_list = isinstance(values[0], list)
    for key in sorted({key for its in parts for key in its or ()}, key=lambda key: (is_list and len(key), key)):
        inner = [(branch, (its or {}).get(key, ABSENT)) for (branch, _), its in zip(stated, parts, strict=True)]
        yield from differences(task, inner, f"{place}/{key}", (*path, key), (*pattern, "*" if is_list else key))


def _settling(task: Task, stated: Stated, path: Path, candidates: Sequence[Rule]) -> tuple[str, ...]:
    values, written = [value for _, value in stated], "/".join(path)
    if any(value is ABSENT for value in values):
        return (Rule.NULL_IS_ABSENT.value,) if all(value is ABSENT or value is None for value in values) else ()
    for rules in (each for size in (1, 2) for each in combinations(candidates, size)):
        if "" not in path and not {Rule.DAY_FIRST, Rule.MONTH_FIRST}.issubset(rules):
            tried = Comparison({**task.compare, written: [*task.compare.get(written, ()), *rules]})
            if len({tried.meaning(value, path) for value in values}) == 1:
                return tuple(rule.value for rule in rules)
    return ()
