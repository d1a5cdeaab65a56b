"""judgments.parquet: one row for each question that an assessor was asked."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from committee.codec import FormatError
from committee.events import Opinion, Question
from committee.policy import CERTAIN
from committee.statements import Kind, Span, Statement
from evidence_store.hashing import hash_bytes
from farm.judging.assessment import Assessment, WindowScore
from farm.parquet import versioned_schema

Variant = Literal["clean", "injected", "truncated"]

_READING: dict[str, pa.DataType] = {
    "probability": pa.float64(),
    "reply": pa.string(),
    "tokens": pa.int32(),
    "seconds": pa.float32(),
}
SCHEMA = versioned_schema(
    assessor=pa.string(),
    id=pa.string(),
    variant=pa.string(),
    claim_hash=pa.string(),
    snapshot=pa.string(),
    triaged_passage=pa.int32(),
    label=pa.string(),
    confidence=pa.float64(),
    cited_passage=pa.int32(),
    set_aside=pa.list_(pa.struct(dict.fromkeys(Span._fields, pa.int32()).items())),
    probability=pa.float64(),
    silence=pa.string(),
    stand_in=pa.bool_(),
    windows=pa.list_(pa.struct(_READING.items())),
)
CLEAN_ATTESTATION = pc.field("triaged_passage").is_null() & (pc.field("variant") == "clean")
_KEY = ["assessor", "id", "variant", "triaged_passage"]


def binding(question: Question) -> tuple[str, str]:
    """The hashes of the claim and the snapshot. A judgment holds for these and no others."""
    decision = question.case.decision
    return hash_bytes(decision.claim.encode()).hex(), decision.afs_root.hex()


def judgment_row(assessor: str, question: Question, variant: Variant, assessment: Assessment) -> dict[str, Any]:
    claim_hash, snapshot = binding(question)
    row = {
        "assessor": assessor,
        "id": question.case.id,
        "variant": variant,
        "claim_hash": claim_hash,
        "snapshot": snapshot,
        "triaged_passage": question.passage,
        "probability": assessment.probability,
        "silence": assessment.silence,
        "stand_in": assessment.stand_in,
        "windows": [reading._asdict() for reading in assessment.readings],
    }
    if (opinion := assessment.opinion) is None:
        return row
    yes, no = ("SUPPORT", "REJECT") if question.passage is None else ("SUSTAIN", "DISMISS")
    label = yes if opinion.yes else no
    return row | {
        "label": label,
        "confidence": opinion.confidence / CERTAIN,
        "cited_passage": opinion.passage,
        "set_aside": [span._asdict() for span in opinion.set_aside],
    }


def signed_opinion(vote: Statement) -> Opinion:
    return Opinion(vote.kind is not Kind.FAIL, vote.confidence or 0, vote.passage or 0, vote.set_aside)


def opinion_of(row: dict[str, Any]) -> Opinion:
    if row["confidence"] is None or not 0 <= row["confidence"] <= 1 or row["cited_passage"] is None:
        raise FormatError(f"the judgment of {row['assessor']} on {row['id']} lacks a confidence or a passage")
    yes, spans = row["label"] in ("SUPPORT", "SUSTAIN"), tuple(Span(**span) for span in row["set_aside"] or ())
    return Opinion(yes, round(row["confidence"] * CERTAIN), row["cited_passage"], spans)


def assessment_of(row: dict[str, Any]) -> Assessment:
    readings = tuple(WindowScore(**window) for window in row["windows"])
    if row["label"] is None:
        return Assessment.silent(row["silence"], readings)
    return Assessment(opinion_of(row), row["probability"], readings, stand_in=row["stand_in"])


def merge(parts: Callable[[Sequence[str]], Iterable[pa.Table]]) -> Iterator[pa.Table]:
    """`parts` reads the given columns. A question that was asked again keeps its last answer, the one signed."""
    keys = pa.concat_tables([SCHEMA.empty_table().select(_KEY), *parts(_KEY)])
    numbered = keys.append_column("row", pa.array(range(len(keys)), pa.int64()))
    is_last = np.zeros(len(keys), bool)
    # An assessor at a time, since grouping takes several times the room of the keys.
    for assessor in keys["assessor"].unique():
        its = numbered.filter(pc.field("assessor") == assessor)
        is_last[its.group_by(_KEY).aggregate([("row", "max")])["row_max"].to_numpy()] = True
    start = 0
    for part in parts(SCHEMA.names):
        yield part.filter(is_last[start : start + len(part)])
        start += len(part)
