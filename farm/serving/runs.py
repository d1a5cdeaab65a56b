"""The runs that clients have asked for. Each client sees only its own."""

import shutil
import time
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path

from committee.codec import FormatError
from evidence_store.files import flush
from farm.errors import InputError
from farm.home import private_folder
from farm.runs.folder import Run
from farm.serving.http.schemas import ListedRun
from farm.serving.limits import HttpError


class ClientRuns:
    def __init__(self, home: Path) -> None:
        self._folder = private_folder(home, "served")

    def folder(self, client: str, name: str) -> Path:
        return self._folder / client / name

    def existing(self, client: str, name: str) -> Path:
        if not (folder := self.folder(client, name)).is_dir():
            raise HttpError(HTTPStatus.NOT_FOUND, "this client has no such run")
        return folder

    def finished(self, client: str, name: str) -> Run:
        if not _is_finished(folder := self.existing(client, name)):
            raise HttpError(HTTPStatus.CONFLICT, "that run is not finished")
        return Run.intact(folder)

    def listing(self, client: str) -> list[ListedRun]:
        """The oldest first."""
        found = []
        for folder in self._folder.glob(f"{client}/*"):
            # One may be deleted meanwhile.
            with suppress(OSError):
                changed = datetime.fromtimestamp(folder.stat().st_mtime, UTC)
                found.append(ListedRun(run=folder.name, changed=changed, finished=_is_finished(folder)))
        return sorted(found, key=lambda each: each.changed)

    def expire(self, seconds: float, running: set[str]) -> None:
        for folder in self._folder.glob("*/*"):
            with suppress(OSError):
                if folder.name not in running and time.time() - folder.stat().st_mtime > seconds:
                    shutil.rmtree(folder)

    def flush(self, client: str, name: str) -> None:
        """Makes a run outlast a power cut. It is done after the reply, which need not wait for the disk."""
        with suppress(OSError):
            for path in (*(folder := self.folder(client, name)).rglob("*"), folder, folder.parent):
                flush(path)


def _is_finished(folder: Path) -> bool:
    try:
        return Run(folder).manifest.files is not None
    except (InputError, FormatError):
        return False
