"""Parquet files that carry a format version. They are written atomically, and read and written a piece at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from committee.codec import VERSION, FormatError
from evidence_store.files import atomic_file

_ROWS_A_TABLE = 4096
_ROW_GROUP_BYTES = 4 * 2**20
_READ_BYTES, _SMALL_BYTES = 2**18, 2**14
_UNPACKED = {"compression": "none", "use_dictionary": False, "write_statistics": False}
_VERSION_KEY = b"astral-version"


def versioned_schema(since_version_2: Mapping[str, pa.DataType], **columns: pa.DataType) -> pa.Schema:
    """The later columns come last. In a file of version 1 they are read as null."""
    later = [pa.field(name, kind, metadata={_VERSION_KEY: "2"}) for name, kind in since_version_2.items()]
    return pa.schema([*pa.schema(columns), *later], metadata={_VERSION_KEY: str(VERSION)})


def tables_of(rows: Iterable[tuple[Any, ...]], schema: pa.Schema) -> Iterator[pa.Table]:
    """Each row has the schema's columns, in order. Python's objects take many times the room of Arrow's."""
    remaining = iter(rows)
    while part := list(islice(remaining, _ROWS_A_TABLE)):
        columns = zip(zip(*part, strict=True), schema.types, strict=True)
        yield pa.table([pa.array(values, kind) for values, kind in columns], schema=schema)


def rows_of(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in table.columns), strict=True)


def write_parquet(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    first = next(groups := _row_groups(tables), None)
    # For a few rows, packing the columns takes longer than all the rest.
    is_small = first is None or first.nbytes < _SMALL_BYTES
    options: dict[str, Any] = _UNPACKED if is_small else {"compression": "zstd"}
    with atomic_file(path) as file, pq.ParquetWriter(file, schema, write_page_checksum=True, **options) as out:
        for group in chain([] if first is None else [first], groups):
            out.write_table(group)


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Small tables share a row group, since readers and writers hold every group's description in memory."""
    group, size = [], 0
    for table in tables:
        group.append(table)
        if (size := size + table.nbytes) >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(group)
            group, size = [], 0
    if group:
        yield pa.concat_tables(group)


def open_parquet(path: Path) -> pq.ParquetFile:
    """Without these settings Arrow reads whole column chunks, and keeps them."""
    return pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False, buffer_size=_READ_BYTES)


def stored_schema(path: Path) -> pa.Schema:
    with _reading(path) as file:
        return file.schema_arrow


@contextmanager
def _reading(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with open_parquet(path) as file:
            yield file
    except (OSError, KeyError, UnicodeDecodeError, pa.ArrowException) as error:
        raise FormatError(f"cannot read {path}: {error}") from error


def read_parquet(
    path: Path, schema: pa.Schema, only: Sequence[str] = (), *, others: bool = False, converts: bool = False
) -> Iterator[pa.Table]:
    """With `others`, any columns that the schema lacks come last.

    A column of another type is refused unless it `converts`: to other readers, the text "False" is true.
    """
    columns: list[Any] = list(only or schema.names)
    wanted = schema.empty_table().select(columns).schema
    with _reading(path) as file:
        version = (file.schema_arrow.metadata or {}).get(_VERSION_KEY, b"1").decode()
        if version not in map(str, range(1, VERSION + 1)):
            raise FormatError(f"{path} has format version {version}; this release reads versions up to {VERSION}")
        absent = [field for field in wanted if field.metadata and version == "1"]
        stored = [field.name for field in wanted if field not in absent]
        for field in (field for field in file.schema_arrow if field.name in stored and not converts):
            if field.type != (expected := wanted.field(field.name).type):
                raise FormatError(f"{path} has the column {field.name} as {field.type}, and not as {expected}")
        more = [field for field in file.schema_arrow if others and version != "1" and field.name not in columns]
        for batch in file.iter_batches(_ROWS_A_TABLE, columns=None if more else stored, use_threads=False):
            table = pa.Table.from_batches([batch])
            for field in absent:
                table = table.append_column(field, pa.nulls(len(table), field.type))
            yield table.select(columns + [field.name for field in more]).cast(pa.schema([*wanted, *more]))
