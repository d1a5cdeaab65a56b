"""How many claims a committee's local models judge in a second, once they are loaded."""

from collections.abc import Sequence

from committee.events import Question
from evidence_store.decision import Case
from farm.bench.ratios import timed
from farm.errors import InputError
from farm.inputs.reading import Claims, sample
from farm.judging.assessors import Assessors
from farm.judging.base import SeatQuestion

_ENOUGH_SECONDS, _FIRST_CLAIMS, _MOST_CLAIMS = 10, 4, 1024


def claims_a_second(assessors: Assessors, claims: Claims) -> tuple[float, int]:
    """The rate, and the number of claims that it was measured on. Models that take turns are timed turn by turn."""
    by_row = (assessors.cases_of(row, b"") for row in sample(claims, _MOST_CLAIMS, 0).rows)
    if not (rows := [cases for cases in by_row if cases and not cases[0].defect(b"")]):
        raise InputError(f"{claims.name} has no usable claim")
    seconds_a_claim, fewest = 0.0, len(rows)
    for group in assessors.load_groups():
        seats = group.intersection(assessors.specs)
        # The first claim pays for the loading.
        _judge(assessors, seats, rows[-1:])
        done, seconds = 0, 0.0
        while seconds < _ENOUGH_SECONDS and (
            some := rows[done : max(1, len(rows) - 1)][: max(_FIRST_CLAIMS, 3 * done)]
        ):
            seconds, done = seconds + _judge(assessors, seats, some), done + len(some)
        seconds_a_claim, fewest = seconds_a_claim + seconds / done, min(fewest, done)
    return 1 / seconds_a_claim, fewest


def _judge(assessors: Assessors, seats: set[int], rows: Sequence[Sequence[Case]]) -> float:
    asked = [SeatQuestion(seat, Question(case)) for cases in rows for case in cases for seat in seats]
    return timed(lambda: assessors.assess(asked))[1]
