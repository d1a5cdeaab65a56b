"""verdicts.parquet: one row for each input claim, in order."""

from typing import NamedTuple, Self

import pyarrow as pa

from committee.record import CountedClaim
from committee.roster import Roster
from committee.statements import ATTESTATIONS
from committee.tally import Outcome
from farm.parquet import versioned_schema

SCHEMA = versioned_schema(
    {"score": pa.float64(), "quote": pa.string(), "finding": pa.string()},
    id=pa.string(),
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


class VerdictRow(NamedTuple):
    """Its fields are the table's columns, in order."""

    id: str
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
    """The gold label, which is the one column that an audit cannot derive again."""
    score: float | None = None
    quote: str | None = None
    finding: str | None = None

    @classmethod
    def of(cls, counted: CountedClaim, block: int, roster: Roster, label: str | None) -> Self:
        decision, (outcome, certified, reason, score, quote, finding) = counted.case.decision, counted.verdict
        passed, failed, unsure = ([roster.members[s].name for s in counted.tally.seats(kind)] for kind in ATTESTATIONS)
        screened = any(ballot.statements[at].set_aside for ballot, at in counted.sources)
        about = decision.afs_root.hex(), decision.claim, reason
        row = cls(counted.case.id, outcome.value, certified, *about, passed, failed, unsure, screened, block, label)
        return row._replace(score=score, quote=quote, finding=None if finding is None else finding.value)

    @classmethod
    def unusable(cls, claim_id: str, reason: str) -> Self:
        return cls(claim_id, Outcome.INVALID.value, False, None, None, reason, [], [], [], False, None, None)
