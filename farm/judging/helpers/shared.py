"""The small models that work for all the members of a process: the screen, the tagger and the retriever."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from evidence_store.decision import Case
from evidence_store.snapshot import Snapshot
from farm.config.policies import Inference
from farm.engines.base import ModelSpec
from farm.engines.jobs import Assignment
from farm.engines.steps import Steps
from farm.judging.assessment import ENGINE_FAILED, NO_CLAIM, Assessment
from farm.judging.base import Screened
from farm.judging.helpers.assertions import to_tag
from farm.judging.runner import ModelRunner

if TYPE_CHECKING:
    from farm.judging.helpers.retrieval import Retriever
    from farm.judging.helpers.screen import Screen, TokenTagger


class Helpers:
    def __init__(self, inference: Inference, members: Collection[ModelSpec], runner: ModelRunner) -> None:
        """It has only those that the policy and the members' models call for."""
        self._screen: Screen | None = None
        self._retriever: Retriever | None = None
        self._tagger: TokenTagger | None = None
        if not members:
            return
        # These bring in torch, which a committee of recordings does without.
        from farm.judging.helpers import retrieval, screen

        if inference.screen is not None:
            self._screen = screen.Screen(inference.screen, runner.devices)
        if inference.grounding is not None:
            self._retriever = retrieval.Retriever(inference.grounding, runner.devices)
        if inference.sentences is not None and any(spec.adapter is None for spec in members):
            self._tagger = screen.TokenTagger(inference.sentences, runner.devices)
        for model in (each.model for each in (self._screen, self._retriever, self._tagger) if each is not None):
            runner.host(model)

    def screened(self, snapshots: Iterable[Snapshot]) -> Steps[dict[bytes, Screened]]:
        """By root."""
        if self._screen is None:
            return {}
        return (yield from self._screen.set_aside({snapshot.root: snapshot for snapshot in snapshots}.values()))

    def tagged(self, cases: Iterable[Case]) -> Steps[dict[bytes, Assessment]]:
        """By decision. One token that looks like part of a claim is enough to have a sentence checked."""
        if self._tagger is None:
            return {}
        texts = {case.decision.hash: case.decision.claim.strip() for case in to_tag(cases)}
        tags = yield from self._tagger.tag(texts.values())
        return {
            key: Assessment.silent(f"{ENGINE_FAILED}: {it}") if isinstance(it, str) else NO_CLAIM
            for key, text in texts.items()
            if isinstance(it := tags[text], str) or it.logprobs[0] <= 0
        }

    def ranked(self, assignments: Sequence[Assignment]) -> Steps[list[Assignment | str]]:
        """Each with its `relevance`, or why the retriever failed."""
        if self._retriever is None:
            return []
        return (yield from self._retriever.rank(assignments))
