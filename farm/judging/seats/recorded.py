"""Seats judgments that were made earlier or elsewhere, as they are. It needs no Ray, torch or model."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from committee.claim_state import can_be_signed
from committee.codec import FormatError, describe
from committee.events import Question
from committee.statements import FINDINGS, Finding, Kind
from evidence_store.decision import Case
from evidence_store.files import hash_file
from evidence_store.hashing import hash_bytes
from evidence_store.scratch import DiskMap
from farm.config.committees import AssessorConfig
from farm.errors import InputError
from farm.inputs.files.opening import File
from farm.inputs.files.tables import json_lines
from farm.inputs.rows import Unusable, scalar_of
from farm.judging.assessment import Assessment, Variant
from farm.judging.base import Assessor
from farm.judging.table import SCHEMA, JudgmentRow, binding, read_judgments
from farm.parquet import read_parquet

_Probability = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]


def open_recording(config: AssessorConfig, committee_folder: Path) -> Assessor:
    path = committee_folder / (config.path or "")
    return (_Replay if path.suffix.lower() == ".parquet" else _Votes)(config, path)


class _Recording(Assessor):
    """Its rows are indexed on disk, since it has one for every claim of a run."""

    def __init__(self, config: AssessorConfig, path: Path) -> None:
        """Called once the file has been read, so that a bad one gets its reader's message."""
        super().__init__(config)
        self._path = path
        self.recording_hash = hash_bytes((config.recorded_as or config.name).encode() + hash_file(path))

    def pinned(self) -> AssessorConfig:
        return self.config.model_copy(update={"path": str(self._path.resolve())})


class _VoteRow(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    id: str | int | float
    support: _Probability
    sustain: _Probability | None = None
    variant: Variant | None = None


class _Votes(_Recording):
    """JSON Lines of `id` and `support`, and optionally `sustain` and `variant`."""

    goes_by_id = True

    def __init__(self, config: AssessorConfig, path: Path) -> None:
        self._rows: DiskMap[tuple[float, float]] = DiskMap()
        self._variants: set[Variant | None] = set()
        for entry in json_lines(File.at(path)):
            try:
                claim_id = scalar_of(entry.fields, "id")
                if entry.problem is not None or claim_id is None:
                    raise Unusable(entry.problem or "`id` is missing")
                row = _VoteRow.model_validate(entry.fields)
                sustain = 1 - row.support if row.sustain is None else row.sustain
                if not self._rows.add(_vote_key(claim_id, row.variant), (row.support, sustain)):
                    raise Unusable(f"a second row for the id {claim_id}")
            except (Unusable, ValidationError) as error:
                cause = describe(error) if isinstance(error, ValidationError) else error
                raise InputError(f"{path}, {entry.where}: {cause}") from error
            self._variants.add(row.variant)
        super().__init__(config, path)

    def reads_sentences(self, first: Case | None) -> bool:
        return False

    def recall(self, question: Question, variant: Variant) -> Assessment:
        for its in (variant, None):
            if its in self._variants and (row := self._rows.get(_vote_key(question.case.id, its))):
                # The rows cite nothing, so their counters all cite the first passage.
                return Assessment.of(question, row[question.passage is not None], question.passage or 0)
        return Assessment.silent("no recorded row has this id")


def _vote_key(claim_id: str, variant: Variant | None) -> bytes:
    return f"{variant or ''}/{claim_id}".encode(errors="surrogatepass")


def _assessment_of(row: JudgmentRow) -> Assessment:
    """A member that abstains has no vote, whatever its model leant to."""
    abstains = row.opinion is not None and row.finding in (*FINDINGS[Kind.ABSTAIN], Finding.NO_CLAIM)
    return (row._replace(label=None) if abstains else row).assessment


class _Replay(_Recording):
    """One assessor's rows of a run's judgments.parquet, found by the hashes of claim and snapshot."""

    def __init__(self, config: AssessorConfig, path: Path) -> None:
        name, is_found, self._has_sentences = config.recorded_as or config.name, False, False
        self._assessments: DiskMap[Assessment] = DiskMap()
        self._first_ids: DiskMap[str] = DiskMap()
        try:
            for row in read_judgments(path, pc.field("assessor") == name, converts=True):
                key, is_found = f"{row.claim_hash}/{row.snapshot}/{row.triaged_passage}", True
                self._first_ids.add(key, row.id)
                self._has_sentences |= row.sentence is not None
                self._assessments.update([(f"{key}/{row.id}", _assessment_of(row))])
        except FormatError as error:
            raise InputError(str(error)) from error
        if not is_found:
            tables = read_parquet(path, SCHEMA, ["assessor"], converts=True)
            known = ", ".join(sorted({str(each) for table in tables for each in table["assessor"].unique()}))
            raise InputError(f"{path} has no judgments of {name}; set `recorded_as` to one of: {known}")
        super().__init__(config, path)

    def reads_sentences(self, first: Case | None) -> bool:
        return self._has_sentences and (first is None or self._find(Question(first)) is not None)

    def recall(self, question: Question, variant: Variant) -> Assessment:
        case = question.case
        if case.response is not None and self._find(Question(case)) is None:
            # A judgment of the whole text stands for each of its sentences.
            question = replace(question, case=Case.of(case.id, case.text, case.snapshot, case.decision.policy_hash))
        if (found := self._find(question)) is not None:
            return found
        vote = None if question.passage is None else self._find(Question(question.case))
        if vote is not None and vote.probability is not None:
            is_silent = vote.opinion is not None and not (vote.opinion.yes or vote.opinion.objects)
            sustain = 0.0 if is_silent else 1 - vote.probability
            return replace(Assessment.of(question, sustain, question.passage or 0), stand_in=True)
        return Assessment.silent("no recorded judgment has this claim and snapshot")

    def _find(self, question: Question) -> Assessment | None:
        """The row with this id, or else the first on the same claim and evidence."""
        key = "/".join((*binding(question), str(question.passage)))
        own = self._assessments.get(f"{key}/{question.case.id}")
        found = own or self._assessments.get(f"{key}/{self._first_ids.get(key)}")
        if found is None or found.answer is None or can_be_signed(found.answer, question.case):
            return found
        return Assessment.silent("its recorded label, finding and spans do not fit each other or the evidence")
