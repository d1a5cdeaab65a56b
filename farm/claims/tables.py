"""JSON Lines, JSON, CSV, TSV and Parquet files as rows of named fields."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from farm.claims.rows import Fields
from farm.errors import InputError

MAX_FILE_BYTES = 4 * 2**30
# A sheet may have a title and some blank rows above its header.
_HEADER_SEARCH_LINES = 20


@dataclass(frozen=True, slots=True)
class RawRow:
    where: str
    fields: Fields
    problem: str | None = None


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path} holds more than {MAX_FILE_BYTES:,} bytes; split it")


def read_text(path: Path) -> str:
    try:
        _check_size(path, path.stat().st_size)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def column_name(name: str) -> str:
    return name.strip().casefold()


def read_table(path: Path) -> list[RawRow]:
    match path.suffix.lower():
        case ".jsonl" | ".ndjson":
            return list(json_lines(read_text(path)))
        case ".json":
            return _json_array(path)
        case ".csv" | ".tsv":
            return list(_sheet(path))
        case ".parquet":
            return _parquet(path)
    raise InputError(f"{path}: the name must end in .jsonl, .json, .csv, .tsv or .parquet")


def json_lines(text: str) -> Iterator[RawRow]:
    # Not `splitlines`, which also breaks at characters that JSON allows inside a string.
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield object_row(f"line {number}", json.loads(line))
            except (ValueError, RecursionError) as error:
                yield RawRow(f"line {number}", {}, f"not JSON: {getattr(error, 'msg', 'too large or deep')}")


def object_row(where: str, value: Any) -> RawRow:
    if not isinstance(value, dict):
        return RawRow(where, {}, "not an object with named fields")
    fields = {column_name(key): item for key, item in value.items()}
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


def _parquet(path: Path) -> list[RawRow]:
    try:
        file = pq.ParquetFile(path)
        _check_size(path, sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups)))
        table = file.read()
        # Python cannot hold every time that Arrow can.
        fields = [each.with_type(pa.string()) if pa.types.is_temporal(each.type) else each for each in table.schema]
        rows = table.cast(pa.schema(fields)).to_pylist()
    except (OSError, ValueError, OverflowError, pa.ArrowException) as error:
        raise InputError(f"cannot read {path} as Parquet: {error}") from error
    return [object_row(f"row {number}", row) for number, row in enumerate(rows, 1)]


def _find_header(path: Path, text: str) -> tuple[int, str, list[str]]:
    """The first line with a `claim` column beside another, and the separator that shows it."""
    for number, line in enumerate(islice(io.StringIO(text), _HEADER_SEARCH_LINES), 1):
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
    text = read_text(path)
    # Oversized cells are refused row by row, later.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    header_line, delimiter, header = _find_header(path, text)
    lines = list(islice(io.StringIO(text), header_line, None))
    if delimiter == "\t" and all(line.count("\t") == len(header) - 1 for line in lines if line.strip()):
        # Each line is a whole row, and TSV is often written with no quoting at all.
        lines = ["\t".join(map(_quoted, line.rstrip("\n").split("\t"))) for line in lines]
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
