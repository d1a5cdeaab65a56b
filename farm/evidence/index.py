"""Each document's passages and vectors, kept in the home under the hash of its bytes."""

import sqlite3
import threading
from functools import cache
from pathlib import Path

import cbor2
import numpy as np

from evidence_store.hashing import digest, encode
from farm.database import BoundedTable, naming_faults, open_database
from farm.evidence.indexing import Indexed
from farm.extraction import READERS_VERSION
from farm.extraction.blocks import Omission
from farm.extraction.passages import Part

VERSION = 2
MAX_INDEX_BYTES = 4 * 2**30
_TABLE = "documents"
_SCHEMA = "; ".join(BoundedTable.schema(_TABLE))
_REMEDY = "It is only an index: delete it, and the documents are read again."


def key_of(bytes_hash: bytes, suffix: str, embedder: str) -> bytes:
    return digest("astral/indexed", (bytes_hash, suffix, READERS_VERSION, embedder))


@cache
def _scratch() -> sqlite3.Connection:
    """A place for entries that ends with this process."""
    scratch = sqlite3.connect("", check_same_thread=False)
    scratch.executescript(_SCHEMA)
    return scratch


class DocumentIndex:
    """Any thread may use it. Unless it `keeps`, the home is only read, and new entries go to a shared scratch file."""

    def __init__(self, home: Path, *, keeps: bool = True) -> None:
        self._path, self._lock = home / "documents.sqlite", threading.Lock()
        # Version 1 holds only what earlier readers made.
        self._kept = open_database(self._path, VERSION, _SCHEMA, _REMEDY, BoundedTable.start_anew(_TABLE))
        # A document that a power cut loses is only read again.
        self._kept.execute("PRAGMA synchronous = NORMAL")
        databases = [self._kept] if keeps else [_scratch(), self._kept]
        self._tables = [BoundedTable(each, _TABLE, MAX_INDEX_BYTES) for each in databases]

    def get(self, key: bytes) -> Indexed | None:
        """A damaged entry is a miss."""
        with self._lock, naming_faults(self._path, _REMEDY):
            entries = [entry for table in self._tables for _, entry in table.get([key]) if entry]
        if not entries:
            return None
        stored_key, parts, omissions, shape, data = cbor2.loads(entries[0])
        vectors = np.frombuffer(data, np.float16).reshape(shape)
        indexed = Indexed([Part(*each) for each in parts], [Omission(*each) for each in omissions], vectors)
        return indexed if stored_key == key else None

    def put(self, key: bytes, indexed: Indexed) -> None:
        texts = (list(map(list, each)) for each in (indexed.parts, indexed.omissions))
        entry = encode((key, *texts, indexed.vectors.shape, indexed.vectors.tobytes()))
        with self._lock, naming_faults(self._path, _REMEDY):
            self._tables[0].put([(key, entry, None)], replaces=True)

    def close(self) -> None:
        with self._lock:
            self._kept.close()
