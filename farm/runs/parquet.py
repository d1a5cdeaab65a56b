"""Parquet files that carry a format version and are written atomically."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from committee.codec import FormatError
from evidence_store.files import write_atomically

VERSION = 1
_VERSION_KEY = b"astral-version"


def versioned_schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns, metadata={_VERSION_KEY: str(VERSION)})


def write_parquet(path: Path, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    write_atomically(path, sink.getvalue().to_pybytes())


def read_parquet(path: Path, schema: pa.Schema) -> pa.Table:
    try:
        table = pq.ParquetFile(path, page_checksum_verification=True).read()
        version = (table.schema.metadata or {}).get(_VERSION_KEY, str(VERSION).encode()).decode()
        if version != str(VERSION):
            raise FormatError(f"{path} has format version {version}; this release reads version {VERSION}")
        columns: list[Any] = list(schema.names)
        return table.select(columns).cast(schema)
    except (OSError, KeyError, UnicodeDecodeError, pa.ArrowException) as error:
        raise FormatError(f"cannot read {path}: {error}") from error
