"""Keeps two writers out of one run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakValueDictionary

from filelock import FileLock, Timeout

from evidence_store.hashing import hash_bytes
from farm.errors import InputError

_IN_THIS_PROCESS: WeakValueDictionary[bytes, threading.Semaphore] = WeakValueDictionary()
_LOOKING_UP = threading.Lock()


@contextmanager
def sole_use(home: Path, resource: bytes, folder: Path) -> Iterator[None]:
    """Threads of this process wait for each other, and so find the run finished. Another process is refused."""
    with _LOOKING_UP:
        turn = _IN_THIS_PROCESS.setdefault(resource, threading.Semaphore())
    lock = FileLock(home / "locks" / hash_bytes(resource).hex()[:32], blocking=False)
    with turn:
        try:
            lock.acquire()
        except Timeout as error:
            raise InputError(f"another command is working on {folder} or a copy of it") from error
        try:
            yield
            # The run is finished, and nothing writes to a finished one.
            Path(lock.lock_file).unlink(missing_ok=True)
        finally:
            lock.release()
