"""A block with all that its members will ask of their models, which is known before any of them signs."""

from collections.abc import Collection, Sequence
from functools import partial

from committee.events import Question
from committee.forecast import Stance, forecast
from committee.policy import Thresholds
from evidence_store.decision import Case
from farm.coordinator.blocks import Block
from farm.engines.steps import Steps
from farm.judging.assessment import Assessment
from farm.judging.base import Judge, SeatQuestion

Table = dict[tuple[int, bytes, int | None], Assessment]
"""By seat, decision, and in triage the cited passage."""


def judged(
    block: Block, judge: Judge, seats: Collection[int], thresholds: Thresholds, policy_hash: bytes
) -> Steps[tuple[Block, Table]]:
    """`seats` are those that are judged here. If any member is served, its counters cannot be foreseen."""
    table: Table = {}
    cases = [case for case in block.cases if case.defect(policy_hash) is None and not case.forged]
    questions = [Question(case) for case in cases]
    yield from looked_up([SeatQuestion(seat, question) for question in questions for seat in seats], table, judge)
    if len(seats) == thresholds.n:
        yield from looked_up([each for case in cases for each in _triage(case, table, thresholds)], table, judge)
    return block, table


def looked_up(asked: Sequence[SeatQuestion], table: Table, judge: Judge) -> Steps[list[Assessment]]:
    """The judge is asked for whatever the table lacks."""
    keys = [(seat, question.case.decision.hash, question.passage) for seat, question, _ in asked]
    if lacking := {key: each for key, each in zip(keys, asked, strict=True) if key not in table}:
        answers = yield from judge.asking(list(lacking.values()))
        table.update(zip(lacking, answers, strict=True))
    return [table[key] for key in keys]


def _triage(case: Case, table: Table, thresholds: Thresholds) -> list[SeatQuestion]:
    asked: list[SeatQuestion] = []

    def note(seat: int, passage: int) -> None:
        asked.append(SeatQuestion(seat, Question(case, passage)))

    votes = [table[seat, case.decision.hash, None].opinion for seat in range(thresholds.n)]
    if any(vote is not None and vote.objects for vote in votes):
        forecast(thresholds, [Stance(vote, partial(note, seat)) for seat, vote in enumerate(votes)])
    return asked
