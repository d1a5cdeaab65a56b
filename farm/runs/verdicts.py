"""verdicts.parquet: one row for each input claim, in order."""

from typing import Any

import pyarrow as pa

from committee.record import CountedClaim
from committee.roster import Roster
from committee.statements import ATTESTATIONS
from committee.tally import Outcome
from farm.parquet import versioned_schema

SCHEMA = versioned_schema(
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
_VOTER_COLUMNS = dict(zip(("passed", "failed", "unsure"), ATTESTATIONS, strict=True))


def ruled_row(counted: CountedClaim, block: int, roster: Roster) -> dict[str, Any]:
    """Every column that an audit can derive again; the gold label is not one."""
    decision = counted.case.decision
    voters = {
        column: [roster.members[seat].name for seat in counted.tally.seats(kind)]
        for column, kind in _VOTER_COLUMNS.items()
    }
    about = {"id": counted.case.id, "snapshot": decision.afs_root.hex(), "claim": decision.claim, "block": block}
    screened = any(vote.set_aside for vote in counted.attestations.values())
    return about | counted.verdict._asdict() | voters | {"screened": screened}


def unusable_row(claim_id: str, reason: str) -> dict[str, Any]:
    verdict = {"id": claim_id, "outcome": Outcome.INVALID, "certified": False, "reason": reason, "screened": False}
    return verdict | dict.fromkeys(("snapshot", "claim", "block")) | {column: [] for column in _VOTER_COLUMNS}
