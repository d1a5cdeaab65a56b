"""Fills the cache for a whole input, so that models that take turns on a device are not loaded again for each wave."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from committee.events import Opinion, Question
from committee.forecast import Stance, forecast
from committee.policy import Policy, Thresholds
from evidence_store.decision import Case
from evidence_store.scratch import Spool
from farm.claims.rows import Rows
from farm.coordinator.waves import waves_of
from farm.judging.assessors import Assessors
from farm.judging.base import SeatQuestion


def attest_ahead(rows: Rows, policy: Policy, assessors: Assessors, seats: Collection[int]) -> None:
    for cases in _waves(rows, policy, assessors):
        assessors.assess(
            [SeatQuestion(seat, Question(case)) for case in cases for seat in seats if seat in assessors.specs]
        )


def _waves(rows: Rows, policy: Policy, assessors: Assessors) -> Iterator[list[Case]]:
    for wave in waves_of(rows, partial(assessors.cases_of, policy_hash=policy.hash), len(assessors.seats)):
        yield [case for case in wave.cases if case.defect(policy.hash) is None and not case.forged]


def judge_ahead(rows: Rows, assessors: Assessors, seats: Sequence[int], policy: Policy) -> None:
    """Each group of models is loaded once for attestation, and once for triage. `seats` are those judged here."""
    thresholds = Thresholds([entry.family for entry in assessors.committee.assessors], policy.rules)
    if not assessors.specs or len(assessors.load_groups()) < 2:
        return
    waves = partial(_waves, rows, policy, assessors)
    for cases in waves():
        assessors.prepare_evidence(cases)
    for group in assessors.load_groups():
        attest_ahead(rows, policy, assessors, group)
    triage: Spool[list[SeatQuestion]] = Spool()
    for cases in waves():
        votes = iter(assessors.assess([SeatQuestion(seat, Question(case)) for case in cases for seat in seats]))
        by_case = ((case, {seat: next(votes).opinion for seat in seats}) for case in cases)
        triage.append([asked for case, its in by_case for asked in _triage_questions(case, its, thresholds)])
    for group in assessors.load_groups():
        for asked in triage:
            assessors.assess([each for each in asked if each.seat in group])


def _triage_questions(case: Case, votes: dict[int, Opinion | None], thresholds: Thresholds) -> list[SeatQuestion]:
    asked: list[SeatQuestion] = []

    def note(seat: int, passage: int) -> None:
        asked.append(SeatQuestion(seat, Question(case, passage)))

    forecast(thresholds, [Stance(votes.get(seat), partial(note, seat)) for seat in range(thresholds.n)])
    return asked
