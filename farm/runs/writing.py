"""Starts, resumes and finishes a run folder."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from committee.roster import Roster
from evidence_store.files import PARTIAL_SUFFIX, write_atomically
from farm.errors import InputError
from farm.judging import table as judgments
from farm.parquet import read_parquet, tables_of, write_parquet
from farm.runs import verdicts
from farm.runs.folder import JUDGMENTS, MANIFEST, ROSTER, VERDICTS, Manifest, Run

_PARTS = "judgments-so-far"


def default_folder(name: str, fingerprint: bytes) -> Path:
    """Named for what goes in, so that the same command finds its own run again."""
    return Path("runs", f"{name}-{fingerprint.hex()[:8]}")


def existing_run(folder: Path, fingerprint: bytes) -> Run | None:
    """The same run, finished or not; None if the folder is free. Anything else there is left alone."""
    if (folder / MANIFEST).is_file():
        run = Run(folder)
        if run.manifest.fingerprint != fingerprint:
            raise InputError(
                f"{folder} holds a run of other claims, members or policy, which is never overwritten; "
                "choose another --out"
            )
        return run if run.manifest.files is None else Run.intact(folder)
    if folder.exists() and (folder.is_file() or any(p.suffix != PARTIAL_SUFFIX for p in folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder; choose another --out")
    return None


def start_run(folder: Path, manifest: Manifest) -> Run:
    write_atomically(folder / MANIFEST, manifest.to_json().encode())
    return Run(folder)


def write_roster(run: Run, roster: Roster) -> None:
    write_atomically(run.folder / ROSTER, roster.to_json().encode())


def _parts(run: Run) -> list[Path]:
    return sorted(run.folder.glob(f"{_PARTS}/*.parquet"))


def append_judgments(run: Run, rows: Iterable[dict[str, Any]]) -> None:
    part = run.folder / _PARTS / f"{len(_parts(run)):06}.parquet"
    write_parquet(part, judgments.SCHEMA, tables_of(rows, judgments.SCHEMA))


def finish_run(run: Run, rows: Iterable[dict[str, Any]], study_judgments: Iterable[dict[str, Any]]) -> Run:
    """The manifest is written last, so that a run is either whole or resumable."""
    write_parquet(run.folder / VERDICTS, verdicts.SCHEMA, tables_of(rows, verdicts.SCHEMA))
    studied = list(tables_of(study_judgments, judgments.SCHEMA))

    def parts(columns: Sequence[str]) -> Iterator[pa.Table]:
        yield from (table.select(list(columns)) for table in studied)
        yield from (read_parquet(part, judgments.SCHEMA, columns) for part in _parts(run))

    write_parquet(run.folder / JUDGMENTS, judgments.SCHEMA, judgments.merge(parts))
    finished = start_run(run.folder, run.manifest.model_copy(update={"files": run.file_hashes()}))
    shutil.rmtree(run.folder / _PARTS, ignore_errors=True)
    return finished
