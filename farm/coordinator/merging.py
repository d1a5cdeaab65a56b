"""Reads a merge's task, and puts its partials to a committee."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from committee.bundle import Bundle
from committee.codec import FormatError, describe, parse_json
from committee.merging.guard import PartialClaim
from committee.merging.partials import Task
from evidence_store.decision import Case
from farm.claims.files import read_text
from farm.claims.formats import Format
from farm.claims.reading import Claims, given_claims
from farm.claims.rows import Content, Row
from farm.claims.sources import Sources
from farm.coordinator.verifier import Place, Verifier
from farm.errors import InputError
from farm.runs.folder import Run


def read_task(source: Path | Mapping[str, Any], sources: Sources) -> Task:
    where = source if isinstance(source, Path) else "the task"
    try:
        written = parse_json(read_text(source)) if isinstance(source, Path) else dict(source)
    except FormatError as error:
        raise InputError(f"{where}: {error}") from error
    if not isinstance(written, dict) or not isinstance(written.get("branches"), dict):
        raise InputError(f"{where} must be an object with `name`, `branches` and `evidence`")
    [row] = given_claims([{"claim": "Any.", "evidence": written.get("evidence")}], sources).rows
    case = None if row.content is None else Case.of("", row.content.claim, row.content.snapshot, b"")
    if case is None or case.defect(b"") or case.forged:
        cause = row.problem if case is None else case.defect(b"") or "a tool, run again, does not give its passage"
        raise InputError(f"{where}: {cause}")
    try:
        keys = {name: bytes.fromhex(key) for name, key in written["branches"].items()}
        return Task.model_validate(written | {"branches": keys, "evidence": case.snapshot})
    except ValidationError as error:
        raise InputError(f"{where}: {describe(error)}") from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{where}: a branch's key is not in hex") from error


class Attester:
    """Puts partials to the committee. Each call is an ordinary run, and `run` is the latest."""

    def __init__(self, task: Task, verifier: Verifier, place: Place) -> None:
        self._task, self._verifier, self._place = task, verifier, place
        self.run: Run

    def __call__(self, claims: Sequence[PartialClaim]) -> list[Bundle]:
        task = self._task
        rows = tuple(Row(name, name, Content(claim, task.evidence, checks_all=True)) for name, claim in claims)
        self.run = self._verifier.verify(Claims(task.name, Format.CLAIMS, rows), self._place, study=task.hash.hex())
        return [self.run.bundle(row) for row in self.run.verdicts()]
