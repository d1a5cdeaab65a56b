"""Ranks the evidence of a row that outgrows a member's context, once for all members."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from evidence_store.hashing import digest
from farm.cluster.hardware import Device
from farm.config.policies import Grounding, current_method
from farm.engines.base import Embedding, ModelSpec, Text
from farm.engines.jobs import Assignment, Job, Routine, TimedJudgment
from farm.engines.steps import Steps
from farm.judging.models import LocalModel, helper_model
from farm.judging.reading.assignments import task_of
from farm.judging.reading.task import Task
from farm.text.relevance import shared_words

Matrix = NDArray[np.float64]
# A retraction often has none of the claim's words, so text like this is looked for too.
_RETRACTION = "Correction: this was withdrawn, is wrong, has been replaced, and no longer applies."
# What counts beside a segment's nearness in meaning: the words that it shares, and how near its neighbours are.
_WORDS, _NEIGHBOURS = 1.0, 0.25
_QUESTION_CHARACTERS = 200


def retrieving_model(settings: Grounding, devices: Sequence[Device]) -> LocalModel:
    return helper_model("the retriever", settings.retriever, settings.revision, devices, embeds=True)


class Retriever:
    def __init__(self, settings: Grounding, devices: Sequence[Device]) -> None:
        self.model = retrieving_model(settings, devices)
        self._routine = Routine(digest("astral/ranking", (current_method(), self.model.spec.context)), _Ranker)

    def rank(self, assignments: Sequence[Assignment]) -> Steps[list[Assignment | str]]:
        """Each with its `relevance`, or why the model failed."""
        jobs = [Job(self.model.spec, each._replace(positions=(0,)), self._routine) for each in assignments]
        answers = yield jobs
        return [
            each._replace(relevance=answer) if isinstance(answer := answers[job.key], bytes) else str(answer)
            for each, job in zip(assignments, jobs, strict=True)
        ]


class _Ranker:
    """It runs in the retriever's actor."""

    def __init__(self, spec: ModelSpec, _: object) -> None:
        self._spec = spec

    def __call__(self, assignments: Sequence[Assignment]) -> Steps[list[bytes]]:
        tasks = list(map(task_of, assignments))
        texts = [[*_queries(task), _RETRACTION, *(each.text for each in task.evidence)] for task in tasks]
        jobs = {text: Job(self._spec, Text("whole", (text,)), Embedding()) for text in dict.fromkeys(chain(*texts))}
        answers = yield list(jobs.values())
        vectors = {key: it.judgment.logprobs for key, it in answers.items() if isinstance(it, TimedJudgment)}
        return [
            _relevance(task, np.array([vectors[jobs[text].key] for text in its])).tobytes()
            for task, its in zip(tasks, texts, strict=True)
        ]


def _queries(task: Task) -> list[str]:
    """A short reply, such as "Yes", says what it is about only through the question."""
    return [f"{sentence.strip()} {task.question[-_QUESTION_CHARACTERS:]}".strip() for sentence in task.sentences]


def _relevance(task: Task, vectors: Matrix) -> Matrix:
    count = len(task.sentences) + 1
    scores: Matrix = vectors[:count] @ vectors[count:].T
    for at, query in enumerate(_queries(task)):
        shared, weights = shared_words(query, [segment.text for segment in task.evidence])
        scores[at] += _WORDS * np.array([sum(map(weights.__getitem__, words)) for words in shared])
    padded = np.pad(scores, ((0, 0), (1, 1)))
    scores += _NEIGHBOURS * np.maximum(padded[:, :-2], padded[:, 2:])
    return scores
