"""Input files as bytes and text: plain or gzipped, from standard input, or as the shards of a folder."""

import gzip
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkstemp
from typing import BinaryIO, TextIO

from farm.errors import InputError

MAX_FILE_BYTES = 4 * 2**30
STANDARD_INPUT = "-"
TABLE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".xlsx")
_COPY_BYTES = 2**20
# Standard input has no name, so its first bytes say what it is.
_OPENINGS = {b"\x1f\x8b": ".gz", b"PAR1": ".parquet", b"PK\x03\x04": ".xlsx", b"{": ".json", b"[": ".json"}
_SPLIT = re.compile(r"(train|test|validation|valid|val|dev)(?![a-z])")
_SHARD = re.compile(r"(.*?)-\d{5}-of-\d{5}|(part)-\d{4,}|()[0-9a-f_-]*_\d{6}\.")


@dataclass(frozen=True)
class File:
    path: Path
    """Where its bytes are, unpacked."""
    name: str
    """What the user called it."""
    suffix: str

    @classmethod
    def at(cls, path: Path) -> "File":
        return cls(path, str(path), path.suffix.lower())

    def __str__(self) -> str:
        return self.name

    def check_size(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise InputError(f"{self} holds more than {MAX_FILE_BYTES:,} bytes; split it")

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        try:
            self.check_size(self.path.stat().st_size)
            with self.path.open(encoding="utf-8-sig") as file:
                yield file
        except UnicodeDecodeError as error:
            with self.path.open("rb") as raw:
                line = next((at for at, data in enumerate(raw, 1) if data.decode(errors="ignore").encode() != data), 1)
            raise InputError(f"{self}, line {line}: this is not UTF-8 text; save the file as UTF-8") from error
        except OSError as error:
            raise InputError(f"cannot read {self}: {error.strerror}") from error

    def read(self) -> str:
        with self.text() as file:
            return file.read()

    def lines(self) -> Iterator[str]:
        with self.text() as file:
            yield from file


def read_text(path: Path) -> str:
    return File.at(path).read()


def open_files(paths: Sequence[Path], scratch: Path) -> list[File]:
    """The files of one split. Those that can be read only once, or are packed, are copied into `scratch`."""
    return [_opened(file, scratch) for path in paths for file in (_shards(path) if path.is_dir() else [path])]


def shard_groups(names: Sequence[str]) -> list[list[str]]:
    """Files that are named as the shards of one split go together."""
    groups: dict[object, list[str]] = {}
    for number, name in enumerate(names):
        stem = shard_stem(Path(name))
        groups.setdefault(number if stem is None else (Path(name).parent, stem), []).append(name)
    return list(groups.values())


def shard_stem(path: Path) -> str | None:
    found = _SHARD.match(path.name)
    return None if found is None else found[1] or path.absolute().parent.name


def _shards(folder: Path) -> list[Path]:
    """Hidden files, and Spark's markers, are no part of the data."""
    listed = (path for path in folder.iterdir() if path.is_file() and not path.name.startswith((".", "_")))
    shards = [path for path in listed if path.name.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES)]
    if not shards:
        raise InputError(f"the folder {folder} holds no file that ends in {', '.join(TABLE_SUFFIXES)}")
    if len(splits := sorted({found[1] for path in shards if (found := _SPLIT.match(path.name.lower()))})) > 1:
        raise InputError(f"the folder {folder} holds several splits ({', '.join(splits)}); name the files of one")
    return sorted(shards, key=lambda path: [part.zfill(20) for part in re.split(r"(\d+)", path.name)])


def _opened(path: Path, scratch: Path) -> File:
    file = File.at(path)
    if str(path) == STANDARD_INPUT:
        file = _copied(sys.stdin.buffer, "standard input", "", scratch)
    if file.suffix != ".gz":
        return file
    try:
        with gzip.open(file.path) as packed:
            return _copied(packed, file.name, Path(path.stem).suffix.lower(), scratch)  # type: ignore[arg-type]
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot unpack {file}: {getattr(error, 'strerror', None) or error}") from error


def _copied(source: BinaryIO, name: str, suffix: str, scratch: Path) -> File:
    handle, path = mkstemp(dir=scratch)
    with open(handle, "w+b") as copy:  # noqa: PTH123
        while data := source.read(_COPY_BYTES):
            copy.write(data)
            File(Path(path), name, suffix).check_size(copy.tell())
        copy.seek(0)
        opening = copy.read(1024).removeprefix(b"\xef\xbb\xbf").lstrip()
    return File(
        Path(path), name, suffix or next((its for start, its in _OPENINGS.items() if opening.startswith(start)), ".csv")
    )
