"""JSON Lines, JSON, CSV, TSV and Parquet files as rows of named fields. All but JSON are read a row at a time."""

import csv
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from farm.claims.rows import Fields
from farm.errors import InputError
from farm.parquet import open_parquet

MAX_FILE_BYTES = 4 * 2**30
# A sheet may have a title and some blank rows above its header.
_HEADER_SEARCH_LINES = 20
# A row may hold a megabyte of evidence.
_PARQUET_ROWS = 64


@dataclass(frozen=True, slots=True)
class RawRow:
    where: str
    fields: Fields
    problem: str | None = None


Table = Callable[[], Iterator[RawRow]]
"""Each call goes through the rows anew."""


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path} holds more than {MAX_FILE_BYTES:,} bytes; split it")


@contextmanager
def _text_file(path: Path) -> Iterator[TextIO]:
    try:
        _check_size(path, path.stat().st_size)
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        with path.open("rb") as raw:
            line = next((at for at, data in enumerate(raw, 1) if data.decode(errors="ignore").encode() != data), 1)
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_text(path: Path) -> str:
    with _text_file(path) as file:
        return file.read()


def read_lines(path: Path) -> Iterator[str]:
    with _text_file(path) as file:
        yield from file


def column_name(name: str) -> str:
    return name.strip().casefold()


def open_table(path: Path) -> Table:
    match path.suffix.lower():
        case ".jsonl" | ".ndjson":
            return partial(json_lines, path)
        case ".json":
            return _json_array(path).__iter__
        case ".csv" | ".tsv":
            return partial(_sheet, path)
        case ".parquet":
            return partial(_parquet, path)
    raise InputError(f"{path}: the name must end in .jsonl, .json, .csv, .tsv or .parquet")


def json_lines(path: Path) -> Iterator[RawRow]:
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            try:
                yield object_row(f"line {number}", json.loads(line.removesuffix("\n")))
            except (ValueError, RecursionError) as error:
                yield RawRow(f"line {number}", {}, f"not JSON: {getattr(error, 'msg', 'too large or deep')}")


def object_row(where: str, value: Any) -> RawRow:
    if not isinstance(value, dict):
        return RawRow(where, {}, "not an object with named fields")
    fields = {column_name(str(key)): item for key, item in value.items()}
    return RawRow(where, fields, "two keys differ only in case or spaces" if len(fields) < len(value) else None)


def _json_array(path: Path) -> list[RawRow]:
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        hint = "; if it has one object a line, name it .jsonl" if "Extra data" in str(error) else ""
        raise InputError(f"{path} is not JSON: {error}{hint}") from error
    if isinstance(document, dict):
        document = document.get("claims", [document])
    if not isinstance(document, list):
        raise InputError(f"{path} must hold a list of claims")
    return [object_row(f"item {number}", item) for number, item in enumerate(document, 1)]


def _parquet(path: Path) -> Iterator[RawRow]:
    try:
        with open_parquet(path) as file:
            _check_size(path, sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups)))
            # Python cannot hold every time that Arrow can.
            fields = [f.with_type(pa.string()) if pa.types.is_temporal(f.type) else f for f in file.schema_arrow]
            batches = (batch.cast(pa.schema(fields)) for batch in file.iter_batches(_PARQUET_ROWS, use_threads=False))
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                yield object_row(f"row {number}", row)
    except (OSError, ValueError, OverflowError, pa.ArrowException) as error:
        raise InputError(f"cannot read {path} as Parquet: {error}") from error


def _find_header(path: Path) -> tuple[int, str, list[str]]:
    """The first line with a `claim` column beside another, and the separator that shows it."""
    for number, line in enumerate(islice(read_lines(path), _HEADER_SEARCH_LINES), 1):
        for delimiter in "\t,;|":
            header = [column_name(cell) for cell in next(csv.reader([line], delimiter=delimiter), [])]
            named = [name for name in header if name]
            if "claim" in named and len(named) > 1:
                if repeated := [name for name in named if named.count(name) > 1]:
                    raise InputError(f"{path}, line {number}: the column `{repeated[0]}` appears twice")
                return number, delimiter, header
    raise InputError(f"{path}: found no header with `claim` and `evidence` columns")


def _quoted(cell: str) -> str:
    already = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
    return cell if already else '"' + cell.replace('"', '""') + '"'


def _sheet(path: Path) -> Iterator[RawRow]:
    # Oversized cells are refused row by row, later.
    csv.field_size_limit(MAX_FILE_BYTES)
    header_line, delimiter, header = _find_header(path)
    lines: Iterator[str] = islice(read_lines(path), header_line, None)
    filled = filter(str.strip, islice(read_lines(path), header_line, None))
    if delimiter == "\t" and all(line.count("\t") == len(header) - 1 for line in filled):
        # Each line is a whole row, and TSV is often written with no quoting at all.
        lines = ("\t".join(map(_quoted, line.rstrip("\n").split("\t"))) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    where = f"line {header_line + 1}"
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                fields = dict(zip(header, cells, strict=False))
                spilt = any(cell.strip() for cell in cells[len(header) :])
                problem = f"{len(cells)} cells under {len(header)} columns; quote text that holds {delimiter!r}"
                yield RawRow(where, fields, problem if spilt else None)
            where = f"line {header_line + reader.line_num + 1}"
    except csv.Error as error:
        # Past a broken quote nobody can tell where the rows begin.
        raise InputError(f"{path}, {where}: a quoted cell is not closed properly ({error})") from error
