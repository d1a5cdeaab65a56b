"""Ranks the evidence of a row that outgrows a member's context, once for all members."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from farm.cluster.hardware import Device
from farm.config.policies import Grounding
from farm.engines.base import Embedding, Text
from farm.engines.jobs import Job
from farm.judging.models import LocalModel, helper_model
from farm.judging.relevance import shared_words
from farm.judging.screen import Infer
from farm.judging.task import Task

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

    def rank(self, tasks: Sequence[Task], infer: Infer) -> None:
        """Gives each task its `relevance`."""
        texts = {task: [*_queries(task), _RETRACTION, *(each.text for each in task.evidence)] for task in tasks}
        distinct = {text: None for its in texts.values() for text in its}
        jobs = {text: Job(self.model.spec, Text("whole", (text,)), Embedding()) for text in distinct}
        answers = infer(jobs.values())
        for task, own in texts.items():
            its = [answers[jobs[text].key] for text in own]
            vectors = np.array([each.judgment.logprobs for each in its if not isinstance(each, str)])
            failure = next((each for each in its if isinstance(each, str)), None)
            task.relevance = failure or _relevance(task, vectors)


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
