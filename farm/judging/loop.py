"""The one loop. It keeps a few pieces of work in flight, so that the models have more to do while a result is used."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from itertools import cycle, islice
from typing import Generic, TypeVar

from farm.engines.base import ModelSpec
from farm.engines.jobs import Job, Judgments
from farm.engines.steps import Steps
from farm.judging.runner import ModelRunner, Request
from farm.progress import Workload

# A piece waits for the coordinator between its rounds. With three, a GPU ran out of work while a block was signed.
IN_FLIGHT = 6
# Screening, attestation and triage, and for long evidence the retriever before each of the last two.
_MOST_ROUNDS = 7
_Result = TypeVar("_Result")


class _Flight(Generic[_Result]):
    """One piece of work, with the request that it waits for. Once it has none, it has its result."""

    result: _Result

    def __init__(self, steps: Steps[_Result], runner: ModelRunner, workload: Workload, rank: int) -> None:
        self._steps, self._runner, self._workload, self._rank = steps, runner, workload, rank
        self.request: Request | None = None
        self._step(None)

    def advance(self) -> None:
        while self.request is not None and not self.request.missing:
            self._step(self.request.found)

    def _step(self, judgments: Judgments | None) -> None:
        try:
            jobs = next(self._steps) if judgments is None else self._steps.send(judgments)
            while not jobs:
                jobs = self._steps.send({})
        except StopIteration as end:
            self.request, self.result = None, end.value
        else:
            self.request = self._runner.ask(jobs, self._rank, self._workload)


def in_flight(
    pieces: Iterable[Steps[_Result]], runner: ModelRunner, workload: Workload, *, is_urgent: bool = False
) -> Generator[_Result, None, None]:
    """Their results, in order. Close it if it is left unfinished, so that its jobs are dropped."""
    remaining, flights = iter(pieces), deque[_Flight[_Result]]()

    def keep_going(*, waits: bool) -> None:
        if request := next((flight.request for flight in flights if flight.request), None):
            runner.collect(request, waits=waits)
        for flight in flights:
            flight.advance()

    def take_on() -> None:
        for steps in islice(remaining, IN_FLIGHT - len(flights)):
            flights.append(_Flight(steps, runner, workload, 0 if is_urgent else next(runner.ranks)))
            keep_going(waits=False)

    try:
        take_on()
        while flights:
            while flights[0].request is not None:
                keep_going(waits=True)
            done = flights.popleft()
            take_on()
            keep_going(waits=False)
            yield done.result
    finally:
        if unanswered := [flight.request for flight in flights if flight.request]:
            runner.withdraw(unanswered)


def result_of(steps: Steps[_Result], runner: ModelRunner) -> _Result:
    """For one piece of work, which goes before all that is in flight. Its progress is not shown."""
    [result] = in_flight([steps], runner, Workload(runner.reporter, 0), is_urgent=True)
    return result


def fill_cache(pieces: Callable[[], Iterable[Steps[object]]], runner: ModelRunner, workload: Workload) -> None:
    """Where models take turns on a device, each turn does all that it can of the whole input before the next begins.

    Without this, they would all be loaded again for every few pieces.
    """
    groups = runner.load_groups
    for loaded in islice(cycle(groups), _MOST_ROUNDS * len(groups) if len(groups) > 1 else 0):
        absent = runner.models.keys() - loaded
        unfinished = sum(in_flight((_is_held_up(steps, absent, runner) for steps in pieces()), runner, workload))
        if not unfinished:
            return


def _is_held_up(steps: Steps[object], absent: set[ModelSpec], runner: ModelRunner) -> Steps[bool]:
    """Takes the work as far as it goes without the absent models."""
    try:
        jobs: Sequence[Job] = next(steps)
        while True:
            judgments = yield [job for job in jobs if job.spec not in absent]
            others = {job.key for job in jobs if job.spec in absent}
            if len(known := runner.known(others)) < len(others):
                return True
            jobs = steps.send(judgments | known)
    except StopIteration:
        return False
