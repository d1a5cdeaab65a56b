"""The input's other columns, which stand after the verdicts' own in verdicts.parquet. No member signs them."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from farm.inputs.rows import Fields

MOST_COLUMNS = 1000
_TYPES: dict[type, pa.DataType] = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
_AS_JSON = {b"astral-encoding": b"json"}


def beside(extra: Fields | None, taken: Collection[str]) -> Fields | None:
    """A column that has the name of one of ours gets `input_` in front."""
    if not extra:
        return None
    renamed = {}
    for name, value in extra.items():
        free = name
        while free.casefold() in taken or (free != name and free in extra):
            free = f"input_{free}"
        renamed[free] = value
    return renamed


class ExtraColumns:
    """Learns their types from the rows. A column whose values have no one plain type holds them as JSON."""

    def __init__(self) -> None:
        self._types: dict[str, set[type]] = {}

    def note(self, extra: Fields | None) -> None:
        for name, value in (extra or {}).items():
            if name in self._types or len(self._types) < MOST_COLUMNS:
                kinds = self._types.setdefault(name, set())
                if value is not None:
                    kinds.add(object if type(value) is int and abs(value) >= 2**63 else type(value))

    @property
    def fields(self) -> "list[pa.Field[Any]]":
        plain = {name: _TYPES.get(*kinds or {str}) if len(kinds) < 2 else None for name, kinds in self._types.items()}
        return [
            pa.field(name, kind or pa.string(), metadata=None if kind else _AS_JSON) for name, kind in plain.items()
        ]

    def appended(self, table: pa.Table, extras: Sequence[Fields | None]) -> pa.Table:
        for field in self.fields:
            values = [(extra or {}).get(field.name) for extra in extras]
            if field.metadata:
                values = [None if value is None else json.dumps(value, ensure_ascii=False) for value in values]
            table = table.append_column(field, pa.array(values, field.type))
        return table


def extras_of(table: pa.Table, names: Iterable[str]) -> Iterator[Fields]:
    encoded = {field.name for field in table.schema if field.metadata == _AS_JSON}
    for row in table.select(list(names)).to_pylist():
        yield {name: json.loads(value) if value and name in encoded else value for name, value in row.items()}
