"""The hash of all that goes into a run. A command resumes only a run that has its own fingerprint."""

from collections.abc import Mapping

from blake3 import blake3

from evidence_store.hashing import encode
from evidence_store.scratch import Spool
from farm.inputs.rows import Rows, case_of

_ARRAY = 4 << 5


def run_fingerprint(
    rows: Rows, roster_hash: bytes, policy_hash: bytes, recordings: Mapping[int, bytes], study: str
) -> bytes:
    """It is `digest("astral/run", (roster_hash, recordings, [each row], [each decision's hash], study))`.

    Where rows have questions or other columns, those are hashed together with that.
    """
    hashed = blake3(_array_of(2) + encode("astral/run") + _array_of(5) + encode(roster_hash) + encode(recordings))
    hashed.update(_array_of(len(rows)))
    decisions, others, has_others = Spool[bytes](), blake3(), False
    for position, row in enumerate(rows):
        hashed.update(encode((row.id, row.problem, row.content and row.content.label)))
        if (question := row.content and row.content.question) or row.extra:
            has_others = bool(others.update(encode((position, question, row.extra))))
        if (case := case_of(row, policy_hash)) is not None:
            decisions.append(case.decision.hash)
    hashed.update(_array_of(len(decisions)))
    for decision in decisions:
        hashed.update(encode(decision))
    first = hashed.update(encode(study)).digest()
    return others.update(first).digest() if has_others else first


def _array_of(length: int) -> bytes:
    """In CBOR an array begins as its length does, but for the type in the first three bits."""
    number = encode(length)
    return bytes([number[0] | _ARRAY]) + number[1:]
