"""Each document's text, passages and vectors, kept in the home under the hash of its bytes."""

import gc
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cbor2
import numpy as np

from evidence_store.hashing import digest, encode, hash_bytes
from evidence_store.snapshot import Passage, Snapshot
from farm.database import naming_faults, open_database, seal, unseal
from farm.documents.embedding import Embedder, Vectors
from farm.documents.reading import extract
from farm.judging.segments import segments_of

VERSION = 1
# Raised whenever the same bytes would give other passages.
_EXTRACTION = 1
_SCHEMA = "CREATE TABLE IF NOT EXISTS documents (key BLOB PRIMARY KEY, entry BLOB NOT NULL)"
_REMEDY = "It is only an index: delete it, and the documents are read again."
_PASSAGE_CHARACTERS, _TITLE_CHARACTERS = 600, 80
_PASSAGES_AT_ONCE = 512


@dataclass(frozen=True)
class Indexed:
    key: bytes
    bytes_hash: bytes
    text_hash: bytes
    title: str
    parts: list[tuple[int | None, str]]
    """Each passage's page, if the document has pages, and its text."""
    scanned: list[int]
    vectors: Vectors

    def passages(self, name: str) -> list[Passage]:
        return [
            Passage(
                text,
                "" if text.lstrip("# ").startswith(self.title) else self.title,
                name if page is None else f"{name}, page {page}",
            )
            for page, text in self.parts
        ]


class DocumentIndex:
    def __init__(self, home: Path, embedder: Embedder) -> None:
        self._path, self._embedder = home / "documents.sqlite", embedder
        self._database = open_database(self._path, VERSION, _SCHEMA, _REMEDY)
        # A document that a power cut loses is only read again.
        self._database.execute("PRAGMA synchronous = NORMAL")
        self.read_anew = 0

    def add(self, data: bytes, suffix: str) -> Indexed:
        """It may raise `Unreadable`."""
        key = digest("astral/indexed", (hash_bytes(data), suffix, _EXTRACTION, self._embedder.name))
        if (known := self.get(key)) is not None:
            return known
        pages, is_paged, scanned = extract(data, suffix)
        # A parsed file is a few objects in a cycle that hold megabytes, which the collector's counts do not see.
        gc.collect(1)
        first = next(line for page in pages for line in page.splitlines() if line.strip()).strip("# \t")
        # A first line that is no sentence is a title, and tells each passage's reader what it is about.
        title = (
            first if len(first) <= _TITLE_CHARACTERS and not first.endswith((".", ",")) and ". " not in first else ""
        )
        parts = [(number if is_paged else None, text) for number, page in enumerate(pages, 1) for text in _cut(page)]
        texts, starts = [f"{title}\n{text}" for _, text in parts], range(0, len(parts), _PASSAGES_AT_ONCE)
        vectors = np.vstack([self._embedder.embed(texts[start : start + _PASSAGES_AT_ONCE]) for start in starts])
        fields = key, hash_bytes(data), digest("astral/document-text", pages), title, parts, list(scanned)
        with naming_faults(self._path, _REMEDY), self._database:
            self._database.execute(
                "INSERT OR REPLACE INTO documents VALUES (?, ?)", (key, seal(encode((*fields, vectors.tobytes()))))
            )
        self.read_anew += 1
        return Indexed(*fields, vectors)

    def get(self, key: bytes) -> Indexed | None:
        """A damaged entry is a miss."""
        with naming_faults(self._path, _REMEDY):
            row = self._database.execute("SELECT entry FROM documents WHERE key = ?", (key,)).fetchone()
        if row is None or (entry := unseal(row[0])) is None:
            return None
        stored_key, bytes_hash, text_hash, title, parts, scanned, data = cbor2.loads(entry)
        vectors = np.frombuffer(data, np.float16).reshape(len(parts), -1)
        return Indexed(key, bytes_hash, text_hash, title, parts, scanned, vectors) if stored_key == key else None

    def close(self) -> None:
        self._database.close()


def _cut(page: str) -> Iterator[str]:
    """Whole sentences. A Markdown heading begins a passage, and so stays with what it heads."""
    start = end = None
    for segment in segments_of(Snapshot((Passage(page),)), ()):
        is_full = start is not None and segment.span.end - start > _PASSAGE_CHARACTERS
        if start is not None and (is_full or segment.text.startswith("#")):
            yield page[start:end]
            start = None
        start, end = segment.span.start if start is None else start, segment.span.end
    if start is not None:
        yield page[start:end]
