"""Records as lines of text. Each line names its field in full, so that it means the same when it is quoted alone."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from typing import Any

_OPENS_A_RECORD = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_NAMING_KEYS = ("name", "title", "id")
_LONGEST_NAME, _LONGEST_ROW = 60, 400


class Written(str):
    """A number as its JSON spells it: 9.50 is not 9.5 to someone who reads a price."""


def parse_json(text: str) -> Any:
    return json.loads(text, parse_float=Written, parse_int=Written, strict=False)


def record_in(text: str) -> Any:
    """The object, or list of objects, that a tool's reply spells. Any other text comes back as it is."""
    if _OPENS_A_RECORD.match(text):
        with suppress(ValueError, RecursionError):
            return parse_json(text)
    return text


def plain(value: Any) -> Any:
    """A program's object as a mapping, a list or a single value."""
    if isinstance(value, str):
        return value
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if hasattr(value, "_asdict"):
        return value._asdict()
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if hasattr(value, "to_dict"):
        return value.to_dict("records") if hasattr(value, "columns") else value.to_dict()
    if hasattr(value, "tolist"):
        return value.tolist()
    return sorted(value, key=str) if isinstance(value, set | frozenset) else value


def record_lines(value: Any, path: str = "") -> Iterator[str]:
    """A line for each field, or for each row of a list of flat objects."""
    value = _as_rows(_opened(value))
    if isinstance(value, Mapping) and value:
        for key, item in value.items():
            yield from record_lines(item, _joined(path, " > ", _spelt(key)))
    elif isinstance(value, list | tuple) and value:
        items = list(map(_opened, value))
        if (line := _flat(items)) is not None:
            yield _joined(path, ": ", line)
            return
        for number, item in enumerate(items, 1):
            yield from item_lines(item, f"{path} {number}" if path else f"item {number}" * (len(items) > 1))
    else:
        yield from (_joined(path, ": ", line) for line in _spelt(value, "\n").split("\n"))


def item_lines(item: Any, path: str) -> Iterator[str]:
    """One of several records. If it takes several lines, each says which record it is about."""
    if isinstance(item, Mapping) and item:
        cells = {_spelt(key): _flat(_opened(value)) for key, value in item.items()}
        row = " | ".join(f"{key}: {cell}" for key, cell in cells.items())
        if None not in cells.values() and len(row) <= _LONGEST_ROW:
            yield row if path.startswith("item ") else _joined(path, " > ", row)
            return
        naming = (key for wanted in _NAMING_KEYS for key in cells if re.search(rf"(?i)(\b|_){wanted}$", key))
        if key := next((key for key in naming if 0 < len(cells[key] or "") <= _LONGEST_NAME), None):
            path = _joined(path, " ", f"({key} {cells[key]})")
    yield from record_lines(item, path)


def _opened(value: Any) -> Any:
    return record_in(value) if isinstance(value, str) else plain(value)


def _flat(value: Any) -> str | None:
    """A single value, or a short list of them, on one line."""
    if not _is_nested(value):
        return _spelt(value)
    if isinstance(value, Mapping) or any(map(_is_nested, value)):
        return None
    return line if len(line := "; ".join(map(_spelt, value))) <= _LONGEST_ROW else None


def _is_nested(value: Any) -> bool:
    return isinstance(value, Mapping | list | tuple) and bool(value)


def _as_rows(value: Any) -> Any:
    """A table that is stored by columns, or as names and rows, as pandas and databases give one."""
    if not isinstance(value, Mapping) or len(value) < 2:
        return value
    columns = list(value.values())
    names, key = value.get("columns"), "data" if "data" in value else "rows"
    if isinstance(names, list) and isinstance(rows := value.get(key), list):
        is_table = all(isinstance(row, list) and len(row) == len(names) for row in rows)
        if is_table and all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
            others = {name: item for name, item in value.items() if name != "columns"}
            return others | {key: [dict(zip(names, row, strict=True)) for row in rows]}
    if all(isinstance(each, Mapping) and list(each) == list(columns[0]) for each in columns):
        if columns[0] and [str(index) for index in columns[0]] == [str(index) for index in range(len(columns[0]))]:
            return [{name: column[index] for name, column in value.items()} for index in columns[0]]
    elif all(isinstance(each, list) and len(each) == len(columns[0]) > 1 for each in columns):
        has_figures = any(all(isinstance(cell, Written | int | float) for cell in each) for each in columns)
        if has_figures and not any(_is_nested(cell) for each in columns for cell in each):
            return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    return value


def _spelt(value: Any, line_break: str = " ") -> str:
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    lines = [] if isinstance(value, Mapping | list | tuple) else str(value).splitlines()
    return line_break.join(filter(None, map(str.strip, lines))) or "(empty)"


def _joined(path: str, joint: str, text: str) -> str:
    return f"{path}{joint}{text}" if path else text
