"""A row as plain values that can be sent to a member's model, and the questions and the task that are made of them."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from committee.events import Question
from committee.statements import Span
from evidence_store.decision import Case, Decision
from evidence_store.response import Response
from evidence_store.snapshot import Passage, Snapshot
from farm.engines.jobs import Assignment
from farm.judging.reading.segments import segments_of
from farm.judging.reading.task import Task


def assignment_of(
    question: Question, positions: tuple[int, ...], set_aside: Sequence[Span], *, is_narrowed: bool
) -> Assignment:
    """The same question, about the sentences of its row that stand at these positions."""
    case, passages = question.case, question.case.snapshot.passages
    response = case.response or Response(case.text, ())
    return Assignment(
        passages=tuple(passage.text for passage in passages),
        titles=tuple(passage.title for passage in passages),
        set_aside=tuple(set_aside),
        text=response.text,
        sentences=response.sentences,
        question=response.question,
        checks_all=response.checks_all,
        positions=positions,
        cited=question.passage,
        is_narrowed=is_narrowed,
    )


def set_aside_in(assignment: Assignment) -> tuple[Span, ...]:
    return tuple(map(Span._make, assignment.set_aside))


def questions_of(assignment: Assignment) -> list[Question]:
    """Their cases have no id and no hashes, since no judgment may depend on those."""
    snapshot = Snapshot(tuple(map(Passage, assignment.passages, assignment.titles)))
    response = Response(assignment.text, assignment.sentences, assignment.question, assignment.checks_all)

    def case_at(position: int) -> Case:
        decision = Decision(response.sentence(position) or response.text, (), (), b"", b"", b"")
        return Case("", decision, snapshot, response if response.sentences else None, position)

    return [Question(case_at(position), assignment.cited) for position in assignment.positions]


def task_of(assignment: Assignment) -> Task:
    """The assignments for the sentences of one row share it, and with it the choice of their evidence."""
    return _task_of(assignment._replace(positions=(0,)))


@lru_cache(maxsize=32)
def _task_of(assignment: Assignment) -> Task:
    [question] = questions_of(assignment)
    segments = segments_of(question.case.snapshot, set_aside_in(assignment))
    if assignment.is_narrowed:
        segments = tuple(each for each in segments if each.span.passage == assignment.cited)
    task = Task.of(question.case, segments)
    if assignment.relevance:
        task.relevance = np.frombuffer(assignment.relevance).reshape(-1, len(segments))
    return task
