"""Chooses the windows that members read: all of short evidence, and of long evidence the best for and against."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.events import Question
from farm.cluster.hardware import Device
from farm.config.policies import Grounding
from farm.engines.base import Embedding, Text
from farm.engines.jobs import Job
from farm.judging.base import Screened, Selected
from farm.judging.models import LocalModel, helper_model
from farm.judging.relevance import shared_words
from farm.judging.screen import Infer
from farm.judging.segments import Segment, Window, segments_of

Vector = NDArray[np.float64]
# A retraction often has none of the claim's words, so the second window also looks for text like this.
_RETRACTION = "Correction: this was withdrawn, is wrong, has been replaced, and no longer applies."
# What counts beside a segment's nearness in meaning: words of the claim that are still missing, and a chosen neighbour.
_NEW_WORDS, _KNOWN_WORDS, _NEIGHBOUR = 1.5, 0.3, 0.08
_CANDIDATES = 200


class _Asked(NamedTuple):
    """All of a question that its windows depend on."""

    claim: str
    root: bytes
    passage: int | None

    @classmethod
    def of(cls, question: Question) -> "_Asked":
        return cls(question.claim, question.case.snapshot.root, question.passage)


def retrieving_model(settings: Grounding, devices: Sequence[Device]) -> LocalModel:
    return helper_model("the retriever", settings.retriever, settings.revision, devices, embeds=True)


class Retriever:
    def __init__(self, settings: Grounding, devices: Sequence[Device]) -> None:
        self.model, self._settings = retrieving_model(settings, devices), settings

    def select(self, questions: Sequence[Question], screened: Mapping[bytes, Screened], infer: Infer) -> list[Selected]:
        """In triage, only the cited passage is looked at. Its model runs only if some evidence is long."""
        segments: dict[bytes, list[Segment]] = {}
        found: dict[_Asked, Selected] = {}
        long: dict[_Asked, list[Segment]] = {}
        for asked, snapshot in {_Asked.of(each): each.case.snapshot for each in questions}.items():
            if isinstance(set_aside := screened.get(asked.root, ()), str):
                found[asked] = set_aside
                continue
            if asked.root not in segments:
                segments[asked.root] = segments_of(snapshot, set_aside)
            its = [each for each in segments[asked.root] if asked.passage in (None, each.span.passage)]
            if sum(len(each.text) for each in its) > self._settings.whole:
                long[asked] = its
            else:
                found[asked] = (tuple(its),) if its else ()
        found |= self._retrieve(long, infer) if long else {}
        return [found[_Asked.of(each)] for each in questions]

    def _retrieve(self, long: Mapping[_Asked, list[Segment]], infer: Infer) -> dict[_Asked, Selected]:
        texts = {asked: [asked.claim, _RETRACTION, *(each.text for each in its)] for asked, its in long.items()}
        distinct = {text: None for its in texts.values() for text in its}
        jobs = {text: Job(self.model.spec, Text("whole", (text,)), Embedding()) for text in distinct}
        answers, found = infer(jobs.values()), dict[_Asked, Selected]()
        for asked, segments in long.items():
            its = [answers[jobs[text].key] for text in texts[asked]]
            vectors = np.array([each.judgment.logprobs for each in its if not isinstance(each, str)])
            if failure := next((each for each in its if isinstance(each, str)), None):
                found[asked] = failure
            else:
                nearness, retraction = vectors[:2] @ vectors[2:].T
                found[asked] = choose_windows(asked.claim, segments, nearness, retraction, self._settings)
        return found


def choose_windows(
    claim: str, segments: Sequence[Segment], nearness: Vector, retraction: Vector, settings: Grounding
) -> tuple[Window, ...]:
    """`nearness` and `retraction` are each segment's cosines with the claim and with a retraction."""
    shared, weights = shared_words(claim, [each.text for each in segments])
    overlap = np.array([sum(map(weights.__getitem__, words)) for words in shared])
    relevance = nearness + _KNOWN_WORDS * overlap
    candidates = set(np.argsort(-relevance - _NEW_WORDS * overlap, kind="stable")[:_CANDIDATES].tolist())
    supporting, room = set[int](), settings.supporting

    def gain(at: int) -> tuple[float, int]:
        is_neighbour = at - 1 in supporting or at + 1 in supporting
        return relevance[at] + _NEW_WORDS * sum(weights[word] for word in shared[at]) + _NEIGHBOUR * is_neighbour, -at

    # A claim may need several sentences, so each choice goes by what the earlier ones left out.
    while candidates := {at for at in candidates - supporting if len(segments[at].text) <= room}:
        supporting.add(best := max(candidates, key=gain))
        room -= len(segments[best].text)
        weights |= dict.fromkeys(shared[best], 0.0)
    opposing, room = set[int](), settings.opposing
    for at in np.argsort(-relevance - np.maximum(retraction, 0), kind="stable").tolist():
        if at not in supporting and len(segments[at].text) <= room:
            opposing.add(at)
            room -= len(segments[at].text)
    return tuple(tuple(segments[at] for at in sorted(chosen)) for chosen in (supporting, opposing) if chosen)
