"""Reads a merge's task, and puts its partials to a committee."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from committee.bundle import Bundle
from committee.codec import FormatError, describe, parse_json
from committee.merging.guard import PartialClaim
from committee.merging.partials import Task
from committee.policy import Policy
from evidence_store.decision import Case
from farm.claims.formats import Format
from farm.claims.reading import Claims, given_claims
from farm.claims.rows import Content, Row
from farm.claims.sources import Sources
from farm.claims.tables import read_text
from farm.coordinator.verify import Verification
from farm.errors import InputError
from farm.judging.assessors import Assessors
from farm.progress import Reporter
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
    """Each call is an ordinary run, in the folder that `place` gives for its fingerprint."""

    def __init__(
        self, task: Task, panel: Assessors, policy: Policy, place: Callable[[bytes], Path], reporter: Reporter
    ) -> None:
        self._task, self._panel, self._policy, self._place, self._reporter = task, panel, policy, place, reporter
        self.run: Run

    def __call__(self, claims: Sequence[PartialClaim]) -> list[Bundle]:
        rows = tuple(Row(name, name, Content(claim, self._task.evidence)) for name, claim in claims)
        verification = Verification(
            Claims(self._task.name, Format.CLAIMS, rows), self._panel, self._policy, self._task.hash.hex()
        )
        run = self.run = verification.run(self._place(verification.fingerprint), self._reporter)
        return [
            counted.bundle(run.scope, run.policy)
            for number in run.block_numbers()
            for counted in run.counted_claims(number)
        ]
