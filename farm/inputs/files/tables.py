"""A file of any type as rows. All but JSON documents and workbooks are read a row at a time."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from farm.errors import InputError
from farm.inputs.files.opening import TABLE_SUFFIXES, TOO_LONG, File
from farm.inputs.files.raw import RawRow, Table, column_name, object_row
from farm.inputs.files.sheets import Wanted, text_sheet, workbook
from farm.parquet import open_parquet

# A row may hold a megabyte of evidence.
_PARQUET_ROWS = 64
_ROW_LISTS = ("claims", "data", "rows", "testcases", "test_cases", "goldens", "samples")


def open_table(file: File, wanted: Wanted) -> Table:
    match file.suffix:
        case ".jsonl" | ".ndjson":
            return partial(json_lines, file)
        case ".json":
            return partial(json_lines, file) if _has_json_lines(file) else _json_document(file, wanted).__iter__
        case ".csv" | ".tsv":
            return partial(text_sheet, file, wanted)
        case ".xlsx":
            return workbook(file, wanted).__iter__
        case ".parquet":
            return partial(_parquet, file)
        case ".txt" | ".md" if wanted.fewest == 1:
            return [RawRow("the text", {"claim": file.read()})].__iter__
    raise InputError(f"{file}: the name must end in {', '.join(TABLE_SUFFIXES)}, or in one of those and .gz")


def json_lines(file: File) -> Iterator[RawRow]:
    for number, line in enumerate(file.bounded_lines(), 1):
        if line is None:
            yield RawRow(f"line {number}", {}, TOO_LONG)
        elif line.strip():
            try:
                yield object_row(f"line {number}", json.loads(line.removesuffix("\n")))
            except (ValueError, RecursionError) as error:
                yield RawRow(f"line {number}", {}, f"not JSON: {getattr(error, 'msg', 'too large or deep')}")


def _has_json_lines(file: File) -> bool:
    """Ray and Spark give JSON Lines this name, and write an empty shard as an empty file."""
    lines = list(islice((line for line in file.bounded_lines() if line is None or line.strip()), 2))
    return not lines or (len(lines) == 2 and all(line is None or line.startswith("{") for line in lines))


def _json_document(file: File, wanted: Wanted) -> list[RawRow]:
    try:
        document = json.loads(file.read())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not JSON: {error}") from error
    try:
        rows = _rows_of(document, wanted) if isinstance(document, dict) else document
    except (ValueError, TypeError) as error:
        raise InputError(f"{file}: its columns are not all of one length") from error
    if not isinstance(rows, list):
        raise InputError(f"{file} must hold a list of claims")
    return [object_row(f"item {number}", item) for number, item in enumerate(rows, 1)]


def _rows_of(document: dict[str, Any], wanted: Wanted) -> Any:
    """Of one row, of a list under a key, or of any layout in which pandas or Hugging Face write a table."""
    named = {column_name(key): value for key, value in document.items()}
    claims = next((named[name] for name in wanted.claim_names if name in named), None)
    if isinstance(claims, dict) and all(isinstance(column, dict) for column in document.values()):
        return [{name: column.get(index) for name, column in document.items()} for index in claims]
    if isinstance(claims, list) and all(isinstance(column, list) for column in document.values()):
        return [dict(zip(document, values, strict=True)) for values in zip(*document.values(), strict=True)]
    if claims is not None:
        return [document]
    if "columns" in named and "data" in named:
        return [dict(zip(named["columns"], values, strict=True)) for values in named["data"]]
    if document and all(isinstance(row, dict) for row in document.values()):
        return list(document.values())
    return next((named[key] for key in _ROW_LISTS if key in named), [document])


def _parquet(file: File) -> Iterator[RawRow]:
    try:
        with open_parquet(file.path) as table:
            file.check_size(sum(table.metadata.row_group(at).total_byte_size for at in range(table.num_row_groups)))
            # Python cannot hold every time that Arrow can.
            fields = [f.with_type(pa.string()) if pa.types.is_temporal(f.type) else f for f in table.schema_arrow]
            batches = (batch.cast(pa.schema(fields)) for batch in table.iter_batches(_PARQUET_ROWS, use_threads=False))
            classes = _class_names(table.schema_arrow)
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                named = {name: its.get(row[name], row[name]) for name, its in classes.items()}
                yield object_row(f"row {number}", row | named)
    except (OSError, ValueError, OverflowError, pa.ArrowException) as error:
        raise InputError(f"cannot read {file} as Parquet: {error}") from error


def _class_names(schema: pa.Schema) -> dict[str, dict[int, str]]:
    """Hugging Face stores a class as its number, and the names beside the table."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        named = {name: its["names"] for name, its in features.items() if isinstance(its, dict) and "names" in its}
        return {
            name: dict(enumerate(its)) for name, its in named.items() if pa.types.is_integer(schema.field(name).type)
        }
    except (KeyError, TypeError, AttributeError):
        return {}
