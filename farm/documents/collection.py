"""A pinned set of documents, in which passages are found by their words and by their meaning."""

import re
import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from evidence_store.merkle import MerkleTree
from evidence_store.origin import Origin, PinnedDocument, set_hash
from evidence_store.snapshot import Passage, Snapshot
from farm.claims.reading import Claims, check_limits
from farm.claims.rows import MAX_PASSAGES, Row, Unusable
from farm.claims.spool import SpooledRows
from farm.config.policies import PolicyFile, load_policy
from farm.documents.embedding import Embedder, Vectors
from farm.documents.index import DocumentIndex
from farm.documents.listing import list_files
from farm.documents.reading import MAX_DOCUMENT_BYTES, READERS, Unreadable
from farm.errors import InputError, RunError
from farm.judging.standalone import standalone
from farm.progress import Reporter

PASSAGES_A_SENTENCE = 4
_CANDIDATES, _RANK_OFFSET = 20, 5
_MOST_QUERY_WORDS = 64
_DOCUMENTS_AT_HAND = 32
_READING, _SEARCHING = "documents", "searches"


class Collection:
    def __init__(self, index: DocumentIndex, embedder: Embedder, words: sqlite3.Connection) -> None:
        """`words` is an empty database for the search by words, whose weights must depend on this set alone."""
        self._index, self._embedder, self._words = index, embedder, words
        words.execute("CREATE VIRTUAL TABLE passages USING fts5(text, content='', tokenize='porter unicode61')")
        self._documents: list[tuple[PinnedDocument, bytes]] = []
        self._firsts = [0]
        self._vectors: list[Vectors] = []
        self._opened = lru_cache(_DOCUMENTS_AT_HAND)(self._open)
        self.skipped: dict[str, str] = {}
        """By name: why a file, or some of it, is not in the set."""

    def pin(self, files: dict[str, Path], reporter: Reporter) -> None:
        reporter.expect(_READING, len(files))
        for name, path in files.items():
            try:
                self._add(name, path)
            except (Unreadable, OSError) as error:
                self.skipped[name] = f"it was left out, since {getattr(error, 'strerror', None) or error}"
            if name in self.skipped:
                reporter.note(f"Warning: {name}: {self.skipped[name]}.")
            reporter.advance(_READING, 1)
        if not self._documents:
            causes = "".join(f" {name}: {cause}." for name, cause in list(self.skipped.items())[:3])
            raise InputError(f"the evidence holds no readable document.{causes}")
        self._tree = MerkleTree(document.address for document, _ in self._documents)
        self._matrix, self._vectors = np.vstack(self._vectors, dtype=np.float32), []
        size, anew = self._tree.size, self._index.read_anew
        self.hash = set_hash(self._tree.root, size)
        counts = f"{size:,} document{'s' * (size > 1)} ({anew:,} indexed now, {size - anew:,} reused)"
        reporter.note(f"Pinned {counts} as the set {self.hash.hex()}.")

    def _add(self, name: str, path: Path) -> None:
        if (suffix := path.suffix.lower()) not in READERS or not path.is_file():
            raise Unreadable("it is no PDF, Word (.docx), Markdown, HTML or text file")
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise Unreadable(f"it is larger than {MAX_DOCUMENT_BYTES:,} bytes")
        indexed = self._index.add(path.read_bytes(), suffix)
        if indexed.scanned:
            self.skipped[name] = (
                f"its scanned pages hold no text, and were left out: {', '.join(map(str, indexed.scanned[:20]))}"
            )
        passages = indexed.passages(name)
        root = MerkleTree(passage.address for passage in passages).root
        self._documents.append(
            (PinnedDocument(name, indexed.bytes_hash, indexed.text_hash, root, len(passages)), indexed.key)
        )
        rows = enumerate(
            (f"{path.stem} {passage.titled}".encode(errors="replace").decode() for passage in passages),
            self._firsts[-1],
        )
        self._words.executemany("INSERT INTO passages (rowid, text) VALUES (?, ?)", rows)
        self._firsts.append(self._firsts[-1] + len(passages))
        self._vectors.append(indexed.vectors)

    def supply(self, claims: Claims, reporter: Reporter) -> Claims:
        """Each row gains, after any evidence of its own, the passages that bear most on each of its sentences."""

        def rows() -> Iterator[Row]:
            reporter.expect(_SEARCHING, len(claims.rows))
            for row in claims.rows:
                yield self._supplied(row)
                reporter.advance(_SEARCHING, 1)

        return replace(claims, rows=SpooledRows(rows()))

    def _supplied(self, row: Row) -> Row:
        if (content := row.content) is None or not (worded := standalone(content.claim, content.question)):
            return row
        queries = list(dict.fromkeys(each.joined or each.text for each in worded))
        found = list(map(self._search, queries, self._embedder.embed(queries)))
        # Every sentence gets its best passage before any gets its second.
        by_rank = dict.fromkeys(its[rank] for rank in range(PASSAGES_A_SENTENCE) for its in found if rank < len(its))
        numbers = sorted(list(by_rank)[: MAX_PASSAGES - len(content.snapshot.passages)])
        content = replace(content, snapshot=self._with_passages(content.snapshot, numbers))
        try:
            check_limits(content)
        except Unusable as problem:
            return replace(row, content=None, problem=str(problem))
        return replace(row, content=content)

    def _search(self, query: str, vector: Vectors) -> list[int]:
        """The two rankings are fused by their reciprocal ranks, and the first of each is always kept."""
        terms = list(dict.fromkeys(re.findall(r"\w+", query.casefold())))[:_MOST_QUERY_WORDS]
        select = "SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY rank, rowid LIMIT ?"
        by_words = (
            self._words.execute(select, (" OR ".join(f'"{term}"' for term in terms), _CANDIDATES)) if terms else ()
        )
        by_meaning = np.argsort(-(self._matrix @ vector.astype(np.float32)), kind="stable")[:_CANDIDATES].tolist()
        merit: defaultdict[int, float] = defaultdict(float)
        for ranking in ([number for (number,) in by_words], by_meaning):
            for rank, number in enumerate(ranking):
                merit[number] += 1 / (_RANK_OFFSET + rank) + (rank == 0)
        return sorted(merit, key=lambda number: -merit[number])[:PASSAGES_A_SENTENCE]

    def _with_passages(self, snapshot: Snapshot, numbers: Sequence[int]) -> Snapshot:
        passages, origins = list(snapshot.passages), []
        for number in numbers:
            at = bisect_right(self._firsts, number) - 1
            (its, tree), place = self._opened(at), number - self._firsts[at]
            in_set = self._tree.root, self._tree.size, self._tree.prove(at)
            origins.append(Origin(len(passages), self._documents[at][0], tree.prove(place), *in_set))
            passages.append(its[place])
        return replace(snapshot, passages=tuple(passages), origins=tuple(origins))

    def _open(self, at: int) -> tuple[list[Passage], MerkleTree]:
        document, key = self._documents[at]
        if (indexed := self._index.get(key)) is None:
            raise RunError(f"{document.name} went missing from the index; give the same command again")
        passages = indexed.passages(document.name)
        return passages, MerkleTree(passage.address for passage in passages)


def embedder_for(policy: PolicyFile) -> Embedder:
    """A policy that has no retriever borrows the default's."""
    settings = policy.inference.grounding or load_policy("default").inference.grounding
    assert settings is not None
    return Embedder(settings)


@contextmanager
def pinned_documents(paths: Sequence[Path], home: Path, embedder: Embedder, reporter: Reporter) -> Iterator[Collection]:
    files = list_files(paths)
    with closing(DocumentIndex(home, embedder)) as index, closing(sqlite3.connect("")) as words:
        collection = Collection(index, embedder, words)
        collection.pin(files, reporter)
        yield collection
