"""Each document's passages and vectors, kept in the home under the hash of its bytes."""

import sqlite3
import threading
from pathlib import Path

import cbor2
import numpy as np

from evidence_store.hashing import digest, encode
from farm.database import naming_faults, open_database, seal, unseal
from farm.documents.indexing import Indexed
from farm.extraction import READERS_VERSION
from farm.extraction.blocks import Omission
from farm.extraction.passages import Part

VERSION = 1
MAX_INDEX_BYTES = 4 * 2**30
_SCHEMA = "CREATE TABLE IF NOT EXISTS documents (key BLOB PRIMARY KEY, entry BLOB NOT NULL)"
_SIZE = """
SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_REMEDY = "It is only an index: delete it, and the documents are read again."


def key_of(bytes_hash: bytes, suffix: str, embedder: str) -> bytes:
    return digest("astral/indexed", (bytes_hash, suffix, READERS_VERSION, embedder))


def scratch_index() -> sqlite3.Connection:
    """A place for entries that ends with this process."""
    scratch = sqlite3.connect("", check_same_thread=False)
    scratch.execute(_SCHEMA)
    return scratch


class DocumentIndex:
    """Any thread may use it. With `scratch`, new entries go there, and the home is only read."""

    def __init__(self, home: Path, scratch: sqlite3.Connection | None = None) -> None:
        self._path, self._lock = home / "documents.sqlite", threading.Lock()
        self._kept = open_database(self._path, VERSION, _SCHEMA, _REMEDY)
        # A document that a power cut loses is only read again.
        self._kept.execute("PRAGMA synchronous = NORMAL")
        self._written = scratch or self._kept

    def get(self, key: bytes) -> Indexed | None:
        """A damaged entry is a miss."""
        with self._lock, naming_faults(self._path, _REMEDY):
            select = "SELECT entry FROM documents WHERE key = ?"
            rows = [row for each in {self._kept, self._written} for row in each.execute(select, (key,))]
        if not rows or (entry := unseal(rows[0][0])) is None:
            return None
        stored_key, parts, omissions, shape, data = cbor2.loads(entry)
        vectors = np.frombuffer(data, np.float16).reshape(shape)
        indexed = Indexed([Part(*each) for each in parts], [Omission(*each) for each in omissions], vectors)
        return indexed if stored_key == key else None

    def put(self, key: bytes, indexed: Indexed) -> None:
        """Past the bound, the oldest entries make room."""
        texts = (list(map(list, each)) for each in (indexed.parts, indexed.omissions))
        entry = seal(encode((key, *texts, indexed.vectors.shape, indexed.vectors.tobytes())))
        oldest = "DELETE FROM documents WHERE rowid = (SELECT min(rowid) FROM documents)"
        with self._lock, naming_faults(self._path, _REMEDY), self._written as database:
            while (
                database.execute(_SIZE).fetchone()[0] + len(entry) > MAX_INDEX_BYTES
                and database.execute(oldest).rowcount
            ):
                pass
            database.execute("INSERT OR REPLACE INTO documents VALUES (?, ?)", (key, entry))

    def close(self) -> None:
        with self._lock:
            self._kept.close()
