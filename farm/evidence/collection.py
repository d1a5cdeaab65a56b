"""A pinned set of documents, which gives each row the passages that bear on it, with proofs that they belong."""

import re
import threading
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from evidence_store.hashing import digest, hash_bytes
from evidence_store.merkle import MerkleTree
from evidence_store.origin import Origin, PinnedDocument, set_hash
from evidence_store.snapshot import Snapshot
from evidence_store.unread import Gap, Unread
from farm.config.policies import PolicyFile
from farm.errors import InputError
from farm.evidence.embedding import Embedder, embedder_for
from farm.evidence.index import DocumentIndex, key_of
from farm.evidence.indexing import Indexed, Indexer
from farm.evidence.listing import list_files
from farm.evidence.loading import load_files, passages_of, unread_of
from farm.evidence.search import Search
from farm.evidence.spreading import SpreadIndexer
from farm.inputs.reading import Claims, check_limits
from farm.inputs.rows import MAX_PASSAGES, Content, Row, Unusable
from farm.inputs.spool import SpooledRows
from farm.progress import Reporter
from farm.text.splitting import end_of_thought, spans_of

PASSAGES_A_SENTENCE = 4
_READING, _SEARCHING = "documents", "searches"
_LEANS_BACK = re.compile(
    r"(?i)\W*(?:[^,]{1,30}, |and |but )?(?:its?|they|their|he|his|she|her|both|th[ie]se?|that|those|yes|no)\b"
)
_FRAGMENT_WORDS, _LONGEST_CONTEXT = 5, 300


class Collection:
    """Any thread may use it. It holds all that it needs, so the files and the index may change or go."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder, self.search, self._lock = embedder, Search(), threading.Lock()
        self._documents: list[tuple[PinnedDocument, MerkleTree]] = []
        self._firsts: list[int] = []
        self.unread: list[Unread] = []

    def add(self, name: str, bytes_hash: bytes, indexed: Indexed) -> None:
        self.unread += unread_of(name, indexed.omissions)
        if passages := passages_of(name, indexed.parts):
            tree = MerkleTree(passage.address for passage in passages)
            text_hash = digest("astral/document-text", list(map(list, indexed.parts)))
            self._documents.append((PinnedDocument(name, bytes_hash, text_hash, tree.root, tree.size), tree))
            self._firsts.append(self.search.size)
            self.search.add(Path(name).stem, passages, indexed.vectors)

    def finish(self) -> None:
        if not self._documents:
            causes = "".join(f" {each.source}: {each.reason}." for each in self.unread[:3])
            raise InputError(f"the evidence holds no readable document.{causes}")
        self.search.finish()
        self._tree = MerkleTree(document.address for document, _ in self._documents)
        self._gaps = (Gap.of(self.unread),) if self.unread else ()
        self.size, self.hash = self._tree.size, set_hash(self._tree.root, self._tree.size)

    def supply(self, claims: Claims, reporter: Reporter) -> Claims:
        """Each row gains, after any evidence of its own, the passages that bear most on each of its sentences."""

        def rows() -> Iterator[Row]:
            reporter.expect(_SEARCHING, len(claims.rows))
            for row in claims.rows:
                yield self._supplied(row)
                reporter.advance(_SEARCHING, 1)

        return replace(claims, rows=SpooledRows(rows()), unread=(*claims.unread, *self.unread))

    def _supplied(self, row: Row) -> Row:
        if (content := row.content) is None or not (queries := _queries(content)):
            return row
        vectors = self._embedder.embed(queries)
        with self._lock:
            found = list(map(self.search.find, queries, vectors))
            # Every sentence gets its best passage before any gets its second.
            by_rank = dict.fromkeys(
                its[rank] for rank in range(PASSAGES_A_SENTENCE) for its in found if rank < len(its)
            )
            numbers = sorted(list(by_rank)[: MAX_PASSAGES - len(content.snapshot.passages)])
            content = replace(content, snapshot=self._with_passages(content.snapshot, numbers))
        try:
            check_limits(content)
        except Unusable as problem:
            return replace(row, content=None, problem=str(problem))
        return replace(row, content=content)

    def _with_passages(self, snapshot: Snapshot, numbers: Sequence[int]) -> Snapshot:
        passages, origins = list(snapshot.passages), []
        for number in numbers:
            at = bisect_right(self._firsts, number) - 1
            (document, tree), in_set = self._documents[at], (self._tree.root, self._tree.size, self._tree.prove(at))
            origins.append(Origin(len(passages), document, tree.prove(number - self._firsts[at]), *in_set))
            passages.append(self.search.passage(number))
        return replace(snapshot, passages=tuple(passages), origins=tuple(origins), gaps=snapshot.gaps + self._gaps)


def _queries(content: Content) -> list[str]:
    """One for each sentence. A fragment, or a sentence such as "It is free", goes with what it follows."""
    queries, context = [], content.question
    for start, end in spans_of(content.claim)[bool(end_of_thought(content.claim)) :]:
        sentence = content.claim[start:end]
        if context and (len(sentence.split()) <= _FRAGMENT_WORDS or _LEANS_BACK.match(sentence)):
            queries.append(f"{context[-_LONGEST_CONTEXT:]} {sentence}")
            context = context if len(queries) > 1 else queries[0]
        else:
            queries.append(context := sentence)
    return list(dict.fromkeys(queries))


def pin_documents(
    files: Mapping[str, Path],
    index: DocumentIndex,
    embedder: Embedder,
    reporter: Reporter,
    spread: SpreadIndexer | None = None,
) -> Collection:
    """Only the files that the index lacks are read."""
    collection, anew = Collection(embedder), 0

    def load(data: bytes, suffix: str) -> tuple[bytes, Indexed, bool]:
        key = key_of(bytes_hash := hash_bytes(data), suffix, embedder.name)
        if (known := index.get(key)) is not None:
            return bytes_hash, known, False
        index.put(key, indexed := indexer.index(data, suffix))
        return bytes_hash, indexed, bool(indexed.parts)

    reporter.expect(_READING, len(files))
    with closing(spread or Indexer(embedder)) as indexer:
        for name, loaded in load_files(files, load, indexer.threads):
            if isinstance(loaded, Unread):
                collection.unread.append(loaded)
            elif loaded is not None:
                collection.add(name, *loaded[:2])
                anew += loaded[2]
            reporter.advance(_READING, 1)
    collection.finish()
    for each in collection.unread:
        reporter.note(f"Warning: {each.source} was not read: {each.reason}.")
    size = collection.size
    counts = f"{size:,} document{'s' * (size > 1)} ({anew:,} indexed now, {max(size - anew, 0):,} reused)"
    reporter.note(f"Pinned {counts} as the set {collection.hash.hex()}.")
    return collection


def pinned_documents(
    paths: Sequence[Path], home: Path, policy: PolicyFile, reporter: Reporter, ray_address: str | None = None
) -> Collection:
    files = list_files(paths)
    with closing(DocumentIndex(home)) as index:
        spread = None if ray_address is None else SpreadIndexer(policy, home, ray_address)
        return pin_documents(files, index, embedder_for(policy), reporter, spread)
