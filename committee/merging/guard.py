"""Fixes the input, has it attested, closes the merge, and leaves a record that anyone can replay."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from committee.audit import AuditFailure, audit
from committee.bundle import Bundle
from committee.codec import Document, FormatError
from committee.merging.closure import Invariant, Merged, Refusal, close
from committee.merging.partials import Partial, Task
from committee.roster import Roster
from committee.tally import Outcome
from evidence_store.decision import MAX_CLAIM_CHARACTERS
from evidence_store.hashing import digest, hash_bytes

MERGE_CHECK = "merge"
MAX_PARTIAL_BYTES = 2**20


class PartialClaim(NamedTuple):
    """A partial as a claim on the task's evidence. Its id binds the verdict to the task and the partial's hash."""

    id: str
    claim: str


Attest = Callable[[Sequence[PartialClaim]], Sequence[Bundle]]
Given = Partial | bytes


@dataclass(frozen=True)
class Discarded:
    partial: bytes
    cause: str


class MergeRecord(Document):
    format: str = "astral-merge"
    version: int
    """That of its bundles."""
    task: Task
    partials: tuple[Partial, ...]
    """The input that the task's branches signed, in the order of its hashes."""
    foreign: tuple[bytes, ...]
    """The hashes of the other input: unreadable, or not signed by a branch for this task."""
    callables: tuple[str, ...]
    """The names of the invariants that were given in Python."""
    discarded: tuple[Discarded, ...]
    merged: Merged | None
    refusal: Refusal | None
    bundles: tuple[Bundle, ...]
    """The one that fixes the input, and then the partials'."""


def merge(
    task: Task,
    partials: Iterable[Given],
    attest: Attest,
    roster: Roster,
    *,
    invariants: Mapping[str, Invariant] | None = None,
    fan_out_again: Callable[[MergeRecord], Iterable[Given]] | None = None,
    retries: int = 1,
) -> MergeRecord:
    """After a refusal, `fan_out_again` gives a whole new input, at most `retries` times."""
    signed, foreign = _fix_input(task, partials)
    bundles = tuple(attest(_partial_claims(task, signed, foreign)))
    record = _decide(task, signed, foreign, bundles, roster, invariants or {})
    if record.refusal is None or fan_out_again is None or retries < 1:
        return record
    return merge(
        task,
        fan_out_again(record),
        attest,
        roster,
        invariants=invariants,
        fan_out_again=fan_out_again,
        retries=retries - 1,
    )


def audit_merge(record: MergeRecord, roster: Roster, invariants: Mapping[str, Invariant] | None = None) -> None:
    """Replay it from its partials and certificates. A callable that is not given is taken to have said as recorded."""
    refusal = record.refusal
    blamed = {
        name for name in record.callables if refusal and refusal.cause == f"the artifact breaks the invariant {name}"
    }
    field = refusal.field.removeprefix("fields/") if refusal and refusal.field else False
    as_recorded: dict[str, Invariant] = {name: _always(field if name in blamed else True) for name in record.callables}
    signed, _ = _fix_input(record.task, record.partials)
    replayed = _decide(
        record.task, signed, record.foreign, record.bundles, roster, {**as_recorded, **(invariants or {})}
    )
    stated, derived = record.model_dump(mode="json"), replayed.model_dump(mode="json")
    for name in stated:
        if stated[name] != derived[name]:
            raise AuditFailure(MERGE_CHECK, f"replaying it does not give its `{name}`")


def partial_claim(task: Task, partial: Partial) -> PartialClaim:
    return PartialClaim(f"{task.hash.hex()}/{partial.hash.hex()}", partial.claim(task))


def _partial_claims(task: Task, partials: Sequence[Partial], foreign: Sequence[bytes]) -> list[PartialClaim]:
    """The first has no claim. The committee only orders it, and so signs for the input before it judges any."""
    fixed = digest("astral/merge-input", ([partial.hash for partial in partials], list(foreign)))
    put = (partial_claim(task, partial) for partial in partials if _can_be_put(task, partial))
    return [PartialClaim(f"{task.hash.hex()}/input/{fixed.hex()}", ""), *put]


def _always(result: bool | str) -> Invariant:
    return lambda _: result


def _can_be_put(task: Task, partial: Partial) -> bool:
    return 0 < len(partial.claim(task)) <= MAX_CLAIM_CHARACTERS


def _fix_input(task: Task, given: Iterable[Given]) -> tuple[tuple[Partial, ...], tuple[bytes, ...]]:
    """Sorted by content, so that neither order nor repetition leaves a trace."""
    signed: dict[bytes, Partial] = {}
    foreign = set()
    # Through JSON, since an object could have been changed since its hash was taken.
    for data in sorted({each.to_json().encode() if isinstance(each, Partial) else each for each in given}):
        try:
            partial = Partial.from_json(data) if len(data) <= MAX_PARTIAL_BYTES else None
        except FormatError:
            partial = None
        if partial is not None and partial.is_signed_for(task) and len(partial.to_json()) <= MAX_PARTIAL_BYTES:
            signed.setdefault(partial.hash, partial)
        else:
            foreign.add(hash_bytes(data))
    return tuple(signed[key] for key in sorted(signed)), tuple(sorted(foreign))


def _decide(
    task: Task,
    partials: Sequence[Partial],
    foreign: Sequence[bytes],
    bundles: Sequence[Bundle],
    roster: Roster,
    invariants: Mapping[str, Invariant],
) -> MergeRecord:
    put = [partial for partial in partials if _can_be_put(task, partial)]
    about = [(bundle.id, bundle.proof.claim, bundle.proof.decision.afs_root) for bundle in bundles if bundle.proof]
    asked = [(*each, task.evidence.root) for each in _partial_claims(task, partials, foreign)]
    if about != asked or len(bundles) != len(asked) or len({bundle.instance for bundle in bundles}) > 1:
        raise AuditFailure(MERGE_CHECK, "the bundles are not those of one run on this input and this task's evidence")
    verdicts = [audit(bundle, roster) for bundle in bundles]
    if any(each.outcome is Outcome.UNCHECKED for bundle in bundles for each in bundle.sentences):
        raise AuditFailure(MERGE_CHECK, "a part of a partial was left unchecked")
    too_odd = f"it adds nothing, or more than {MAX_CLAIM_CHARACTERS:,} characters"
    discarded = [Discarded(partial.hash, too_odd) for partial in partials if not _can_be_put(task, partial)]
    attested, undecided = [], []
    for partial, verdict in zip(put, verdicts[1:], strict=True):
        if verdict.outcome is Outcome.STABLE:
            attested.append(partial)
            continue
        discarded.append(Discarded(partial.hash, f"{verdict.outcome}: {verdict.reason}"))
        undecided += [] if verdict.certified else [partial]
    result = close(task, attested, undecided, partials, invariants)
    return MergeRecord(
        version=max(bundle.version for bundle in bundles),
        task=task,
        partials=tuple(partials),
        foreign=tuple(foreign),
        callables=tuple(sorted(invariants)),
        discarded=tuple(discarded),
        merged=result if isinstance(result, Merged) else None,
        refusal=result if isinstance(result, Refusal) else None,
        bundles=tuple(bundles),
    )
