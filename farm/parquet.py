"""Parquet files that carry a format version and are written atomically."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from committee.codec import FormatError
from evidence_store.files import write_atomically

VERSION = 1
_ROWS_A_TABLE = 32768
_VERSION_KEY = b"astral-version"


def versioned_schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns, metadata={_VERSION_KEY: str(VERSION)})


def tables_of(rows: Iterable[dict[str, Any]], schema: pa.Schema) -> Iterator[pa.Table]:
    """A few rows at a time, since Python's objects take many times the room of Arrow's."""
    remaining = iter(rows)
    while part := list(islice(remaining, _ROWS_A_TABLE)):
        yield pa.Table.from_pylist(part, schema=schema)


def write_parquet(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, schema, compression="zstd", write_page_checksum=True) as writer:
        for table in tables:
            writer.write_table(table)
    write_atomically(path, sink.getvalue().to_pybytes())


def read_parquet(path: Path, schema: pa.Schema, only: Sequence[str] = ()) -> pa.Table:
    columns: list[Any] = list(only or schema.names)
    try:
        table = pq.ParquetFile(path, page_checksum_verification=True).read(columns)
        version = (table.schema.metadata or {}).get(_VERSION_KEY, str(VERSION).encode()).decode()
        if version != str(VERSION):
            raise FormatError(f"{path} has format version {version}; this release reads version {VERSION}")
        return table.select(columns).cast(schema.empty_table().select(columns).schema)
    except (OSError, KeyError, UnicodeDecodeError, pa.ArrowException) as error:
        raise FormatError(f"cannot read {path}: {error}") from error
