"""Judges with grounds: a model weighs each window for support and for contradiction, and says where it found them."""

import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from committee.events import Question
from committee.statements import Finding, Grounds, Span
from farm.config.policies import Inference
from farm.engines.jobs import Job, TimedJudgment
from farm.judging.asking import LanguageModel, askings
from farm.judging.assessment import ENGINE_FAILED, Assessment, Findings, WindowScore
from farm.judging.base import Look, PromptSet
from farm.judging.languages import has_foreign_name, is_foreign
from farm.judging.mismatches import mismatch
from farm.judging.relevance import by_shared_words
from farm.judging.segments import Segment, Window, by_passage, spans_of, text_of

# From this probability of a contradiction in a window, its passages are read one by one to find where it is.
_SUSPICION = 0.15
_MOST_PASSAGES_ALONE = 6
# With fewer characters of evidence in a prompt than this, there is too little to judge.
_LEAST_ROOM = 24
_UNREADABLE = {
    Finding.LANGUAGE: "it cannot read this language; if its model can, list the language under `languages`",
    Finding.CHARACTERS: "its tokenizer loses a sign or a letter of the claim",
}
# Letters, digits, currencies and mathematical signs. A lost bracket or emoji changes no claim.
_TELLING = ("L", "N", "Sc", "Sm")


class _Weighed(NamedTuple):
    look: Look
    support: float
    contradiction: float


