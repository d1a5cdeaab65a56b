"""judgments.parquet: one row for each question that an assessor was asked."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from committee.codec import FormatError
from committee.events import Opinion, Question
from committee.policy import CERTAIN
from committee.statements import Finding, Grounds, Kind, Span, Statement
from evidence_store.hashing import encode, hash_bytes
from evidence_store.scratch import DiskMap
from farm.judging.assessment import Assessment, Variant, WindowScore
from farm.parquet import read_parquet, rows_of, versioned_schema

# Each is indexed by an opinion's `yes`.
ATTESTATION_LABELS, TRIAGE_LABELS = ("REJECT", "SUPPORT"), ("DISMISS", "SUSTAIN")
_WINDOW: dict[str, pa.DataType] = {
    "probability": pa.float64(),
    "reply": pa.string(),
    "tokens": pa.int32(),
    "seconds": pa.float32(),
}
_SPAN = pa.struct(dict.fromkeys(Span._fields, pa.int32()).items())
SCHEMA = versioned_schema(
    {
        "finding": pa.string(),
        "quote": _SPAN,
        "read": pa.list_(_SPAN),
        "contradiction": pa.float64(),
        "sentence": pa.int32(),
    },
    assessor=pa.string(),
    id=pa.string(),
    variant=pa.string(),
    claim_hash=pa.string(),
    snapshot=pa.string(),
    triaged_passage=pa.int32(),
    label=pa.string(),
    confidence=pa.float64(),
    cited_passage=pa.int32(),
    set_aside=pa.list_(_SPAN),
    probability=pa.float64(),
    silence=pa.string(),
    stand_in=pa.bool_(),
    windows=pa.list_(pa.struct(_WINDOW.items())),
)
CLEAN_ATTESTATION = pc.field("triaged_passage").is_null() & (pc.field("variant") == "clean")


def binding(question: Question) -> tuple[str, str]:
    """The hashes of the claim and the snapshot. A judgment holds for these and no others."""
    case = question.case
    claim = case.decision.claim.encode() if case.response is None else encode((case.response.hash, case.position))
    return hash_bytes(claim).hex(), case.decision.afs_root.hex()


class JudgmentRow(NamedTuple):
    """Its fields are the table's columns, in order."""

    assessor: str
    id: str
    variant: Variant
    claim_hash: str
    snapshot: str
    triaged_passage: int | None
    label: str | None
    confidence: float | None
    cited_passage: int | None
    set_aside: tuple[Span, ...] | None
    probability: float | None
    silence: str | None
    stand_in: bool
    windows: tuple[WindowScore, ...]
    finding: str | None = None
    quote: Span | None = None
    read: tuple[Span, ...] | None = None
    contradiction: float | None = None
    sentence: int | None = None

    @classmethod
    def of(cls, assessor: str, question: Question, variant: Variant, assessment: Assessment) -> Self:
        about = assessor, question.case.id, variant, *binding(question), question.passage
        behind = assessment.probability, assessment.silence, assessment.stand_in, assessment.readings
        if (opinion := assessment.opinion) is None:
            finding = assessment.unreadable and assessment.unreadable.value
            return cls(*about, None, None, None, None, *behind, finding, sentence=question.case.sentence)
        label = (ATTESTATION_LABELS if question.passage is None else TRIAGE_LABELS)[opinion.yes]
        row = cls(
            *about,
            label,
            opinion.confidence / CERTAIN,
            opinion.passage,
            opinion.set_aside,
            *behind,
            sentence=question.case.sentence,
        )
        if (grounds := opinion.grounds) is None:
            return row
        contradiction = assessment.findings and assessment.findings.contradiction
        return row._replace(
            finding=grounds.finding.value, quote=grounds.quote, read=grounds.read, contradiction=contradiction
        )

    @property
    def opinion(self) -> Opinion | None:
        if self.label is None:
            return None
        if self.confidence is None or not 0 <= self.confidence <= 1 or self.cited_passage is None:
            raise FormatError(f"the judgment of {self.assessor} on {self.id} lacks a confidence or a passage")
        labels = ATTESTATION_LABELS if self.triaged_passage is None else TRIAGE_LABELS
        if self.label not in labels:
            cause = f"has the label {self.label!r}. It takes {' or '.join(labels)}, or none where there is no vote"
            raise FormatError(f"the judgment of {self.assessor} on {self.id} {cause}")
        yes = self.label == labels[True]
        grounds = None if (finding := self._finding) is None else Grounds(finding, self.quote, self.read or ())
        return Opinion(yes, round(self.confidence * CERTAIN), self.cited_passage, self.set_aside or (), grounds)

    @property
    def _finding(self) -> Finding | None:
        try:
            return None if self.finding is None else Finding(self.finding)
        except ValueError as error:
            raise FormatError(f"the judgment of {self.assessor} on {self.id} has an unknown finding") from error

    @property
    def assessment(self) -> Assessment:
        if (opinion := self.opinion) is None:
            return Assessment(None, None, self.windows, self.silence, unreadable=self._finding)
        return Assessment(opinion, self.probability, self.windows, stand_in=self.stand_in)


def signed_opinion(vote: Statement) -> Opinion:
    return Opinion(vote.kind is not Kind.FAIL, vote.confidence or 0, vote.passage or 0, vote.set_aside, vote.grounds)


def read_judgments(path: Path, where: pc.Expression | None = None, *, converts: bool = False) -> Iterator[JudgmentRow]:
    for table in read_parquet(path, SCHEMA, converts=converts):
        for *first, aside, probability, silence, stand_in, windows, finding, quote, read, contradiction, at in rows_of(
            table if where is None else table.filter(where)
        ):
            scores = tuple(WindowScore(**window) for window in windows or () if window)
            grounds = finding, quote and Span(**quote), _spans(read), contradiction, at
            yield JudgmentRow._make((*first, _spans(aside), probability, silence, stand_in, scores, *grounds))


def _spans(stored: list[dict[str, int]] | None) -> tuple[Span, ...] | None:
    return None if stored is None else tuple(Span(**span) for span in stored if span)


def without_repeats(tables: Callable[[], Iterable[pa.Table]]) -> Iterator[pa.Table]:
    """A question that was asked again keeps its last answer, which is the one signed. It reads the tables twice."""
    last: DiskMap[int] = DiskMap()
    numbers = count()
    for table in tables():
        last.update(zip(_keys(table), numbers, strict=False))
    numbers = count()
    for table in tables():
        yield table.filter(pa.array([last.get(key) == next(numbers) for key in _keys(table)], pa.bool_()))


def _keys(table: pa.Table) -> Iterator[str]:
    return map(repr, rows_of(table.select(["id", "sentence", "assessor", "variant", "triaged_passage"])))
