"""Finds passages by their words and by their meaning. A search reads a bounded part of a set of any size."""

import math
import re
import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from evidence_store.snapshot import Passage
from farm.evidence.embedding import Vectors

_CANDIDATES, _RANK_OFFSET = 20, 5
_MOST_QUERY_WORDS = 64
# How many occurrences of a query's words are scored, and how many vectors are compared with it.
MOST_OCCURRENCES, MOST_COMPARED = 6_000, 12_000
_ROUNDS, _SAMPLE_A_CLUSTER, _VECTORS_AT_ONCE = 6, 32, 8192
_SCHEMA = """
CREATE TABLE passages (text, title, source);
CREATE VIRTUAL TABLE words USING fts5(text, content='', tokenize='porter unicode61');
"""


class Search:
    """Passages are numbered from 0 as they are added. Only one thread at a time may use it."""

    def __init__(self) -> None:
        # The weights of words must depend on this set alone, so it has a temporary database of its own.
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(_SCHEMA)
        self._vectors: list[Vectors] = []
        self._frequency = lru_cache(2**16)(self._count)
        self.size = 0

    def add(self, label: str, passages: Sequence[Passage], vectors: Vectors) -> None:
        """The words of `label` find these passages too."""
        rows = [(number, each.text, each.title, each.url) for number, each in enumerate(passages, self.size)]
        self._database.executemany("INSERT INTO passages (rowid, text, title, source) VALUES (?, ?, ?, ?)", rows)
        words = ((number, f"{label} {title} {text}") for number, text, title, _ in rows)
        self._database.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", words)
        self._vectors.append(vectors)
        self.size += len(rows)

    def finish(self) -> None:
        self._database.execute("INSERT INTO words (words) VALUES ('optimize')")
        self._database.commit()
        self._clusters, self._vectors = _Clusters(np.vstack(self._vectors)), []

    def passage(self, number: int) -> Passage:
        return Passage(*self._database.execute("SELECT * FROM passages WHERE rowid = ?", (number,)).fetchone())

    def find(self, query: str, vector: Vectors) -> list[int]:
        """The best first. The two rankings are fused by their reciprocal ranks, and the first of each leads."""
        merit: defaultdict[int, float] = defaultdict(float)
        for ranking in (self._by_words(query), self._clusters.nearest(vector.astype(np.float32))):
            for rank, number in enumerate(ranking):
                merit[number] += 1 / (_RANK_OFFSET + rank) + (rank == 0)
        return sorted(merit, key=lambda number: -merit[number])

    def _by_words(self, query: str) -> list[int]:
        """Common words weigh little and cost most, so they are the first to be left out."""
        words = list(dict.fromkeys(re.findall(r"\w+", query.casefold())))[:_MOST_QUERY_WORDS]
        terms = sorted(filter(self._frequency, (f'"{word}"' for word in words)), key=self._frequency)
        costs = np.cumsum(list(map(self._frequency, terms)))
        if rare := terms[: np.searchsorted(costs, MOST_OCCURRENCES, "right")]:
            select = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank, rowid LIMIT ?"
            return [number for (number,) in self._database.execute(select, (" OR ".join(rare), _CANDIDATES))]
        select = "SELECT rowid FROM words WHERE words MATCH ? LIMIT ?"
        return [number for (number,) in self._database.execute(select, (" ".join(terms), _CANDIDATES))] if terms else []

    def _count(self, term: str) -> int:
        select = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)"
        return int(self._database.execute(select, (term, MOST_OCCURRENCES + 1)).fetchone()[0])


def _dot(vectors: NDArray[np.float32], vector: NDArray[np.float32]) -> NDArray[np.float32]:
    """Not through BLAS, whose threads would then spin beside the retriever's."""
    products: NDArray[np.float32] = np.einsum("ij,j->i", vectors, vector)
    return products


class _Clusters:
    """An inverted file: the vectors lie in clusters, and a query is compared with the nearest clusters' only."""

    def __init__(self, vectors: Vectors) -> None:
        count = 1 if len(vectors) <= MOST_COMPARED else 2 * math.isqrt(len(vectors))
        sample = vectors[np.random.default_rng(0).permutation(len(vectors))[: count * _SAMPLE_A_CLUSTER]].astype(
            np.float32
        )
        self._centres = sample[:count].copy()
        for _ in range(_ROUNDS):
            np.add.at(sums := 1e-3 * self._centres, self._homes(sample), sample)
            self._centres = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9)
        self._numbers = np.argsort(homes := self._homes(vectors), kind="stable")
        self._starts = np.searchsorted(homes[self._numbers], np.arange(count + 1))
        self._vectors = np.empty(vectors.shape, np.float32)
        for start in range(0, len(vectors), _VECTORS_AT_ONCE):
            self._vectors[start : start + _VECTORS_AT_ONCE] = vectors[self._numbers[start : start + _VECTORS_AT_ONCE]]

    def _homes(self, vectors: Vectors | NDArray[np.float32]) -> NDArray[np.intp]:
        parts = (vectors[start : start + _VECTORS_AT_ONCE] for start in range(0, len(vectors), _VECTORS_AT_ONCE))
        return np.concatenate([(part.astype(np.float32) @ self._centres.T).argmax(axis=1) for part in parts])

    def nearest(self, vector: NDArray[np.float32]) -> list[int]:
        order = np.argsort(-_dot(self._centres, vector), kind="stable")
        order = order[: 1 + np.searchsorted(np.cumsum(np.diff(self._starts)[order]), MOST_COMPARED)]
        spans = [slice(self._starts[each], self._starts[each + 1]) for each in order]
        nearness = np.concatenate([_dot(self._vectors[span], vector) for span in spans])
        numbers = np.concatenate([self._numbers[span] for span in spans])
        best = np.flatnonzero(nearness >= np.sort(nearness)[-_CANDIDATES:][0])
        return list(map(int, numbers[best[np.lexsort((numbers[best], -nearness[best]))][:_CANDIDATES]]))
