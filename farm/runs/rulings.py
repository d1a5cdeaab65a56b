"""A person's ruling on a claim that the committee left open. It stands beside the verdict, and never changes it."""

from datetime import UTC, datetime
from typing import Literal

import pyarrow.compute as pc
from nacl.signing import SigningKey

from committee.audit import AuditFailure
from committee.codec import VERSION, Document
from committee.signing import is_signature
from evidence_store.files import listed, write_atomically
from evidence_store.hashing import digest
from farm.errors import InputError
from farm.runs.folder import Run
from farm.runs.verdicts import VerdictRow

RULINGS, RULING_CHECK = "rulings", "ruling"
MOST_CHARACTERS = 10_000
Decision = Literal["accept", "reject"]


class Ruling(Document):
    format: str = "astral-ruling"
    version: int = VERSION
    roster: bytes
    instance: bytes
    id: str
    ruling: Decision
    reason: str
    ruler: str
    """The name that the person gave. Only the key is proof of who ruled."""
    public_key: bytes
    time: str
    signature: bytes

    @property
    def hash(self) -> bytes:
        return digest("astral/ruling", self.model_dump(mode="json", exclude={"signature"}))

    @property
    def description(self) -> str:
        who = f"{self.ruler} (a person, key {self.public_key.hex()[:16]})"
        return f"{self.ruling.capitalize()}ed by {who} on {self.time[:10]}, not certified: {self.reason}"


def rule(run: Run, claim_id: str, decision: Decision, reason: str, ruler: str, key: SigningKey) -> Ruling:
    row = run.row(claim_id)
    if not _is_open(row):
        state = f"certified as {row.outcome}" if row.certified else "invalid"
        raise InputError(f"{claim_id} is {state}. A person can settle only a claim that the committee left open.")
    for option, text in (("--reason", reason), ("--name", ruler)):
        if not text.strip() or len(text) > MOST_CHARACTERS or text.encode(errors="replace").decode() != text:
            raise InputError(f"{option} must be text, of at most {MOST_CHARACTERS:,} characters")
    draft = Ruling(
        roster=run.roster.hash,
        instance=run.manifest.instance,
        id=row.id,
        ruling=decision,
        reason=reason,
        ruler=ruler,
        public_key=bytes(key.verify_key),
        time=datetime.now(UTC).isoformat(timespec="microseconds"),
        signature=b"",
    )
    signed = draft.model_copy(update={"signature": key.sign(draft.hash).signature})
    write_atomically(run.folder / RULINGS / f"{signed.hash.hex()[:32]}.json", signed.to_json().encode())
    return signed


def _is_open(row: VerdictRow) -> bool:
    return not row.certified and row.outcome != "invalid"


def rulings_of(run: Run) -> dict[str, list[Ruling]]:
    """By claim, the oldest first. Each is checked as it is read."""
    found: dict[str, list[Ruling]] = {}
    for path in listed(run.folder, f"{RULINGS}/*.json"):
        ruling = Ruling.from_json(path.read_bytes())
        if not is_signature(ruling.public_key, ruling.hash, ruling.signature):
            raise AuditFailure(RULING_CHECK, f"the signature on {path} does not verify")
        if (ruling.roster, ruling.instance) != (run.roster.hash, run.manifest.instance):
            raise AuditFailure(RULING_CHECK, f"{path} is about another run")
        found.setdefault(ruling.id, []).append(ruling)
    # Arrow refuses to look for half of a surrogate pair, which no id holds.
    ids = [claim_id.encode(errors="replace").decode() for claim_id in found]
    rows = run.verdicts(pc.field("id").isin(ids)) if ids else ()
    if stray := sorted(found.keys() - {row.id for row in rows if _is_open(row)}):
        raise AuditFailure(RULING_CHECK, f"a ruling names {stray[0]}, which is no claim that this run left open")
    return {claim_id: sorted(its, key=lambda each: each.time) for claim_id, its in found.items()}
