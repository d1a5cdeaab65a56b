"""Turns a file's bytes into passages and their vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from farm.cluster.hardware import main_memory
from farm.evidence.embedding import Embedder, Vectors
from farm.evidence.loading import MOST_READERS
from farm.extraction.blocks import Omission
from farm.extraction.passages import Part
from farm.extraction.reading import read_document
from farm.extraction.workers import Workers

_PASSAGES_AT_ONCE = 512


@dataclass(frozen=True)
class Indexed:
    parts: Sequence[Part]
    omissions: Sequence[Omission]
    vectors: Vectors


class Indexer:
    """Any thread may call it. Some files are parsed while another is embedded."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder, self._workers = embedder, Workers()
        self.threads = min(main_memory().cores, MOST_READERS)
        """How many callers keep it busy."""

    def index(self, data: bytes, suffix: str) -> Indexed:
        """It may raise `Unreadable`."""
        parts, omissions = self._workers.run(read_document, data, suffix)
        texts, starts = [f"{part.title}\n{part.text}" for part in parts], range(0, len(parts), _PASSAGES_AT_ONCE)
        vectors = [self._embedder.embed(texts[start : start + _PASSAGES_AT_ONCE]) for start in starts]
        return Indexed(parts, omissions, np.vstack(vectors) if parts else np.empty((0, 0), np.float16))

    def close(self) -> None:
        self._workers.close()
