"""Takes blocks that have been judged through the protocol, and writes them and their verdicts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, takewhile

from committee.basis import score_of
from committee.counting import CountedClaim, CountedRow, counted_rows
from committee.events import Batch, Question
from committee.policy import CERTAIN
from committee.record import BlockRecord
from committee.statements import TRIAGE_VOTES, Finding, Kind
from farm.coordinator.blocks import Block
from farm.coordinator.consensus import Consensus
from farm.errors import RunError
from farm.inputs.rows import Row
from farm.judging.assessment import NO_VOTE_ARRIVED, Assessment
from farm.judging.base import SeatQuestion
from farm.judging.table import JudgmentRow, signed_opinion
from farm.runs.folder import Run
from farm.runs.verdicts import VerdictRow
from farm.runs.writing import RunWriter

Deliver = Callable[[list[VerdictRow]], None]


def decide(
    blocks: Sequence[Block],
    assess: Callable[[Sequence[SeatQuestion]], list[Assessment]],
    consensus: Consensus,
    writer: RunWriter,
) -> list[VerdictRow]:
    """When it returns, the blocks are on disk and the members have retired them."""
    run, batches = writer.run, [Batch(tuple(block.cases)) for block in blocks if block.cases]
    names = [member.name for member in run.roster.members]
    run.store.pin(case.snapshot for batch in batches for case in batch.cases if not case.position)
    consensus.order(batches)
    while asked := consensus.questions():
        assessments = assess(asked)
        # Before any member signs on them, so that every vote has its judgment in the run.
        answered = zip(asked, assessments, strict=True)
        writer.add_judgments(JudgmentRow.of(names[a.seat], a.question, a.variant, it) for a, it in answered)
        consensus.answer([assessment.answer for assessment in assessments])
    consensus.seal(batches)
    run.write_proofs(consensus.new_proofs())
    rows, verdicts = (row for block in blocks for row in block.rows), list[VerdictRow]()
    for number, batch in enumerate(batches, len(writer.whole.blocks) + 1):
        verdicts += _verdicts(rows, _store_block(writer, number, consensus.take(batch)), number, run)
    verdicts += map(_unusable, rows)
    writer.add_verdicts(verdicts)
    consensus.retire()
    return verdicts


def go_over_stored_blocks(rows: Iterator[Row], writer: RunWriter) -> Iterator[list[VerdictRow]]:
    """A resumed run takes the verdicts of its first rows from the blocks that it has."""
    run = writer.run
    for number in takewhile(set(run.block_numbers()).__contains__, count(1)):
        verdicts = list(_verdicts(rows, counted := list(run.counted_rows(number)), number, run))
        writer.whole.add_block(counted[0].deciding.record)
        writer.add_verdicts(verdicts)
        yield verdicts


def _store_block(writer: RunWriter, number: int, record: BlockRecord | None) -> list[CountedRow]:
    run = writer.run
    if record is None:
        raise RunError(f"the members are past block {number} of {run.folder}; use another --out")
    rows = list(counted_rows(record, run.scope, run.policy))
    if served := {seat: member.name for seat, member in enumerate(run.roster.members) if member.url is not None}:
        writer.add_judgments(its for row in rows for claim in row.claims for its in _served_judgments(claim, served))
    run.write_block(number, record)
    writer.whole.add_block(record)
    return rows


def _served_judgments(claim: CountedClaim, served: dict[int, str]) -> Iterator[JudgmentRow]:
    """All that is known of a served member's judgment is the vote that it signed."""
    known = {
        seat: Assessment(signed_opinion(vote), score_of(vote) / CERTAIN) for seat, vote in claim.attestations.items()
    }
    for seat, said in claim.statements:
        if said.kind is Kind.UNCHECKED:
            known.setdefault(seat, Assessment(None, unreadable=Finding.NO_CLAIM))
        elif said.kind is Kind.ABSTAIN and said.grounds is not None:
            known.setdefault(seat, Assessment(None, silence="it abstained", unreadable=said.grounds.finding))
    for seat, said in claim.statements:
        if seat in served and said.kind in TRIAGE_VOTES and said.filer != seat:
            question, sustains = Question(claim.case, said.passage), said.kind is Kind.COUNTER_SUSTAIN
            yield JudgmentRow.of(
                served[seat], question, "clean", Assessment.of(question, float(sustains), said.passage or 0)
            )
    for seat, name in served.items():
        if seat in known or (claim.tally.daqc and not claim.case.forged):
            yield JudgmentRow.of(
                name, Question(claim.case), "clean", known.get(seat) or Assessment.silent(NO_VOTE_ARRIVED)
            )


def _verdicts(rows: Iterator[Row], claims: Iterable[CountedRow], number: int, run: Run) -> Iterator[VerdictRow]:
    """Those of one block's claims, and of the unusable rows before each. It takes no more of `rows` than those."""
    for claim in claims:
        while (row := next(rows, None)) is not None and row.content is None:
            yield _unusable(row)
        if row is None or row.content is None or row.id != claim.id:
            raise RunError(f"block {number} of {run.folder} holds other claims than the input; use another --out")
        yield VerdictRow.of(claim, number, run.roster, row.content.label).beside(row.extra)


def _unusable(row: Row) -> VerdictRow:
    return VerdictRow.unusable(row.id, f"{row.where}: {row.problem}").beside(row.extra)
