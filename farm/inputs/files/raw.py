"""A row as a file holds it: named fields, before any format gives them a meaning."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from farm.errors import InputError
from farm.inputs.rows import MAX_COLUMNS, Fields, is_blank

_DEEPEST = 32


@dataclass(frozen=True, slots=True)
class RawRow:
    where: str
    fields: Fields
    problem: str | None = None
    spellings: dict[str, str] = field(default_factory=dict)
    """The file's own name for each field whose name it spells otherwise."""


Table = Callable[[], Iterator[RawRow]]
"""Each call goes through the rows anew."""


def check_columns(where: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{where} has more than {MAX_COLUMNS:,} columns; leave out those that you do not need")


def column_name(name: str) -> str:
    return name.strip().casefold()


def object_row(where: str, value: Any) -> RawRow:
    if not isinstance(value, dict):
        return RawRow(where, {}, "not an object with named fields")
    fields = {column_name(str(key)): item for key, item in value.items()}
    spellings = {} if fields.keys() == value.keys() else {column_name(str(key)): str(key).strip() for key in value}
    return RawRow(
        where, fields, "two keys differ only in case or spaces" if len(fields) < len(value) else None, spellings
    )


def as_json(value: Any, depth: int = 0) -> Any:
    """What JSON and Arrow can hold of any value. The rest becomes text."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if is_blank(value) or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return None if is_blank(value) else value
    if depth >= _DEEPEST:
        return "…"
    if isinstance(value, dict):
        return {as_json(str(key)): as_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item, depth + 1) for item in value]
    return value.hex() if isinstance(value, bytes) else str(value).encode(errors="replace").decode()
