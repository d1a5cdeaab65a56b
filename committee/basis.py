"""A verdict's score, quote and finding. They follow from the signed votes, so an audit derives them again."""

from collections import Counter
from collections.abc import Iterable

from committee.policy import CERTAIN, Policy, Thresholds
from committee.signing import Scope
from committee.statements import ATTESTATIONS, FINDINGS, Finding, Kind, Span, Statement
from committee.tally import Outcome, Tally, Verdict
from evidence_store.decision import Case
from evidence_store.snapshot import Snapshot

CONTRADICTION = "its certificates contradict each other, which proves equivocation by more than f members"
PARTLY_READ = "no member read all of the evidence"
INCOMPLETE = "a file or page that could not be read may support it"
_OF_A_REJECTION = {
    Finding.CONTRADICTED: "the evidence contradicts it",
    Finding.SILENT: "the evidence is silent on it",
}
_OF_NO_CERTIFICATE = {
    Finding.MISMATCH: "found another number, sign, unit, comparison or name in the evidence",
    Finding.LANGUAGE: "cannot read its language",
    Finding.CHARACTERS: "cannot read some of its signs or letters",
    Finding.SPLIT: "would cut the text into other sentences",
}


def score_of(vote: Statement) -> int:
    """The member's probability that the claim is supported, in millionths."""
    confidence = vote.confidence or 0
    return CERTAIN - confidence if vote.kind is Kind.FAIL else confidence


def _with_basis(
    verdict: Verdict,
    statements: Iterable[tuple[int, Statement]],
    thresholds: Thresholds,
    snapshot: Snapshot,
    version: int,
) -> Verdict:
    """`statements` are those that were counted, each with its signer's seat."""
    if verdict.outcome in (Outcome.INVALID, Outcome.FRAUD, Outcome.UNCHECKED):
        return verdict
    said = [(seat, statement) for seat, statement in statements if statement.kind in FINDINGS]
    found = Counter(finding for _, finding in {(seat, it.grounds.finding) for seat, it in said if it.grounds})
    finding, notes = None, []
    if verdict.outcome is Outcome.STABLE:
        finding = Finding.SUPPORTED
    elif verdict.certified:
        # More than f, so that an honest member is among them.
        finding = next((each for each in _OF_A_REJECTION if found[each] > thresholds.f), None)
        notes = [_OF_A_REJECTION[finding]] if finding else []
        if snapshot.gaps and finding is not Finding.CONTRADICTED:
            verdict, notes = verdict._replace(certified=False), [*notes, INCOMPLETE]
    else:
        notes = [f"{found[each]} {note}" for each, note in _OF_NO_CERTIFICATE.items() if found[each]]
    if version > 2 and _is_partly_read(snapshot, (statement for _, statement in said)):
        notes.append(PARTLY_READ)
    verdict = verdict._replace(reason="; ".join([verdict.reason, *notes]), finding=finding)
    if (vote := _deciding_vote(said, thresholds.k)) is None:
        return verdict
    verdict = verdict._replace(score=score_of(vote) / CERTAIN)
    if vote.grounds is None or (span := vote.grounds.quote) is None:
        return verdict
    return verdict._replace(quote=quoted(snapshot, span), source=snapshot.source_of(span.passage))


def final_verdict(
    case: Case,
    tally: Tally,
    statements: Iterable[tuple[int, Statement]],
    scope: Scope,
    policy: Policy,
    limits: Thresholds,
) -> Verdict:
    """By the rules of the scope's version. This replays every recorded tool call."""
    verdict = tally.verdict(case.defect(policy.hash, scope.version), case.forged)
    if scope.version == 1 or verdict.outcome is Outcome.INVALID:
        return verdict
    if verdict.outcome is not Outcome.FRAUD and tally.is_contradictory:
        verdict = Verdict(Outcome.DISPUTED, False, CONTRADICTION)
    verdict = _with_basis(verdict, statements, limits, case.snapshot, scope.version)
    unheard = tally.unheard
    return verdict._replace(unheard=tuple(scope.roster.members[seat].name for seat in unheard)) if unheard else verdict


def quoted(snapshot: Snapshot, span: Span) -> str:
    """Without the passage's title, unless the span has nothing else."""
    passage = snapshot.passages[span.passage]
    title = len(passage.titled) - len(passage.text)
    return passage.titled[max(span.start, title) if span.end > title else span.start : span.end]


def _is_partly_read(snapshot: Snapshot, said: Iterable[Statement]) -> bool:
    """Some votes say what was read, and none of them all of it. Text that a member set aside counts as read."""
    readings = {it.grounds.read + it.set_aside for it in said if it.grounds and it.kind in ATTESTATIONS}
    return bool(readings) and not any(_leave_only_spaces(spans, snapshot) for spans in readings)


def _leave_only_spaces(spans: Iterable[Span], snapshot: Snapshot) -> bool:
    """Of the passages' texts. Titles may be left out."""
    texts = [passage.text for passage in snapshot.passages]
    reached = [0] * len(texts)
    for at, start, end in sorted(spans):
        title = snapshot.lengths[at] - len(texts[at])
        if texts[at][reached[at] : max(start - title, 0)].strip():
            return False
        reached[at] = max(reached[at], end - title)
    return not any(text[end:].strip() for text, end in zip(texts, reached, strict=True))


def _deciding_vote(said: Iterable[tuple[int, Statement]], k: int) -> Statement | None:
    """The k-th highest. A member that signed two votes counts once, with the lower."""
    by_seat: dict[int, Statement] = {}
    for seat, vote in said:
        other = by_seat.get(seat)
        if vote.kind in ATTESTATIONS and (other is None or (score_of(vote), vote.leaf) < (score_of(other), other.leaf)):
            by_seat[seat] = vote
    ranked = sorted(by_seat, key=lambda seat: (-score_of(by_seat[seat]), seat))
    return by_seat[ranked[k - 1]] if len(ranked) >= k else None
