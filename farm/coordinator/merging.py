"""Reads a merge's task, and puts its partials to a committee."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from committee.bundle import Bundle
from committee.codec import FormatError, describe, parse_json
from committee.merging.guard import PartialClaim, tolerates_no_fault
from committee.merging.invariants import why_it_never_applies
from committee.merging.partials import Task
from evidence_store.decision import Case
from farm.coordinator.verifier import Place, Verifier
from farm.errors import InputError
from farm.inputs.files.opening import read_text
from farm.inputs.formats import Format
from farm.inputs.reading import Claims, given_claims
from farm.inputs.rows import Content, Row
from farm.inputs.sources import Sources
from farm.runs.folder import Run


def read_task(
    source: Path | Mapping[str, Any],
    sources: Sources,
    note: Callable[[str], None],
    branches: Mapping[str, str] | None = None,
) -> Task:
    """`branches` has the public keys, for a task that leaves them to its caller."""
    where = source if isinstance(source, Path) else "the task"
    try:
        written = parse_json(read_text(source)) if isinstance(source, Path) else dict(source)
    except FormatError as error:
        raise InputError(f"{where}: {error}") from error
    if branches is not None and isinstance(written, dict):
        if "branches" in written:
            raise InputError(f"{where} has `branches`, whose keys are not here; leave them out, and keys are made")
        written |= {"branches": branches}
    if not isinstance(written, dict) or not isinstance(written.get("branches"), dict):
        raise InputError(f"{where} must be an object with `name`, `branches` and `evidence`")
    [row] = given_claims([{"claim": "Any.", "evidence": written.get("evidence")}], sources).rows
    case = None if row.content is None else Case.of("", row.content.claim, row.content.snapshot, b"")
    if case is None or case.defect(b"") or case.forged:
        cause = row.problem if case is None else case.defect(b"") or "a tool, run again, does not give its passage"
        raise InputError(f"{where}: {cause}")
    try:
        keys = {name: bytes.fromhex(key) for name, key in written["branches"].items()}
        read = {"branches": keys, "evidence": case.snapshot, "invariants": _schema(written.get("invariants", {}))}
        task = Task.model_validate(written | read)
    except ValidationError as error:
        raise InputError(f"{where}: {describe(error)}") from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{where}: a branch's key is not in hex") from error
    if (cause := why_it_never_applies(task.invariants)) is not None:
        raise InputError(f"{where}: its invariants can never apply: {cause}")
    if task.f == 0:
        note(f"Warning: {tolerates_no_fault(task)}")
    return task


def _schema(given: Any) -> Any:
    """A Pydantic model describes the fields, unless its own are `fields` and `trace`."""
    if _is_model(given) and not given.model_fields.keys() <= {"fields", "trace"}:
        given = {"properties": {"fields": given}}
    definitions: dict[str, Any] = {}

    def inlined(part: Any, is_root: bool = False) -> Any:
        part = part.model_json_schema(mode="serialization") if _is_model(part) else part
        if isinstance(part, list):
            return list(map(inlined, part))
        if not isinstance(part, dict):
            return part
        part = {key: inlined(value) for key, value in part.items()}
        # Pydantic's references lead to the root, wherever its schema is put.
        if (
            not is_root
            and "$id" not in part
            and isinstance(own := part.get("$defs"), dict)
            and '"#/$defs/' in json.dumps(part, default=str)
        ):
            if any(definitions.setdefault(name, its) != its for name, its in own.items()):
                raise InputError("the invariants define two models under one name")
            del part["$defs"]
        return part

    schema = inlined(given, is_root=True)
    return schema | {"$defs": definitions | schema.get("$defs", {})} if definitions else schema


def _is_model(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, BaseModel)


class Attester:
    """Puts partials to the committee. Each call is an ordinary run, and `run` is the latest."""

    def __init__(self, task: Task, verifier: Verifier, place: Place) -> None:
        self._task, self._verifier, self._place = task, verifier, place
        self.run: Run
        self.by_value = not any(seat.goes_by_id for seat in verifier.assessors.seats)
        """A recording knows a partial only by its id, and so judges it whole."""

    def __call__(self, claims: Sequence[PartialClaim]) -> list[Bundle]:
        task = self._task
        rows = tuple(Row(name, name, Content(claim, task.evidence, checks_all=True)) for name, claim in claims)
        self.run = self._verifier.verify(Claims(task.name, Format.CLAIMS, rows), self._place, study=task.hash.hex())
        return [self.run.bundle(row) for row in self.run.verdicts()]
