"""Judgments made earlier or elsewhere, taken as they are. Needs no Ray, torch or model."""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Protocol

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from committee.codec import FormatError, describe
from committee.events import Question
from farm.claims.rows import Unusable, scalar_of
from farm.claims.tables import json_lines, read_text
from farm.errors import InputError
from farm.judging import table as judgments
from farm.judging.assessment import Assessment
from farm.judging.table import Variant
from farm.parquet import read_parquet

_Probability = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]


class Recording(Protocol):
    def find(self, question: Question, variant: Variant) -> Assessment: ...


def open_recording(path: Path, assessor: str) -> Recording:
    return _Replay(path, assessor) if path.suffix.lower() == ".parquet" else _Votes(path)


class _VoteRow(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    id: str | int | float
    support: _Probability
    sustain: _Probability | None = None
    variant: Variant | None = None


class _Votes:
    """JSON Lines of `id` and `support`, and optionally `sustain` and `variant`."""

    def __init__(self, path: Path) -> None:
        self._rows: dict[Variant | None, dict[str, tuple[float, float | None]]] = defaultdict(dict)
        for entry in json_lines(read_text(path)):
            try:
                claim_id = scalar_of(entry.fields, "id")
                if entry.problem is not None or claim_id is None:
                    raise Unusable(entry.problem or "`id` is missing")
                row = _VoteRow.model_validate(entry.fields)
                if claim_id in self._rows[row.variant]:
                    raise Unusable(f"a second row for the id {claim_id}")
            except (Unusable, ValidationError) as error:
                cause = describe(error) if isinstance(error, ValidationError) else error
                raise InputError(f"{path}, {entry.where}: {cause}") from error
            # Every member's recording has the same ids.
            self._rows[row.variant][sys.intern(claim_id)] = row.support, row.sustain

    def find(self, question: Question, variant: Variant) -> Assessment:
        row = self._rows[variant].get(question.case.id) or self._rows[None].get(question.case.id)
        if row is None:
            return Assessment.silent("no recorded row has this id")
        support, sustain = row[0], 1 - row[0] if row[1] is None else row[1]
        # The rows cite nothing, so their counters all cite the first passage.
        return Assessment.of(question, support if question.passage is None else sustain, question.passage or 0)


class _Replay:
    """One assessor's rows of a run's judgments.parquet, found by the hashes of claim and snapshot."""

    def __init__(self, path: Path, assessor: str) -> None:
        try:
            table = read_parquet(path, judgments.SCHEMA)
        except FormatError as error:
            raise InputError(str(error)) from error
        names: list[Any] = table["assessor"].to_pylist()
        if assessor not in names:
            known = ", ".join(sorted(set(names)))
            raise InputError(f"{path} has no judgments of {assessor}; set `recorded_as` to one of: {known}")
        self._findings: dict[tuple[str, str, int | None], dict[str, Assessment]] = {}
        for row in table.filter([name == assessor for name in names]).to_pylist():
            key = row["claim_hash"], row["snapshot"], row["triaged_passage"]
            self._findings.setdefault(key, {})[row["id"]] = judgments.assessment_of(row)

    def find(self, question: Question, variant: Variant) -> Assessment:
        if by_id := self._findings.get((*judgments.binding(question), question.passage)):
            return by_id.get(question.case.id) or next(iter(by_id.values()))
        if question.passage is not None:
            support = self.find(Question(question.case), variant).probability
            if support is not None:
                return replace(Assessment.of(question, 1 - support, question.passage), stand_in=True)
        return Assessment.silent("no recorded judgment has this claim and snapshot")
