"""Documents that a process goes on using while their files may change."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from farm.evidence.collection import Collection, pin_documents
from farm.evidence.embedding import Embedder
from farm.evidence.index import DocumentIndex
from farm.evidence.listing import list_files
from farm.inputs.reading import Claims
from farm.progress import Reporter

# All sets share the scratch index.
_PINNING = threading.Lock()


class WatchedDocuments:
    """Any thread may use it. Unless it `keeps`, the home gets none of the documents' text."""

    def __init__(
        self, paths: Sequence[Path], home: Path, embedder: Embedder, reporter: Reporter, *, keeps: bool = True
    ) -> None:
        self._paths, self._home, self._embedder, self._reporter, self._keeps = paths, home, embedder, reporter, keeps
        self._pinned: tuple[object, Collection] | None = None
        self._lock = threading.Lock()

    def current(self) -> Collection:
        """It is pinned anew if any file came, went or changed. If that fails, the earlier set is not used."""
        with self._lock:
            state = _state(files := list_files(self._paths))
            if self._pinned is None or self._pinned[0] != state:
                with _PINNING, closing(DocumentIndex(self._home, keeps=self._keeps)) as index:
                    self._pinned = state, pin_documents(files, index, self._embedder, self._reporter)
            return self._pinned[1]

    def supply(self, claims: Claims) -> Claims:
        return self.current().supply(claims, self._reporter)


def _state(files: Mapping[str, Path]) -> dict[str, object]:
    """No program can set a file's time of change back, as it can that of modification."""
    state = dict[str, object].fromkeys(files)
    for name, path in files.items():
        with suppress(OSError):
            status = path.stat()
            state[name] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return state
