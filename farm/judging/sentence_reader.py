"""What a member does with a claim before its model weighs it, under a policy that judges sentence by sentence.

It checks how the text was split, leaves what asserts nothing unchecked, and words the rest to stand alone.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from committee.events import Question
from committee.statements import Finding
from evidence_store.decision import Case
from farm.claims.splitting import spans_of
from farm.engines.base import Judgment
from farm.judging.assessment import ENGINE_FAILED, Assessment
from farm.judging.base import SeatQuestion
from farm.judging.languages import is_foreign
from farm.judging.screen import Infer, TokenTagger
from farm.judging.standalone import Standalone, standalone

# The longest that is ever left unchecked, since the tagger learnt from nothing longer.
_LONGEST_UNCHECKED = 300
# A heading, a lead-in, a question, an exclamation, or a word about the conversation or its sources.
_CONVERSATIONAL = re.compile(
    r"^#|[:?!,*]$|\b(?:i|me|my|let|here|below|follow\w*|hi|hello|hey|dear|good|greetings|welcome|thanks?|sure|certainly"
    r"|course|absolutely|ok|okay|alright|understood|noted|got it|problem|worries|happy|glad|sorry|apolog\w+|appreciate"
    r"|hope\w*|feel free|hesitate|question|answer|help\w*|moment|have a|take care|cheers|bye|goodbye|regards|that.s all"
    r"|information|mention\w*|document\w*|context|passages?|sources?|text|article|material|provided|unable|unclear)\b",
    re.IGNORECASE,
)
_OTHER_SPLIT = Assessment(None, silence="it would cut the text into other sentences", unreadable=Finding.SPLIT)
_NO_CLAIM = Assessment(None, unreadable=Finding.NO_CLAIM)


def may_assert_nothing(written: str) -> bool:
    """Only such text is put to the tagger, which knows English alone. All other text is checked."""
    is_conversational = len(written) <= _LONGEST_UNCHECKED and _CONVERSATIONAL.search(written) is not None
    return is_conversational and not is_foreign(written, ["en"])


class SentenceReader:
    def __init__(self, tagger: TokenTagger, infer: Infer, model_seats: Collection[int]) -> None:
        self._tagger, self._infer, self._model_seats = tagger, infer, model_seats

    def tag(self, cases: Sequence[Case]) -> dict[str, Judgment | str]:
        claims = dict.fromkeys(case.decision.claim.strip() for case in cases)
        return self._tagger.tag(filter(may_assert_nothing, claims), self._infer)

    def assess(
        self, asked: Sequence[SeatQuestion], weigh: Callable[[Sequence[SeatQuestion]], list[Assessment]]
    ) -> list[Assessment]:
        """`weigh` is called once, so that models that take turns load once."""
        tagged = self.tag([each.question.case for each in asked])
        known: dict[object, Assessment | list[Question]] = {}
        plans = []
        for seat, question, variant in asked:
            # All members with a model plan alike.
            key = question.case.decision.hash, question.passage, question.wording, seat in self._model_seats
            if (plan := known.get(key)) is None:
                plan = known[key] = self._plan(question, tagged, has_model=key[-1])
            plans.append([SeatQuestion(seat, each, variant) for each in plan] if isinstance(plan, list) else plan)
        weighed = iter(weigh([each for plan in plans if isinstance(plan, list) for each in plan]))
        return [_together(*(next(weighed) for _ in plan)) if isinstance(plan, list) else plan for plan in plans]

    def _plan(
        self, question: Question, tagged: dict[str, Judgment | str], *, has_model: bool
    ) -> Assessment | list[Question]:
        """The answer, or what has to be weighed for it."""
        case, response = question.case, question.case.response
        if question.wording is not None or not (has_model or response):
            return [question]
        if spans_of(case.text) != (response.sentences if response else (case.span,)):
            return _OTHER_SPLIT
        worded = standalone(case.text, response.question if response else "")
        own, tags = worded[case.position], tagged.get(case.decision.claim.strip())
        if isinstance(tags, str):
            return Assessment.silent(f"{ENGINE_FAILED}: {tags}")
        # One token that looks like part of a claim is enough, wherever it stands.
        if not (own.asserts or tags is None or tags.logprobs[0] > 0 or (response and response.checks_all)):
            return _NO_CLAIM
        wordings = _wordings(own, worded, is_triage=question.passage is not None)
        return [replace(question, wording=each) for each in wordings] if has_model else [question]


def _wordings(own: Standalone, worded: Sequence[Standalone], *, is_triage: bool) -> list[str]:
    if own.joined is None or is_triage:
        return [own.joined or own.text]
    return [own.text, own.joined, *([] if own.antecedent is None else [worded[own.antecedent].text])]


def _together(alone: Assessment, joined: Assessment | None = None, antecedent: Assessment | None = None) -> Assessment:
    """The weaker of a sentence alone and in its context. It is not blamed for a context that fails by itself."""
    if joined is None or alone.opinion is None or (antecedent and antecedent.opinion and not antecedent.opinion.yes):
        return alone
    weaker = min(alone, joined, key=lambda each: each.probability or 0)
    return replace(weaker, readings=alone.readings + joined.readings)
