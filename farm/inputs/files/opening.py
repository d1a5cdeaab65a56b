"""Input files as bytes and text: plain or gzipped, from standard input, or as the shards of a folder."""

import gzip
import io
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
from farm.extraction.blocks import NOT_TEXT, encoding_of

MAX_FILE_BYTES = 4 * 2**30
# What is held in memory at once.
MAX_LINE_CHARACTERS, MAX_WHOLE_CHARACTERS = 50_000_000, 400_000_000
TOO_LONG = f"the line is longer than {MAX_LINE_CHARACTERS:,} characters"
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
            with self._opened("strict") as file:
                yield file
        except UnicodeError as error:
            with self._opened("replace") as file:
                line = next((at for at, text in enumerate(_lines(file), 1) if "\ufffd" in (text or "")), 1)
            raise InputError(f"{self}, line {line}: this is {NOT_TEXT}; save the file as UTF-8") from error
        except OSError as error:
            raise InputError(f"cannot read {self}: {error.strerror}") from error

    def _opened(self, errors: str) -> TextIO:
        raw = self.path.open("rb")
        return io.TextIOWrapper(raw, encoding_of(raw.peek(2)), errors)

    def read(self) -> str:
        with self.text() as file:
            if len(text := file.read(MAX_WHOLE_CHARACTERS + 1)) > MAX_WHOLE_CHARACTERS:
                raise InputError(f"{self} has more than {MAX_WHOLE_CHARACTERS:,} characters; save it as JSON Lines")
            return text

    def lines(self) -> Iterator[str]:
        for number, line in enumerate(self.bounded_lines(), 1):
            if line is None:
                raise InputError(f"{self}, line {number}: {TOO_LONG}")
            yield line

    def bounded_lines(self) -> Iterator[str | None]:
        """None stands for a line that is too long."""
        with self.text() as file:
            yield from _lines(file)


def _lines(file: TextIO) -> Iterator[str | None]:
    while line := file.readline(MAX_LINE_CHARACTERS):
        is_whole = len(line) < MAX_LINE_CHARACTERS
        yield line if is_whole else None
        while not is_whole and line and not line.endswith("\n"):
            line = file.readline(_COPY_BYTES)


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
        size = unbroken = 0
        while data := source.read(_COPY_BYTES):
            File(Path(path), name, suffix).check_size(size := size + len(data))
            unbroken = unbroken + len(data) if suffix == ".jsonl" and data.isascii() and b"\n" not in data else 0
            # The rest of a line that is too long already would only fill the disk.
            if unbroken <= 2 * MAX_LINE_CHARACTERS + _COPY_BYTES:
                copy.write(data)
        copy.seek(0)
        if (opening := copy.read(1024)).startswith((b"\xef", b"\xfe", b"\xff")):
            opening = opening.decode(encoding_of(opening), "ignore").encode()
        opening = opening.lstrip()
    return File(
        Path(path), name, suffix or next((its for start, its in _OPENINGS.items() if opening.startswith(start)), ".csv")
    )
