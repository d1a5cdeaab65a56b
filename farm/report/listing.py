"""One row as the page lists it: a short entry to filter by, and the details that are shown when it is opened."""

from collections.abc import Iterator, Sequence
from typing import Any

from committee.basis import quoted, score_of
from committee.counting import CountedClaim, CountedRow
from committee.policy import CERTAIN
from committee.statements import ANSWERS, Finding, Kind, Span, Statement
from evidence_store.snapshot import Snapshot
from farm.runs.decision import decision_of
from farm.runs.explain import provenance, set_aside_rows
from farm.runs.plain import claim_in_words, row_in_words
from farm.runs.verdicts import VerdictRow

# Of longer evidence only the start, and what stands around each quote, is shown.
_WHOLE_CHARACTERS, _AROUND, _MOST_PASSAGES, _LONGEST_QUOTE = 8000, 400, 40, 400
_LETTERS = {Kind.PASS: "P", Kind.FAIL: "F", Kind.UNSURE: "U", Kind.ABSTAIN: "A", Kind.UNCHECKED: "N"}
# A member's vote on a row is its first of these on any sentence. A dash is no vote.
_WORST_FIRST = "FU-APN"


def letters_of(row: VerdictRow, counted: CountedRow | None, names: Sequence[str]) -> str:
    """Each member's vote on the row."""
    if counted is None or len(counted.claims) == 1:
        return "".join(
            "P" if it in row.passed else "F" if it in row.failed else "U" if it in row.unsure else "-" for it in names
        )
    votes = list(map(_answers, counted.claims))
    its = ([_LETTERS[each[seat].kind] if seat in each else "-" for each in votes] for seat in range(len(names)))
    return "".join(min(letters, key=_WORST_FIRST.index) for letters in its)


def details_of(row: VerdictRow, counted: CountedRow | None, names: Sequence[str]) -> dict[str, Any]:
    if counted is None:
        return {"why": f"Unusable: {row.reason}.", "sentences": [], "evidence": []}
    snapshot, votes = counted.deciding.case.snapshot, list(map(_answers, counted.claims))
    quotes = [span for claim, its in zip(counted.claims, votes, strict=True) if (span := _quote_of(claim, its))]
    set_aside = {names[seat]: vote.set_aside for seat, vote in votes[0].items()}
    return {
        "why": row_in_words(counted, names),
        "question": row.question,
        "sentences": [_sentence(*each, names) for each in zip(counted.claims, votes, strict=True)],
        "evidence": list(_evidence(snapshot, quotes)),
        "aside": set_aside_rows(snapshot, set_aside) if row.screened else [],
    }


def _answers(claim: CountedClaim) -> dict[int, Statement]:
    return {seat: said for seat, said in claim.statements if said.kind in ANSWERS}


def _quote_of(claim: CountedClaim, votes: dict[int, Statement]) -> Span | None:
    spans = (vote.grounds.quote for vote in votes.values() if vote.grounds and vote.grounds.quote)
    return next((span for span in spans if quoted(claim.case.snapshot, span) == claim.verdict.quote), None)


def _sentence(claim: CountedClaim, votes: dict[int, Statement], names: Sequence[str]) -> dict[str, Any]:
    states = {counter.filer: f"{claim.tally.state_of(counter)}" for counter in claim.tally.filed}

    def vote_of(seat: int) -> list[Any]:
        """Its letter and score; and for an objection, the passage, the words in it and what became of it."""
        if (vote := votes.get(seat)) is None or vote.confidence is None:
            return [_LETTERS[vote.kind] if vote else "-"]
        shown: list[Any] = [_LETTERS[vote.kind], score_of(vote) // 1000 * 1000 / CERTAIN]
        grounds = vote.grounds
        if seat in states or (grounds and grounds.finding is Finding.MISMATCH):
            words = quoted(claim.case.snapshot, grounds.quote)[:_LONGEST_QUOTE] if grounds and grounds.quote else ""
            shown += [(vote.passage or 0) + 1, words, states.get(seat, "mismatch")]
        return shown

    verdict = claim.verdict
    return {
        "span": claim.case.span,
        "group": decision_of(verdict.outcome, verdict.certified),
        "why": claim_in_words(claim, names) if claim.case.response and len(claim.case.response.sentences) > 1 else "",
        "votes": list(map(vote_of, range(len(names)))) if votes else [],
    }


def _evidence(snapshot: Snapshot, quotes: Sequence[Span]) -> Iterator[list[Any]]:
    """Each passage's number, its source, and its text in pieces of which every second one is a quote."""
    is_whole = sum(snapshot.lengths) <= _WHOLE_CHARACTERS
    for at, passage in enumerate(snapshot.passages):
        text, edges = passage.titled, [0]
        for _, start, end in sorted(span for span in quotes if span.passage == at):
            edges += [max(start, edges[-1]), max(end, edges[-1])]
        if len(edges) == 1 and at >= _MOST_PASSAGES and not is_whole:
            continue
        pieces = [text[start:end] for start, end in zip(edges, [*edges[1:], len(text)], strict=True)]
        if not is_whole:
            pieces[::2] = [it if len(it) < 2 * _AROUND else f"{it[:_AROUND]} […] {it[-_AROUND:]}" for it in pieces[::2]]
        origin = provenance(snapshot, at) if snapshot.tool_calls else ""
        yield [at + 1, "; ".join(filter(None, (passage.url, origin))), *pieces]
