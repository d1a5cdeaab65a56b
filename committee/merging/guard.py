"""Fixes the input, has it attested, closes the merge, and leaves a record that anyone can replay."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

from committee.audit import AuditFailure, audit
from committee.bundle import Bundle
from committee.codec import UNLESS_EMPTY, UNLESS_NONE, VERSION, Document, FormatError
from committee.merging.advice import advice
from committee.merging.closure import Merged, Refusal, close
from committee.merging.invariants import Invariant
from committee.merging.meaning import canonical
from committee.merging.partials import MAX_PARTIAL_BYTES, Partial, Task
from committee.merging.wording import assertions, whole_claim
from committee.roster import Roster
from committee.tally import Outcome, Verdict
from evidence_store.decision import MAX_CLAIM_CHARACTERS
from evidence_store.hashing import digest, hash_bytes
from evidence_store.snapshot import Snapshot

MERGE_CHECK = "merge"


class PartialClaim(NamedTuple):
    """A claim on the task's evidence. Its id binds the verdict to the task, and to a partial or a sentence."""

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
    by_value: Annotated[bool, UNLESS_EMPTY] = False
    """Each value was judged by itself, and its bundle leaves out the task's evidence. Otherwise each partial was."""
    discarded: tuple[Discarded, ...]
    merged: Merged | None
    refusal: Refusal | None
    bundles: tuple[Bundle, ...]
    """The one that fixes the input, and then those of the partials or their values."""
    ending: Annotated[Bundle | None, UNLESS_NONE] = None
    """The committee's signature on the result, where Python invariants keep an audit from replaying it."""

    def whole_bundles(self) -> list[Bundle]:
        """Each can be audited by itself."""
        return [_with_evidence(each, self.task.evidence) if self.by_value else each for each in self.bundles]

    def explain(self) -> str:
        """What was discarded, and after a refusal, why and what would settle it."""
        return "\n".join(self.explanation())

    def explanation(self, names: Mapping[bytes, str] | None = None) -> Iterator[str]:
        """The same, line by line. `names` says what to call each partial, in place of its branch."""
        named = {each.hash: f"the partial of {each.branch}" for each in self.partials} | dict(names or {})
        yield from (f"Discarded {named[each.partial]}: {each.cause}" for each in self.discarded)
        if self.refusal is not None:
            had_outage = any(each.outcome is Outcome.TENTATIVE for each in self.bundles)
            yield from advice(self.refusal, named, had_outage=had_outage)

    def unproved(self) -> Iterator[str]:
        if self.callables:
            yield f"These invariants were not replayed, since they are Python: {', '.join(self.callables)}."
        if uncertified := sum(not bundle.certified for bundle in self.bundles[1:]):
            yield f"{uncertified} of the verdicts by which it discarded partials are consistent, not certified."
        if self.version == 1:
            yield "A merge of version 1 may hold a step that a branch left out, and does not fix its Python invariants."
        if self.task.f == 0:
            yield tolerates_no_fault(self.task)


def tolerates_no_fault(task: Task) -> str:
    return f"With {len(task.branches)} branches f is 0, so the task tolerates no faulty branch. That takes four."


class _Input(NamedTuple):
    task: Task
    partials: tuple[Partial, ...]
    foreign: tuple[bytes, ...]
    callables: tuple[str, ...]
    by_value: bool
    version: int = VERSION


def merge(
    task: Task,
    partials: Iterable[Given],
    attest: Attest,
    roster: Roster,
    *,
    by_value: bool = True,
    invariants: Mapping[str, Invariant] | None = None,
    fan_out_again: Callable[[MergeRecord], Iterable[Given]] | None = None,
    retries: int = 1,
) -> MergeRecord:
    """After a refusal, `fan_out_again` gives a whole new input, at most `retries` times."""
    while True:
        given = _Input(task, *_fix_input(task, partials), tuple(sorted(invariants or {})), by_value)
        record = _decide(given, attest(_all_claims(given, _claims_by_partial(given))), roster, invariants or {})
        if record.callables:
            record = record.model_copy(update={"ending": attest([_ending(record)])[0]})
        if record.refusal is None or fan_out_again is None or retries < 1:
            return record
        partials, retries = fan_out_again(record), retries - 1


def audit_merge(record: MergeRecord, roster: Roster, invariants: Mapping[str, Invariant] | None = None) -> None:
    """Replay it from its partials and certificates. A callable that is not given is taken to have said as recorded."""
    refusal = record.refusal
    blamed = {
        name for name in record.callables if refusal and refusal.cause == f"the artifact breaks the invariant {name}"
    }
    field = refusal.field.removeprefix("fields/") if refusal and refusal.field else False
    as_recorded: dict[str, Invariant] = {name: _always(field if name in blamed else True) for name in record.callables}
    checks, (signed, _) = {**as_recorded, **(invariants or {})}, _fix_input(record.task, record.partials)
    by_value = record.by_value and record.version > 1
    given = _Input(record.task, signed, record.foreign, tuple(sorted(checks)), by_value, record.version)
    replayed = _decide(given, record.whole_bundles(), roster, checks)
    for name in (name for name in MergeRecord.model_fields if name != "ending"):
        if record.model_dump(mode="json", include={name}) != replayed.model_dump(mode="json", include={name}):
            raise AuditFailure(MERGE_CHECK, f"replaying it does not give its `{name}`")
    if (ending := record.ending) is not None:
        audit(ending, roster)
    is_due = bool(record.callables) and record.version > 1
    if (ending.id if ending and ending.proof else None) != (_ending(record).id if is_due else None) or (
        ending and not is_due
    ):
        raise AuditFailure(MERGE_CHECK, "the committee did not sign for this result of its Python invariants")


