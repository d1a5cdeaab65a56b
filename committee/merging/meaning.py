"""The rules by which a task compares values. Two values with the same meaning do not conflict."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from enum import StrEnum
from typing import Any

from pydantic import JsonValue

MAX_DEPTH = 64
Path = tuple[str, ...]
"""`fields` and a field's name, or `tools` and a tool's; then the keys and positions that lead to a value."""


class Rule(StrEnum):
    SPACING = "spacing"
    CASE = "case"
    DECIMAL = "decimal"
    DECIMAL_COMMA = "decimal-comma"
    DATE = "date"
    DAY_FIRST = "date-day-first"
    MONTH_FIRST = "date-month-first"
    NULL_IS_ABSENT = "null-is-absent"
    UNORDERED = "unordered"
    UNITE = "unite"


_FOR_ONE_LIST = {Rule.UNORDERED, Rule.UNITE}
_DATES = {Rule.DATE, Rule.DAY_FIRST, Rule.MONTH_FIRST}
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_OF = {spelt: at for at, name in enumerate(_MONTHS, 1) for spelt in (name, name[:3])} | {"sept": 9}
_DAYS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_NUMBER = re.compile(r"[-+]?(?:(?:\d{1,40}|[1-9]\d{0,2}(?:,\d{3}){1,12})(?:\.\d{1,40})?|\.\d{1,40})", re.ASCII)
_DATE = re.compile(
    r"([a-z]{3,9}|\d{1,4})(?:st|nd|rd|th)?[-/., ]+([a-z]{3,9}|\d{1,2})(?:st|nd|rd|th)?[-/., ]+(\d{1,4})", re.ASCII
)


def canonical(value: JsonValue) -> str:
    """One spelling for each JSON value: 1.0 is 1, and neither is true. NaN raises `ValueError`."""
    return json.dumps(whole_numbers(value), sort_keys=True, separators=(",", ":"), allow_nan=False)


def whole_numbers(value: JsonValue, depth: int = 0) -> JsonValue:
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {key: whole_numbers(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [whole_numbers(item, depth + 1) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def check_rules(by_path: Mapping[str, Sequence[str]]) -> None:
    for written, rules in by_path.items():
        if (path := written.split("/"))[0] not in ("fields", "tools") or "" in path:
            raise ValueError(f"the path {written} must start with `fields` or `tools`, as `fields/{path[-1]}` does")
        if unknown := set(rules) - set(Rule):
            raise ValueError(f"{min(unknown)} is no rule; they are {', '.join(Rule)}")
        if Rule.UNITE in rules and (path[0], len(path)) != ("fields", 2):
            raise ValueError(f"only a whole field can be united, and {written} is none")


class Comparison:
    """A rule holds at its path and below it, but one for a list holds for that list alone. `*` is any one key."""

    def __init__(self, by_path: Mapping[str, Sequence[str]]) -> None:
        self._rules = [(tuple(path.split("/")), set(map(Rule, rules))) for path, rules in by_path.items()]

    def rules_at(self, path: Path) -> set[Rule]:
        found: set[Rule] = set()
        for pattern, rules in self._rules:
            if len(pattern) <= len(path) and all(want in ("*", key) for want, key in zip(pattern, path, strict=False)):
                found |= rules if len(pattern) == len(path) else rules - _FOR_ONE_LIST
        return found

    def is_absent(self, value: JsonValue, path: Path) -> bool:
        return value is None and Rule.NULL_IS_ABSENT in self.rules_at(path)

    def meaning(self, value: JsonValue, path: Path) -> str:
        return canonical(self._meant(value, path) if self._rules else value)

    def parts(self, value: JsonValue, path: Path) -> dict[str, JsonValue] | None:
        """What an object or a list holds, by the key or position at which it is compared."""
        if isinstance(value, dict):
            return {key: item for key, item in value.items() if not self.is_absent(item, (*path, key))}
        if not isinstance(value, list):
            return None
        if Rule.UNORDERED in self.rules_at(path):
            value = sorted(value, key=lambda item: self.meaning(item, (*path, "*")))
        return {str(at): item for at, item in enumerate(value)}

    def with_numbers(self, value: JsonValue, path: Path) -> Any:
        """The same, with each text that a rule reads as a number turned into one."""
        if isinstance(value, dict):
            return {key: self.with_numbers(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.with_numbers(item, (*path, str(at))) for at, item in enumerate(value)]
        return value if (number := _number(value, self.rules_at(path))) is None else float(number)

    def preference(self, value: JsonValue, path: Path, evidence: str) -> tuple[int, int, int, str]:
        """Among spellings of one meaning, the least is the tidiest, and then the nearest to the evidence's own."""
        leaves, text = list(_leaves(value, path)), canonical(value)
        texts = {leaf for leaf, _ in leaves if isinstance(leaf, str)}
        untidy = sum(_is_untidy(leaf, self.rules_at(at)) for leaf, at in leaves)
        return untidy, sum(each not in evidence for each in texts), len(text), text

    def _meant(self, value: JsonValue, path: Path) -> JsonValue:
        rules = self.rules_at(path)
        if isinstance(value, list):
            is_unordered = Rule.UNORDERED in rules
            items = [self._meant(item, (*path, "*" if is_unordered else str(at))) for at, item in enumerate(value)]
            return sorted(items, key=canonical) if is_unordered else items
        if (parts := self.parts(value, path)) is not None:
            return {key: self._meant(item, (*path, key)) for key, item in parts.items()}
        # Each kind of text has a mark of its own, so that none can pass for another.
        if (number := _number(value, rules)) is not None:
            digits = f"{number:f}"
            return f"#{digits.rstrip('0').rstrip('.') if '.' in digits else digits}" if number else "#0"
        if not isinstance(value, str):
            return value
        if (date := _date(value, rules)) is not None:
            return f"@{date}"
        text = " ".join(value.split()) if Rule.SPACING in rules else value
        return f"'{unicodedata.normalize('NFC', text.casefold()) if Rule.CASE in rules else text}"


