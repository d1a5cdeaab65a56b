"""A run's rows as the page's script reads them. Places in a text are in code points."""

from collections.abc import Sequence
from typing import Any

from committee.basis import quoted, score_of
from committee.counting import CountedClaim, CountedRow
from committee.policy import CERTAIN
from committee.statements import ANSWERS, Finding, Kind, Span, Statement
from evidence_store.snapshot import Passage
from farm.report.markdown import markdown_tree
from farm.runs.decision import decision_of
from farm.runs.explain import provenance, set_aside_rows
from farm.runs.plain import claim_in_words, row_in_words
from farm.runs.rulings import Ruled
from farm.runs.verdicts import VerdictRow

_LETTERS = {Kind.PASS: "P", Kind.FAIL: "F", Kind.UNSURE: "U", Kind.ABSTAIN: "A", Kind.UNCHECKED: "N"}
# A member's vote on a row is its first of these on any sentence. A dash is no vote.
_WORST_FIRST = "FU-APN"
_HUNDREDTH = CERTAIN // 100
_MOST_REMEMBERED = 100_000


class Passages:
    """Numbers the passages as they come, so that the page holds one copy of a passage that many rows share."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._count = 0
        self.new: list[tuple[str, str, str]] = []
        """Those that were numbered since the list was last emptied."""

    def number_of(self, passage: Passage) -> int:
        if (address := passage.address) not in self._numbers:
            if len(self._numbers) == _MOST_REMEMBERED:
                self._numbers.clear()
            self._numbers[address], self._count = self._count, self._count + 1
            self.new.append((passage.text, passage.title, passage.url))
        return self._numbers[address]


def letters_of(row: VerdictRow, counted: CountedRow | None, names: Sequence[str]) -> str:
    """Each member's vote on the row."""
    if counted is None or len(counted.claims) == 1:
        return "".join(
            "P" if it in row.passed else "F" if it in row.failed else "U" if it in row.unsure else "-" for it in names
        )
    votes = list(map(_answers, counted.claims))
    its = ([_LETTERS[each[seat].kind] if seat in each else "-" for each in votes] for seat in range(len(names)))
    return "".join(min(letters, key=_WORST_FIRST.index) for letters in its)


def details_of(row: VerdictRow, counted: CountedRow | None, names: Sequence[str], passages: Passages) -> dict[str, Any]:
    if counted is None:
        return {"why": f"Invalid: {row.reason}."}
    snapshot, votes = counted.deciding.case.snapshot, list(map(_answers, counted.claims))
    set_aside = {names[seat]: vote.set_aside for seat, vote in votes[0].items()}
    return {
        "why": row_in_words(counted, names),
        "text": row.claim,
        "markdown": markdown_tree(row.claim or ""),
        "question": row.question,
        "label": row.label,
        "sentences": [_sentence(*each, names) for each in zip(counted.claims, votes, strict=True)],
        "deciding": counted.deciding.case.position,
        "evidence": list(map(passages.number_of, snapshot.passages)),
        "origins": [provenance(snapshot, at) for at in range(len(snapshot.passages)) if snapshot.tool_calls],
        "aside": [text for text, *_ in set_aside_rows(snapshot, set_aside)] if row.screened else [],
    }


def ruling_of(ruled: Ruled) -> dict[str, Any]:
    return {
        "id": ruled.row.id,
        "decision": ruled.decision,
        "overrules": ruled.overrules,
        "sentences": ruled.sentences,
        "targets": list(ruled.holding),
        "summary": ruled.summary,
        "history": ruled.history,
        "canUndo": bool(ruled.standing),
    }


def _answers(claim: CountedClaim) -> dict[int, Statement]:
    return {seat: said for seat, said in claim.statements if said.kind in ANSWERS}


def _sentence(claim: CountedClaim, votes: dict[int, Statement], names: Sequence[str]) -> dict[str, Any]:
    verdict, snapshot = claim.verdict, claim.case.snapshot
    objections = {counter.filer: [counter.passage, claim.tally.state_of(counter)] for counter in claim.tally.filed}

    def vote_of(seat: int) -> list[Any]:
        """Its letter and score; any fault that it found, with the quote; and any objection's passage and fate."""
        if (vote := votes.get(seat)) is None or vote.confidence is None:
            return [_LETTERS[vote.kind] if vote else "-"]
        # Rounded down, so that a vote that is too weak to pass never shows the score that passes.
        score = score_of(vote) // _HUNDREDTH / 100
        finding = vote.grounds.finding if vote.grounds and vote.grounds.finding is not Finding.SUPPORTED else ""
        fault = [finding, _quote(vote), *objections.get(seat, ())] if finding or seat in objections else []
        return [_LETTERS[vote.kind], score, *fault]

    quotes = filter(None, map(_quote, votes.values()))
    return {
        "span": claim.case.span,
        "decision": decision_of(verdict.outcome, verdict.certified),
        "why": claim_in_words(claim, names),
        "finding": verdict.finding,
        "quote": next((span for span in quotes if quoted(snapshot, span) == verdict.quote), None),
        "votes": list(map(vote_of, range(len(names)))) if votes else [],
    }


def _quote(vote: Statement) -> Span | None:
    return vote.grounds.quote if vote.grounds else None
