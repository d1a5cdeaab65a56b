"""Starts, resumes and finishes a run folder."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain, count, islice, starmap
from pathlib import Path

import pyarrow as pa

from committee.roster import Roster
from committee.sealing import Certificate
from evidence_store.files import PARTIAL_SUFFIX, is_litter, listed, write_atomically
from evidence_store.scratch import Spool
from farm.errors import InputError
from farm.inputs.rows import Fields
from farm.judging import table as judgments
from farm.judging.assessment import ENGINE_FAILED, NO_VOTE_ARRIVED
from farm.judging.table import JudgmentRow
from farm.parquet import read_parquet, tables_of, write_parquet
from farm.runs import verdicts
from farm.runs.extra import ExtraColumns
from farm.runs.folder import JUDGMENTS, MANIFEST, ROSTER, VERDICTS, Manifest, Run
from farm.runs.verdicts import VerdictRow
from farm.runs.whole import WholeRun

_PARTS, EARLIER = "judgments-so-far", "earlier"


def default_folder(name: str, fingerprint: bytes) -> Path:
    """Named for what goes in, so that the same command finds its own run again."""
    return Path("runs", f"{name}-{fingerprint.hex()[:8]}")


def existing_run(folder: Path, fingerprint: bytes, loose_fingerprint: Callable[[], bytes]) -> Run | None:
    """The same run, finished or not; None if the folder is free. Anything else there is left alone.

    A run in which an engine failed is moved to `earlier`, so that the same command asks again.
    """
    if (folder / MANIFEST).is_file():
        run = Run(folder)
        if run.manifest.ask_again is not None and run.manifest.ask_again == loose_fingerprint():
            _put_aside(folder)
            return None
        if run.manifest.version == 1 and run.manifest.files is None:
            raise InputError(f"{folder} is an unfinished run of format version 1; start it again with another --out")
        if run.manifest.fingerprint != fingerprint:
            raise InputError(
                f"{folder} holds a run of other claims, members or policy, which is never overwritten; "
                "choose another --out"
            )
        return run if run.manifest.files is None else Run.intact(folder)
    if folder.exists() and (folder.is_file() or any(map(_is_anothers, folder.iterdir()))):
        raise InputError(f"{folder} exists and is not an empty folder; choose another --out")
    return None


def _is_anothers(path: Path) -> bool:
    return not is_litter(path) and not (path.name == EARLIER and (path / "1" / MANIFEST).is_file())


def _put_aside(folder: Path) -> None:
    """The manifest goes last, so that after a crash the same command finishes the move."""
    places = (folder / EARLIER / str(number) for number in count(1))
    (place := next(each for each in places if not (each / MANIFEST).exists())).mkdir(parents=True, exist_ok=True)
    for path in sorted(folder.iterdir(), key=lambda path: path.name == MANIFEST):
        if path.name != EARLIER:
            path.rename(place / path.name)


def start_run(folder: Path, manifest: Manifest) -> Run:
    write_atomically(folder / MANIFEST, manifest.to_json().encode())
    return Run(folder)


class RunWriter:
    """Adds to an unfinished run. What resuming needs is on disk at once, and the two tables are made at the end."""

    def __init__(self, run: Run, roster: Roster, *, is_resumable: bool = True) -> None:
        """A run that is never resumed must be small, since its judgments wait in memory."""
        write_atomically(run.folder / ROSTER, roster.to_json().encode())
        # Git would otherwise change the line ends of whatever it takes for text.
        (run.folder / ".gitattributes").write_text("* -text\n")
        run.roster = roster
        self.run, self.whole = run, WholeRun(run.manifest)
        self.closed: Certificate | None = None
        self._parts = sorted(listed(run.folder, f"{_PARTS}/*.parquet"), key=lambda path: (len(path.name), path.name))
        self._is_resumed = bool(self._parts)
        self._verdicts: Spool[tuple[pa.Table, list[Fields | None]]] = Spool()
        self._judgments: list[pa.Table] | None = None if is_resumable else []
        self._extra = ExtraColumns()
        self.has_failures = False

    def add_judgments(self, rows: Iterable[JudgmentRow]) -> None:
        if self._judgments is not None:
            self._judgments += tables_of(rows, judgments.SCHEMA)
            return
        part = self.run.folder / _PARTS / f"{len(self._parts):06}.parquet"
        write_parquet(part, judgments.SCHEMA, tables_of(rows, judgments.SCHEMA))
        self._parts.append(part)

    def add_verdicts(self, rows: Sequence[VerdictRow]) -> None:
        """They need not outlast a crash, since the blocks give them again."""
        self.whole.add_rows(rows)
        extras = (row.extra for row in rows)
        for row in rows:
            self._extra.note(row.extra)
        for table in tables_of((row[:-1] for row in rows), verdicts.SCHEMA):
            self._verdicts.append((table, list(islice(extras, len(table)))))

    def finish(self, other_judgments: Iterable[JudgmentRow], loose_fingerprint: Callable[[], bytes]) -> Run:
        """The manifest is written last, so that a run is either whole or resumable."""
        run, others = self.run, Spool[pa.Table]()
        for table in tables_of(other_judgments, judgments.SCHEMA):
            others.append(table)

        def parts() -> Iterator[pa.Table]:
            stored = (table for part in self._parts for table in read_parquet(part, judgments.SCHEMA))
            return chain(others, self._judgments or (), stored)

        schema = reduce(pa.Schema.append, self._extra.fields, verdicts.SCHEMA)
        write_parquet(run.folder / VERDICTS, schema, starmap(self._extra.appended, self._verdicts))
        # Only a resumed run asks a question twice.
        tables = judgments.without_repeats(parts) if self._is_resumed else parts()
        write_parquet(run.folder / JUDGMENTS, judgments.SCHEMA, map(self._note_failures, tables))
        ask_again = loose_fingerprint() if self.has_failures else None
        manifest = run.manifest.model_copy(
            update={"files": run.file_hashes(), "closing": self.closed, "ask_again": ask_again}
        )
        write_atomically(run.folder / MANIFEST, manifest.to_json().encode())
        run.manifest = manifest
        shutil.rmtree(run.folder / _PARTS, ignore_errors=True)
        for left_by_a_crash in run.folder.rglob(f".*{PARTIAL_SUFFIX}"):
            left_by_a_crash.unlink()
        return run

    def _note_failures(self, table: pa.Table) -> pa.Table:
        causes = table["silence"].drop_null().unique().to_pylist()
        self.has_failures |= any(str(cause).startswith((ENGINE_FAILED, NO_VOTE_ARRIVED)) for cause in causes)
        return table
