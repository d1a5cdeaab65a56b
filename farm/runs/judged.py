"""Holds judgments.parquet against the signed statements."""

from collections.abc import Iterator
from itertools import islice

import pyarrow.compute as pc

from committee.counting import CountedClaim, CountedRow
from committee.events import Answer, Question
from committee.statements import ANSWERS, ATTESTATIONS, TRIAGE_VOTES, Finding, Kind, Statement
from committee.tally import Outcome
from evidence_store.scratch import DiskMap
from farm.judging.table import binding, signed_opinion
from farm.runs.folder import Run

_ROWS_AT_ONCE = 8192
_Judged = tuple[str, int | None, tuple[str, str], int | None, Answer]
"""A row's assessor, sentence, hashes of claim and snapshot, triaged passage, and answer."""


class CleanJudgments:
    """The rows on claims as they were given. The table may be in any order."""

    def __init__(self, run: Run) -> None:
        self._seats = {member.name: seat for seat, member in enumerate(run.roster.members)}
        self._by_claim: DiskMap[list[_Judged]] = DiskMap()
        self.unmatched = 0
        """How many rows have not been held against a claim yet."""
        rows = run.judgments(~pc.field("variant").isin(["injected", "truncated"]))
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            by_claim = {repr(its): self._by_claim.get(repr(its)) or [] for its in {row.id for row in some}}
            for row in some:
                about = row.assessor, row.sentence, (row.claim_hash, row.snapshot), row.triaged_passage
                by_claim[repr(row.id)].append((*about, row.assessment.answer))
            self._by_claim.update(by_claim.items())
            self.unmatched += len(some)

    def agree_with(self, counted: CountedRow) -> bool:
        by_sentence: dict[int | None, list[_Judged]] = {claim.case.sentence: [] for claim in counted.claims}
        for row in self._by_claim.get(repr(counted.id)) or ():
            if row[1] in by_sentence and row[0] in self._seats:
                by_sentence[row[1]].append(row)
                self.unmatched -= 1
        return all(all(self._checks(claim, by_sentence[claim.case.sentence])) for claim in counted.claims)

    def _checks(self, claim: CountedClaim, rows: list[_Judged]) -> Iterator[bool]:
        signed: dict[tuple[int, int | None], list[Statement]] = {}
        for seat, said in claim.statements:
            # A filer sustains its own counter without asking its model.
            if said.kind in ANSWERS or (said.kind in TRIAGE_VOTES and said.filer != seat):
                signed.setdefault((seat, None if said.filer is None else said.passage), []).append(said)
        # Members vote on no forged or defective claim, though `score` has their models judge it.
        is_put_to_members = claim.verdict.outcome not in (Outcome.FRAUD, Outcome.INVALID)
        hashes, voters = binding(Question(claim.case)), set(claim.attestations)
        for name, _, its_hashes, passage, answer in rows:
            yield its_hashes == hashes
            if statements := signed.get((self._seats[name], passage)):
                yield any(_says(said, answer) for said in statements)
            elif passage is None and is_put_to_members:
                yield answer is None or isinstance(answer, Finding)
            voters -= {self._seats[name]} if passage is None else set()
        yield not voters


def _says(statement: Statement, answer: Answer) -> bool:
    if statement.kind in ATTESTATIONS:
        return answer == signed_opinion(statement)
    if statement.kind in TRIAGE_VOTES:
        return getattr(answer, "yes", None) is (statement.kind is Kind.COUNTER_SUSTAIN)
    return answer == (statement.grounds.finding if statement.grounds else Finding.NO_CLAIM)
