"""Work that waits for models is written as a generator, which yields its jobs and is sent their judgments.

So the same code runs beside its model or far from it, and one thread can keep many such pieces of work going.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import TypeVar

from farm.engines.jobs import Job, Judgments

_Result = TypeVar("_Result")
Steps = Generator[Sequence[Job], Judgments, _Result]


def at_once(result: _Result) -> Steps[_Result]:
    """Work that needs no model."""
    yield from ()
    return result


def finish(steps: Steps[_Result], infer: Callable[[Sequence[Job]], Judgments]) -> _Result:
    try:
        jobs = next(steps)
        while True:
            jobs = steps.send(infer(jobs))
    except StopIteration as end:
        result: _Result = end.value
        return result


def together(pieces: Iterable[Steps[_Result]]) -> Steps[list[_Result]]:
    """They take each step at the same time, so that their jobs go to the models as one lot."""
    going, results = dict(enumerate(pieces)), dict[int, _Result]()
    judgments: Judgments | None = None
    while True:
        jobs: list[Job] = []
        for at, steps in list(going.items()):
            try:
                jobs += next(steps) if judgments is None else steps.send(judgments)
            except StopIteration as end:
                results[at] = end.value
                del going[at]
        if not going:
            return [results[at] for at in sorted(results)]
        judgments = yield jobs
