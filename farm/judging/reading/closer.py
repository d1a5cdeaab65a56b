"""The short passes that may follow a member's first, each for one sentence and for one reason."""

from collections.abc import Iterator
from dataclasses import replace

from farm.judging.reading.scorers import Look, Scorer, Scores, Why
from farm.judging.reading.segments import by_passage
from farm.judging.reading.task import Task
from farm.text.relevance import stems

# From these probabilities on, a member may come to object to a sentence, or to pass it.
_SUSPICION, _HOPE = 0.15, 0.3
_MOST_PASSAGES, _MOST_RIVALS = 6, 3
# Shares of word stems: of two segments that look alike, and of a sentence that repeats its question.
_ALIKE, _REPEATED = 0.5, 0.6


def closer_looks(scorer: Scorer, task: Task, position: int, first: Look, found: Scores) -> Iterator[Look]:
    if scorer.finds_contradictions and found.contradiction >= _SUSPICION and found.is_contradiction is not False:
        yield from _passages(scorer, task, first, found)
    if found.support < _HOPE or (found.emptiness or 0) > 0:
        return
    best, alone = stems(found.bearing[0].text), range(position, position + 1)
    rivals = [
        it for it in dict.fromkeys(found.bearing) if len(best & (its := stems(it.text))) >= _ALIKE * len(best | its)
    ]
    for rival in rivals[:_MOST_RIVALS] if len(rivals) > 1 else ():
        yield scorer.look(task, alone, (rival,), is_triage=False)._replace(why=Why.RIVAL)
    yield from without_question(scorer, task, position, first)


def without_question(scorer: Scorer, task: Task, position: int, first: Look) -> Iterator[Look]:
    """For a sentence that mostly repeats its question."""
    own = stems(task.sentences[position])
    if task.question and len(own & stems(task.question)) >= _REPEATED * len(own) > 0:
        unasked = scorer.look(replace(task, question=""), first.positions, first.evidence, is_triage=False)
        yield unasked._replace(why=Why.NO_QUESTION)


def _passages(scorer: Scorer, task: Task, first: Look, found: Scores) -> Iterator[Look]:
    """A counter cites one passage. Triage asks the very same of it, and so finds the answer in the cache."""
    passages = by_passage(first.evidence)
    likeliest = list(dict.fromkeys([*(each.span.passage for each in found.bearing), *passages]))
    for at in likeliest[:_MOST_PASSAGES] if len(passages) > 1 else ():
        yield scorer.look(task, first.positions, passages[at], is_triage=True)._replace(why=Why.PASSAGE)
