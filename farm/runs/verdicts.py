"""verdicts.parquet: one row for each input claim, in order."""

from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from committee.counting import CountedRow
from committee.roster import Roster
from committee.statements import ATTESTATIONS
from committee.tally import Outcome
from farm.parquet import read_parquet, rows_of, stored_schema, versioned_schema
from farm.runs.decision import Decision, decision_of
from farm.runs.extra import beside, extras_of

_SENTENCE: dict[str, pa.DataType] = {
    "start": pa.int32(),
    "end": pa.int32(),
    "outcome": pa.string(),
    "certified": pa.bool_(),
    "score": pa.float64(),
    "quote": pa.string(),
    "source": pa.string(),
}
SCHEMA = versioned_schema(
    {
        "score": pa.float64(),
        **dict.fromkeys(("quote", "finding", "source", "question"), pa.string()),
        "sentences": pa.list_(pa.struct([("decision", pa.string()), *_SENTENCE.items()])),
        "unheard": pa.list_(pa.string()),
    },
    id=pa.string(),
    decision=pa.string(),
    outcome=pa.string(),
    certified=pa.bool_(),
    snapshot=pa.string(),
    claim=pa.string(),
    reason=pa.string(),
    passed=pa.list_(pa.string()),
    failed=pa.list_(pa.string()),
    unsure=pa.list_(pa.string()),
    screened=pa.bool_(),
    block=pa.int32(),
    label=pa.string(),
)
_EARLIER_SENTENCES = SCHEMA.field("sentences").with_type(pa.list_(pa.struct(_SENTENCE.items())))
_WITHOUT_DECISIONS = SCHEMA.set(SCHEMA.get_field_index("sentences"), _EARLIER_SENTENCES).remove(1)


class VerdictRow(NamedTuple):
    """Its fields are the table's columns, in order."""

    id: str
    decision: str
    outcome: str
    certified: bool
    snapshot: str | None
    claim: str | None
    reason: str
    passed: list[str]
    failed: list[str]
    unsure: list[str]
    screened: bool
    block: int | None
    """None for an unusable row, which never reached the committee."""
    label: str | None
    """The gold label. No member judges by it, but the closing statement fixes it."""
    score: float | None = None
    quote: str | None = None
    finding: str | None = None
    source: str | None = None
    question: str | None = None
    sentences: list[dict[str, Any]] | None = None
    unheard: list[str] | None = None
    extra: dict[str, Any] | None = None
    """The input's other columns, each of which is a column of the table too."""

    @property
    def as_json(self) -> dict[str, Any]:
        return dict(zip(self._fields[:-1], self, strict=False)) | (self.extra or {})

    @property
    def parts(self) -> list[tuple[int, int, str]]:
        """The start, end and decision of each sentence. A claim of version 1 is one sentence."""
        found = [(each["start"], each["end"], each["decision"]) for each in self.sentences or ()]
        return found or [(0, len(self.claim or ""), self.decision)]

    def beside(self, extra: dict[str, Any] | None) -> Self:
        return self._replace(extra=beside(extra, (*self._fields[:-1], "split"))) if extra else self

    @classmethod
    def of(cls, counted: CountedRow, block: int, roster: Roster, label: str | None) -> Self:
        """The lists of members are those of the sentence that decided the row."""
        (outcome, certified, reason, score, quote, finding, source, unheard), claim = counted.verdict, counted.deciding
        passed, failed, unsure = ([roster.members[s].name for s in claim.tally.seats(kind)] for kind in ATTESTATIONS)
        screened = any(ballot.statements[at].set_aside for each in counted.claims for ballot, at in each.sources)
        case = claim.case
        about = case.decision.afs_root.hex(), case.text, reason, passed, failed, unsure, screened, block, label
        basis = score, quote, finding and finding.value, source, (case.response and case.response.question) or None
        sentences = [
            _with_decision({name: getattr(each, name) for name in _SENTENCE} | {"outcome": each.outcome.value})
            for each in counted.sentences
        ]
        return cls(
            case.id,
            decision_of(outcome, certified).value,
            outcome.value,
            certified,
            *about,
            *basis,
            sentences or None,
            list(unheard) if claim.version > 1 else None,
        )

    @classmethod
    def unusable(cls, claim_id: str, reason: str) -> Self:
        verdict = Decision.INVALID.value, Outcome.INVALID.value, False
        return cls(claim_id, *verdict, None, None, reason, [], [], [], False, None, None)


def read_verdicts(path: Path, where: pc.Expression | None = None) -> Iterator[VerdictRow]:
    """Earlier releases stored no decisions, so theirs are worked out here. `where` must not name that column."""
    stored = stored_schema(path)
    has_decisions = any(field.name == "sentences" and field.type != _EARLIER_SENTENCES.type for field in stored)
    schema = SCHEMA if has_decisions else _WITHOUT_DECISIONS
    for whole in read_parquet(path, schema, others=True):
        table, others = whole if where is None else whole.filter(where), whole.column_names[len(schema) :]
        extras = extras_of(table, others) if others else repeat(None)
        for values, extra in zip(rows_of(table.select(schema.names)), extras, strict=False):
            yield VerdictRow._make((*values, extra)) if has_decisions else _of_an_earlier_release(values, extra)


def _of_an_earlier_release(values: tuple[Any, ...], extra: dict[str, Any] | None) -> VerdictRow:
    claim_id, outcome, certified, *rest = values
    row = VerdictRow._make((claim_id, decision_of(outcome, certified).value, outcome, certified, *rest, None))
    return row._replace(sentences=row.sentences and list(map(_with_decision, row.sentences))).beside(extra)


def _with_decision(sentence: dict[str, Any]) -> dict[str, Any]:
    return {"decision": decision_of(sentence["outcome"], sentence["certified"]).value} | sentence