def partial_claim(task: Task, partial: Partial) -> PartialClaim:
    return PartialClaim(f"{task.hash.hex()}/{partial.hash.hex()}", whole_claim(task, partial))


def _claims_by_partial(given: _Input) -> dict[bytes, dict[PartialClaim, str]]:
    """Each claim with its place. A partial that cannot be put to the committee is left out."""
    task, found = given.task, {}
    for partial in given.partials:
        if given.by_value:
            sentences = assertions(task, partial)
            claims = {
                PartialClaim(f"{task.hash.hex()}/{digest('astral/assertion', it).hex()}", it): at
                for at, it in sentences
            }
        else:
            claims = {whole: ""} if (whole := partial_claim(task, partial)).claim else {}
        # A finished branch that has nothing to show still states that no step is to be taken.
        says_something = claims or (given.version > 1 and not partial.prefix)
        if says_something and all(len(each.claim) <= MAX_CLAIM_CHARACTERS for each in claims):
            found[partial.hash] = claims
    return found


def _all_claims(given: _Input, by_partial: Mapping[bytes, Iterable[PartialClaim]]) -> list[PartialClaim]:
    """The first has no claim. The committee only orders it, and so signs for the input before it judges any."""
    terms = (given.callables, given.by_value) if given.version > 1 else ()
    fixed = digest("astral/merge-input", ([partial.hash for partial in given.partials], list(given.foreign), *terms))
    distinct = dict.fromkeys(claim for claims in by_partial.values() for claim in claims)
    return [PartialClaim(f"{given.task.hash.hex()}/input/{fixed.hex()}", ""), *distinct]


def _ending(record: MergeRecord) -> PartialClaim:
    result = canonical(record.model_dump(mode="json", include={"merged", "refusal"}))
    fixed = digest("astral/merge-ending", (record.bundles[0].id, record.bundles[0].instance, result))
    return PartialClaim(f"{record.task.hash.hex()}/ending/{fixed.hex()}", "")


def _with_evidence(bundle: Bundle, evidence: Snapshot) -> Bundle:
    return bundle.model_copy(update={"proof": bundle.proof and replace(bundle.proof, evidence=evidence)})


def _always(result: bool | str) -> Invariant:
    return lambda _: result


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


def _verdicts(given: _Input, asked: Sequence[PartialClaim], bundles: Sequence[Bundle], roster: Roster) -> list[Verdict]:
    about = [(bundle.id, bundle.proof.claim, bundle.proof.decision.afs_root) for bundle in bundles if bundle.proof]
    is_one_run = (
        {(each.instance, each.version) for each in bundles} == {(bundles[0].instance, given.version)}
        if bundles
        else False
    )
    if about != [(*each, given.task.evidence.root) for each in asked] or len(bundles) != len(asked) or not is_one_run:
        raise AuditFailure(MERGE_CHECK, "the bundles are not those of one run on this input and this task's evidence")
    verdicts = [audit(bundle, roster) for bundle in bundles]
    if any(each.outcome is Outcome.UNCHECKED for bundle in bundles for each in bundle.sentences):
        raise AuditFailure(MERGE_CHECK, "a part of a partial was left unchecked")
    return verdicts


def _decide(
    given: _Input, bundles: Sequence[Bundle], roster: Roster, invariants: Mapping[str, Invariant]
) -> MergeRecord:
    asked = _all_claims(given, by_partial := _claims_by_partial(given))
    verdicts = dict(zip(asked, _verdicts(given, asked, bundles, roster), strict=True))
    too_odd = f"it adds nothing, or {'a value has ' * given.by_value}more than {MAX_CLAIM_CHARACTERS:,} characters"
    discarded = [Discarded(partial.hash, too_odd) for partial in given.partials if partial.hash not in by_partial]
    attested, undecided = [], []
    for partial in (each for each in given.partials if each.hash in by_partial):
        claims = by_partial[partial.hash]
        if not (failing := [claim for claim in claims if verdicts[claim].outcome is not Outcome.STABLE]):
            attested.append(partial)
            continue
        verdict = verdicts[worst := max(failing, key=lambda claim: verdicts[claim].certified)]
        place = f'{claims[worst]} ("{worst.claim[:200]}") is ' if given.by_value else ""
        others = f"; and {len(failing) - 1:,} more of its values are not attested" if len(failing) > 1 else ""
        discarded.append(Discarded(partial.hash, f"{place}{verdict.outcome}: {verdict.reason}{others}"))
        undecided += [] if verdict.certified else [partial]
    result = close(given.task, attested, undecided, given.partials, invariants, given.version)
    return MergeRecord(
        **given._asdict(),
        discarded=tuple(discarded),
        merged=result if isinstance(result, Merged) else None,
        refusal=result if isinstance(result, Refusal) else None,
        bundles=tuple(_with_evidence(each, Snapshot(())) if given.by_value else each for each in bundles),
    )