def _leaves(value: JsonValue, path: Path) -> Iterator[tuple[JsonValue, Path]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, str(key)))
    else:
        yield value, path


def _is_untidy(leaf: JsonValue, rules: set[Rule]) -> bool:
    if not isinstance(leaf, str):
        return leaf is None
    return leaf != " ".join(leaf.split()) or _number(leaf, rules) is not None or _date(leaf, rules) not in (None, leaf)


def _number(value: JsonValue, rules: set[Rule]) -> Decimal | None:
    if isinstance(value, bool) or rules.isdisjoint((Rule.DECIMAL, Rule.DECIMAL_COMMA)):
        return None
    if not isinstance(value, str):
        return Decimal(repr(value)) if isinstance(value, int | float) else None
    text = value.strip().translate(str.maketrans(".,", ",.") if Rule.DECIMAL_COMMA in rules else {})
    return Decimal(text.replace(",", "")) if _NUMBER.fullmatch(text) else None


def _date(text: str, rules: set[Rule]) -> str | None:
    """As YYYY-MM-DD. A text that could be two dates is none, unless a rule says whether the day comes first."""
    if rules.isdisjoint(_DATES) or not (found := _DATE.fullmatch(text.strip().lower())):
        return None
    first, second, third = found.groups()
    if len(first) == 4 and first.isdecimal():
        readings = [(first, second, third)]
    else:
        is_open = first.isdecimal() and second.isdecimal()
        day_first = [] if is_open and Rule.MONTH_FIRST in rules else [(third, second, first)]
        readings = day_first + ([] if is_open and Rule.DAY_FIRST in rules else [(third, first, second)])
    dates = set()
    for year, month, day in readings:
        number = int(month) if month.isdecimal() else _MONTH_OF.get(month, 0)
        if len(year) == 4 and 1 <= number <= 12 and day.isdecimal() and 1 <= int(day) <= _DAYS[number - 1]:
            dates.add(f"{year}-{number:02}-{int(day):02}")
    return dates.pop() if len(dates) == 1 else None