class GroundedReader:
    def __init__(self, model: LanguageModel, inference: Inference, languages: Collection[str]) -> None:
        self._model, self._languages = model, languages
        self._attest, self._triage = askings(model, inference)

    def ask(self, question: Question, windows: Sequence[Window]) -> PromptSet:
        """It has no jobs if no evidence is left, if the model cannot read it, or if the claim fills the context."""
        if not windows:
            return PromptSet(question, has_evidence=False)
        if (cause := self._unreadable(question, windows)) is not None:
            return PromptSet(question, unreadable=cause)
        return self._with_looks(PromptSet(question), windows, is_close=False) or PromptSet(question)

    def look_closer(self, prompts: PromptSet, answers: Sequence[TimedJudgment | str]) -> PromptSet:
        """A counter cites one passage, so the model has to say which one contradicts the claim."""
        if isinstance(weighed := self._weighed(prompts, answers), Assessment) or not weighed[0]:
            return prompts
        suspect = [look.window for look, _, contradiction in weighed[0] if contradiction >= _SUSPICION]
        parts = [part for window in suspect if len(passages := by_passage(window)) > 1 for part in passages]
        closest = by_shared_words(prompts.question.claim, list(map(text_of, parts)))
        return self._with_looks(prompts, [parts[at] for at in closest[:_MOST_PASSAGES_ALONE]], is_close=True) or prompts

    def conclude(self, prompts: PromptSet, answers: Sequence[TimedJudgment | str]) -> Assessment:
        question = prompts.question
        if not prompts.has_evidence:
            return Assessment.without_evidence(question, Grounds(Finding.SILENT) if question.passage is None else None)
        if prompts.unreadable is not None:
            return replace(Assessment.silent(_UNREADABLE[prompts.unreadable]), unreadable=prompts.unreadable)
        if not prompts.looks:
            return Assessment.without_room(self._model.spec.context)
        if isinstance(found := self._weighed(prompts, answers), Assessment):
            return found
        weighed, readings = found
        if question.passage is not None:
            return Assessment.of(question, max(each.contradiction for each in weighed), question.passage, readings)
        best = max((each for each in weighed if not each.look.is_close), key=lambda each: each.support)
        return Assessment.grounded(best.support, self._findings(question, weighed, best), readings)

    def _findings(self, question: Question, weighed: Sequence[_Weighed], best: _Weighed) -> Findings:
        claim = " ".join(question.claim.split())
        worst = max(weighed, key=lambda each: each.contradiction)
        alone = [each for each in weighed if len(by_passage(each.look.window)) == 1]
        located = max(alone, key=lambda each: each.contradiction, default=worst)
        # What a classifier gives neither to support nor to contradiction, it gives to silence.
        doubt = 1 - worst.support if self._model.card is not None else 1
        read = [segment for each in weighed if not each.look.is_close for segment in each.look.window]
        differing = mismatch(claim, [segment.text for segment in read])
        return Findings(
            read=spans_of(read),
            supporting=_closest(claim, best.look.window),
            contradiction=worst.contradiction,
            contradicting=_closest(claim, located.look.window),
            is_contradiction=worst.contradiction > doubt / 2 if self._model.classes else None,
            mismatch=None if differing is None else read[differing].span,
        )

    def _weighed(
        self, prompts: PromptSet, answers: Sequence[TimedJudgment | str]
    ) -> tuple[list[_Weighed], tuple[WindowScore, ...]] | Assessment:
        """One lost window loses the whole assessment."""
        judged = [each for each in answers if not isinstance(each, str)]
        if failure := next((each for each in answers if isinstance(each, str)), None):
            return Assessment.silent(f"{ENGINE_FAILED}: {failure}")
        scores: dict[int, WindowScore] = {}
        weighed = []
        for look in prompts.looks:
            against = scores[look.contradiction] = self._triage.read(*_at(look.contradiction, prompts, judged))[0]
            support: float | None = 0.0
            if look.support is not None:
                scores[look.support] = self._attest.read(*_at(look.support, prompts, judged))[0]
                support = scores[look.support].probability
            if support is None or against.probability is None:
                return Assessment.silent("the reply was unreadable", tuple(scores.values()))
            weighed.append(_Weighed(look, support, against.probability))
        return weighed, tuple(scores[at] for at in sorted(scores))

    def _with_looks(self, prompts: PromptSet, windows: Sequence[Window], *, is_close: bool) -> PromptSet | None:
        """None if the claim leaves no room. A window that outgrows the model's context is read in halves."""
        claim = self._spelt(" ".join(prompts.question.claim.split()))
        jobs, looks, waiting = list(prompts.jobs), list(prompts.looks), list(reversed(windows))
        has_classes = bool(self._model.classes)
        asks_support = not (has_classes or is_close) and prompts.question.passage is None
        while waiting:
            evidence = self._spelt(text_of(window := waiting.pop()))
            asked = [self._attest, self._triage] if asks_support else [self._triage]
            its = [Job(self._model.spec, each.prompt(evidence, claim), each.readout) for each in asked]
            if max(len(job.prompt.token_ids) for job in its) <= self._attest.most_tokens:
                first, jobs = len(jobs), jobs + its
                has_support = asks_support or (has_classes and prompts.question.passage is None)
                looks.append(Look(window, first if has_support else None, len(jobs) - 1, is_close))
            elif len(evidence) > _LEAST_ROOM:
                waiting += reversed(list(_halves(window)))
            else:
                return None
        return prompts._replace(jobs=tuple(jobs), looks=tuple(looks))

    def _unreadable(self, question: Question, windows: Sequence[Window]) -> Finding | None:
        claim, languages = question.claim, self._languages
        passages = [text_of(part) for window in windows for part in by_passage(window)]
        if any(is_foreign(text, languages) for text in (claim, *passages)):
            return Finding.LANGUAGE
        if any(
            unicodedata.category(each).startswith(_TELLING) and self._loses(each) for each in set(self._spelt(claim))
        ):
            return Finding.CHARACTERS
        return Finding.LANGUAGE if has_foreign_name(claim, " ".join(passages), languages) else None

    def _loses(self, character: str) -> bool:
        return self._model.tokenizer.loses(character)

    def _spelt(self, text: str) -> str:
        """A letter that the tokenizer would lose is written without its accent."""
        lost = {} if text.isascii() else {each for each in set(text) if not each.isascii() and self._loses(each)}
        bare = {each: unicodedata.normalize("NFD", each)[0] for each in lost if each.isalpha()}
        return text.translate({ord(each): letter for each, letter in bare.items() if letter.isascii()})


def _at(place: int, prompts: PromptSet, judged: Sequence[TimedJudgment]) -> tuple[Job, TimedJudgment]:
    return prompts.jobs[place], judged[place]


def _closest(claim: str, window: Window) -> Span:
    return window[by_shared_words(claim, [segment.text for segment in window])[0]].span


def _halves(window: Window) -> Iterator[Window]:
    """The halves of a lone segment both keep its span, since the member still reads all of it."""
    if len(window) > 1:
        yield from (window[: len(window) // 2], window[len(window) // 2 :])
        return
    segment: Segment = window[0]
    middle = len(segment.text) // 2
    cut = at if (at := segment.text.rfind(" ", middle // 2, middle)) > 0 else middle
    yield from ((segment._replace(text=text.strip()),) for text in (segment.text[:cut], segment.text[cut:]))
