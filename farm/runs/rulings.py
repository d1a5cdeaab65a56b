"""What a person says of an answer or of one sentence. A ruling stands beside the verdict, and never changes it."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Annotated, Literal

import pyarrow.compute as pc
from nacl.signing import SigningKey

from committee.audit import AuditFailure
from committee.codec import UNLESS_NONE, VERSION, Document
from committee.signing import is_signature
from evidence_store.files import listed, write_atomically
from evidence_store.hashing import digest
from farm.errors import InputError
from farm.runs.decision import Decision
from farm.runs.folder import Run
from farm.runs.plain import counted
from farm.runs.verdicts import VerdictRow

RULINGS, RULING_CHECK = "rulings", "ruling"
MOST_CHARACTERS = 10_000
Action = Literal["accept", "reject", "note", "undo"]
_DECISIONS = {"accept": Decision.ACCEPTED, "reject": Decision.REJECTED}
_DONE = {"accept": "accepted", "reject": "rejected", "note": "note", "undo": "last ruling undone"}


class Ruling(Document):
    format: str = "astral-ruling"
    version: int = VERSION
    roster: bytes
    instance: bytes
    id: str
    sentence: Annotated[int | None, UNLESS_NONE] = None
    """Counted from 0. Without one, the ruling is on the whole row."""
    ruling: Action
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
        what = _DONE[self.ruling] if self.sentence is None else f"sentence {self.sentence + 1}: {_DONE[self.ruling]}"
        who = f"{self.ruler} (a person, key {self.public_key.hex()[:16]})"
        return f"{what.capitalize()} by {who} on {self.time[:10]}, not certified" + (
            f": {self.reason}" if self.reason else "."
        )


@dataclass(frozen=True)
class Ruled:
    """A row with its rulings, the oldest first, and what they come to."""

    row: VerdictRow
    rulings: list[Ruling]

    @cached_property
    def standing(self) -> list[Ruling]:
        """Those that were not undone. An undo takes back the latest one that still stands."""
        kept: list[Ruling] = []
        for each in self.rulings:
            kept = kept[:-1] if each.ruling == "undo" else [*kept, each]
        return kept

    @cached_property
    def holding(self) -> dict[int | None, Ruling]:
        """The latest accept or reject of each sentence, and under None of the whole row."""
        latest: dict[int | None, Ruling] = {}
        for each in (each for each in self.standing if each.ruling in _DECISIONS):
            if each.sentence is None and each.ruling == "accept":
                latest.clear()
            latest[each.sentence] = each
            accepted = sum(at is not None and its.ruling == "accept" for at, its in latest.items())
            if each.sentence is not None and accepted == len(self.row.parts):
                latest.pop(None, None)
        return latest

    @cached_property
    def sentences(self) -> list[Decision]:
        """Each sentence's decision. It is the committee's where no ruling bears on it."""
        said = {at: _DECISIONS[each.ruling] for at, each in self.holding.items()}
        whole = said.get(None) if said.get(None) is Decision.ACCEPTED or len(self.row.parts) == 1 else None
        return [said.get(at) or whole or Decision(its) for at, (*_, its) in enumerate(self.row.parts)]

    @property
    def decision(self) -> Decision | None:
        """None without a ruling, and while the row hangs on a sentence that nobody has decided."""
        if not self.holding:
            return None
        if Decision.REJECTED in self.sentences or any(each.ruling == "reject" for each in self.holding.values()):
            return Decision.REJECTED
        return None if Decision.REVIEW in self.sentences else Decision.ACCEPTED

    @property
    def overrules(self) -> bool:
        """Whether the rulings mark a certified verdict as wrong."""
        was_rejected = self.row.decision == Decision.REJECTED
        return self.row.certified and self.decision is (Decision.ACCEPTED if was_rejected else Decision.REJECTED)

    @property
    def summary(self) -> str:
        if not self.holding:
            return "No ruling decides it."
        if self.decision is None:
            return f"Not decided yet: {counted(self.sentences.count(Decision.REVIEW), 'sentence')} still for review."
        marked = ", so the certified verdict is marked wrong" * self.overrules
        return f"By ruling it is {self.decision}{marked}. The latest ruling holds, and changes no verdict."

    @property
    def history(self) -> list[str]:
        def fate(each: Ruling) -> str:
            if each.ruling != "undo" and each not in self.standing:
                return "(Undone) "
            return "(Replaced) " if each.ruling in _DECISIONS and each not in self.holding.values() else ""

        return [fate(each) + each.description for each in self.rulings]


def rule(
    run: Run, claim_id: str, action: Action, sentence: int | None, reason: str, ruler: str, key: SigningKey
) -> Ruled:
    """The ruling is on disk when this returns."""
    row = run.row(claim_id)
    before = Ruled(row, _read(run, claim_id).get(claim_id, []))
    if (defect := _defect(row, sentence)) is not None:
        raise InputError(f"cannot rule on {claim_id}: {defect}")
    if action == "undo" and not before.standing:
        raise InputError(f"{claim_id} has no ruling to undo")
    if action == "undo" and sentence is not None and len(row.parts) > 1 and sentence != before.standing[-1].sentence:
        raise InputError(f"undo takes back the latest ruling on {claim_id}, which is not on sentence {sentence + 1}")
    if action == "note" and not reason:
        raise InputError("a note needs its text; give it with --reason")
    check_text("the ruler's name", ruler)
    if reason:
        check_text("the reason", reason)
    draft = Ruling(
        roster=run.roster.hash,
        instance=run.manifest.instance,
        id=row.id,
        sentence=sentence if len(row.parts) > 1 and action != "undo" else None,
        ruling=action,
        reason=reason,
        ruler=ruler,
        public_key=bytes(key.verify_key),
        time=_time_after(before.rulings),
        signature=b"",
    )
    signed = draft.model_copy(update={"signature": key.sign(draft.hash).signature})
    write_atomically(run.folder / RULINGS / f"{signed.hash.hex()[:32]}.json", signed.to_json().encode())
    return Ruled(row, [*before.rulings, signed])


def check_text(what: str, text: str) -> None:
    if not text.strip() or len(text) > MOST_CHARACTERS or text.encode(errors="replace").decode() != text:
        raise InputError(f"{what} must be text, of at most {MOST_CHARACTERS:,} characters")


def _time_after(earlier: list[Ruling]) -> str:
    """A new ruling must be the latest, even where an earlier one came from a clock that runs ahead."""
    time = datetime.now(UTC)
    with suppress(IndexError, OverflowError, TypeError, ValueError):
        time = max(time, datetime.fromisoformat(earlier[-1].time) + timedelta(microseconds=1))
    return time.isoformat(timespec="microseconds")


def _defect(row: VerdictRow, sentence: int | None) -> str | None:
    if row.decision == Decision.INVALID:
        return f"it is invalid ({row.reason})"
    if sentence is not None and not 0 <= sentence < len(row.parts):
        return f"it has {counted(len(row.parts), 'sentence')}, and no sentence {sentence + 1}"
    return None


def rulings_of(run: Run) -> dict[str, Ruled]:
    """By id, in the order of the run. Each ruling is checked as it is read."""
    found = _read(run)
    # Arrow refuses to look for half of a surrogate pair, which no id holds.
    ids = [claim_id.encode(errors="replace").decode() for claim_id in found]
    rows = run.verdicts(pc.field("id").isin(ids) & pc.field("block").is_valid()) if ids else ()
    ruled = {row.id: Ruled(row, found[row.id]) for row in rows if row.id in found}
    for claim_id, its in found.items():
        if claim_id not in ruled or any(_defect(ruled[claim_id].row, each.sentence) for each in its):
            raise AuditFailure(RULING_CHECK, f"a ruling on {claim_id} names nothing that this run judged")
    return ruled


def _read(run: Run, only: str | None = None) -> dict[str, list[Ruling]]:
    found: dict[str, dict[bytes, Ruling]] = {}
    for path in listed(run.folder, f"{RULINGS}/*.json"):
        ruling = Ruling.from_json(path.read_bytes())
        if only not in (None, ruling.id):
            continue
        if not is_signature(ruling.public_key, ruling.hash, ruling.signature):
            raise AuditFailure(RULING_CHECK, f"the signature on {path} does not verify")
        if (ruling.roster, ruling.instance) != (run.roster.hash, run.manifest.instance):
            raise AuditFailure(RULING_CHECK, f"{path} is about another run")
        # A copy of an undo's file must not undo twice.
        found.setdefault(ruling.id, {})[ruling.signature] = ruling
    return {claim_id: sorted(its.values(), key=lambda each: each.time) for claim_id, its in found.items()}
