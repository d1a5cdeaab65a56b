"""Judges with grounds: a model weighs each window for support and for contradiction, and says where it found them."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from committee.events import Question
from committee.statements import Finding, Grounds, Span
from farm.config.policies import Inference
from farm.engines.base import Labels
from farm.engines.jobs import Job, TimedJudgment
from farm.judging.asking import LanguageModel, askings, finds_contradictions
from farm.judging.assessment import ENGINE_FAILED, Assessment, Findings, WindowScore
from farm.judging.base import Look, PromptSet
from farm.judging.languages import has_foreign_name, is_foreign
from farm.judging.mismatches import mismatch, other_name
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
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
# What does not depend on the model is worked out once for all the members of a process.
_shared = lru_cache(maxsize=4096)


class _Weighed(NamedTuple):
    look: Look
    support: float
    contradiction: float


class GroundedReader:
    def __init__(self, model: LanguageModel, inference: Inference, languages: Collection[str]) -> None:
        self._model, self._languages = model, frozenset(languages)
        self._attest, self._triage = askings(model, inference)
        self.finds_contradictions = finds_contradictions(model)
        self._asks_once = bool(model.classes) or not self.finds_contradictions
        self._has_classes = bool(model.classes)
        count, has_second_head = len(model.classes), model.card is not None and model.card.reads_sentences
        self._for_sentences = Labels(tuple(range(count, 2 * count))) if has_second_head else None

    def ask(self, question: Question, windows: Sequence[Window]) -> PromptSet:
        """It has no jobs if no evidence is left, if the model cannot read it, or if the claim fills the context."""
        if not windows:
            return PromptSet(question, has_evidence=False)
        if (cause := self._unreadable(question, windows)) is not None:
            return PromptSet(question, unreadable=cause)
        return self._with_looks(PromptSet(question), windows, is_close=False) or PromptSet(question)

    def look_closer(self, prompts: PromptSet, answers: Sequence[TimedJudgment | str]) -> PromptSet:
        """A counter cites one passage, so the model has to say which one contradicts the claim."""
        parts: list[Window] = []
        for window, _, at, _ in prompts.looks if self.finds_contradictions else ():
            if _is_mixed(window) and not isinstance(answer := answers[at], str):
                is_suspect = (self._triage.read(answer)[0].probability or 0) >= _SUSPICION
                parts += by_passage(window) if is_suspect else ()
        if not parts:
            return prompts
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
            # A checker that knows no contradiction sustains a counter unless it finds the claim supported.
            against = (max if self.finds_contradictions else min)(each.contradiction for each in weighed)
            return Assessment.of(question, against, question.passage, readings)
        best = max((each for each in weighed if not each.look.is_close), key=lambda each: each.support)
        return Assessment.grounded(best.support, self._findings(question, weighed, best), readings)

    def _findings(self, question: Question, weighed: Sequence[_Weighed], best: _Weighed) -> Findings:
        claim = " ".join(question.claim.split())
        worst = max(weighed, key=lambda each: each.contradiction)
        alone = [each for each in weighed if not _is_mixed(each.look.window)]
        located = max(alone, key=lambda each: each.contradiction, default=worst)
        # What a classifier gives neither to support nor to contradiction, it gives to silence.
        doubt = 1 - worst.support if self._model.card is not None else 1
        windows = tuple(each.look.window for each in weighed if not each.look.is_close)
        # An answer's sentences pass more easily, so their names are compared too.
        read, differing = _read_and_differing(claim, windows, _is_part_of_an_answer(question))
        if not self.finds_contradictions:
            return Findings(read, supporting := _closest(claim, best.look.window), 0, supporting, False, differing)
        return Findings(
            read=read,
            supporting=_closest(claim, best.look.window),
            contradiction=worst.contradiction,
            contradicting=_closest(claim, located.look.window),
            is_contradiction=worst.contradiction > doubt / 2 if self._has_classes else None,
            mismatch=differing,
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
            against = scores[look.contradiction] = self._triage.read(judged[look.contradiction])[0]
            support: float | None = 0.0
            if look.support is not None:
                scores[look.support] = self._attest.read(judged[look.support])[0]
                support = scores[look.support].probability
            if support is None or against.probability is None:
                return Assessment.silent(self._attest.why_no_vote(judged), tuple(scores.values()))
            weighed.append(_Weighed(look, support, against.probability))
        return weighed, tuple(scores[at] for at in sorted(scores))

    def _with_looks(self, prompts: PromptSet, windows: Sequence[Window], *, is_close: bool) -> PromptSet | None:
        """None if the claim leaves no room. A window that outgrows the model's context is read in halves."""
        claim = self._spelt(" ".join(prompts.question.claim.split()))
        jobs, looks, waiting = list(prompts.jobs), list(prompts.looks), list(reversed(windows))
        asks_support = not (self._asks_once or is_close) and prompts.question.passage is None
        own_readout = self._for_sentences if _is_part_of_an_answer(prompts.question) else None
        while waiting:
            evidence = self._spelt(_text_of(window := waiting.pop()))
            asked = [self._attest, self._triage] if asks_support else [self._triage]
            texts = [each.text(evidence, claim) for each in asked]
            if all(map(self._attest.fits, texts)):
                first = len(jobs)
                readouts = (own_readout or each.readout for each in asked)
                jobs += (Job(self._model.spec, *each) for each in zip(texts, readouts, strict=True))
                has_support = asks_support or (self._asks_once and prompts.question.passage is None)
                looks.append(Look(window, first if has_support else None, len(jobs) - 1, is_close))
            elif len(evidence) > _LEAST_ROOM:
                waiting += reversed(list(_halves(window)))
            else:
                return None
        return prompts._replace(jobs=tuple(jobs), looks=tuple(looks))

    def _unreadable(self, question: Question, windows: Sequence[Window]) -> Finding | None:
        claim, languages = question.claim, self._languages
        is_in_another, names_in_another = _foreignness(claim, tuple(windows), languages)
        if is_in_another:
            return Finding.LANGUAGE
        lost = filter(self._model.tokenizer.loses, set(self._spelt(claim)))
        if any(unicodedata.category(each).startswith(_TELLING) for each in lost):
            return Finding.CHARACTERS
        return Finding.LANGUAGE if names_in_another else None

    def _spelt(self, text: str) -> str:
        """A letter that the tokenizer would lose is written without its accent."""
        if text.isascii() or not (lost := set(filter(self._model.tokenizer.loses, _NOT_ASCII.findall(text)))):
            return text
        bare = {each: unicodedata.normalize("NFD", each)[0] for each in lost if each.isalpha()}
        return text.translate({ord(each): letter for each, letter in bare.items() if letter.isascii()})


_text_of = _shared(text_of)


def _is_part_of_an_answer(question: Question) -> bool:
    """A merge's fields are each held to the standard of a lone claim."""
    response = question.case.response
    return response is not None and len(response.sentences) > 1 and not response.checks_all


def _is_mixed(window: Window) -> bool:
    return window[0].span.passage != window[-1].span.passage


@_shared
def _foreignness(claim: str, windows: tuple[Window, ...], languages: frozenset[str]) -> tuple[bool, bool]:
    """Whether any of the text is in another language, and whether the claim has a name in another script."""
    passages = [text_of(part) for window in windows for part in by_passage(window)]
    is_in_another = any(is_foreign(text, languages) for text in (claim, *passages))
    return is_in_another, has_foreign_name(claim, " ".join(passages), languages)


@_shared
def _read_and_differing(
    claim: str, windows: tuple[Window, ...], by_names: bool
) -> tuple[tuple[Span, ...], Span | None]:
    read = [segment for window in windows for segment in window]
    texts = [segment.text for segment in read]
    if (differing := mismatch(claim, texts)) is None and by_names:
        differing = other_name(claim, texts)
    return spans_of(read), None if differing is None else read[differing].span


@_shared
def _closest(claim: str, window: Window) -> Span:
    return window[by_shared_words(claim, [segment.text for segment in window])[0] if len(window) > 1 else 0].span


def _halves(window: Window) -> Iterator[Window]:
    """The halves of a lone segment both keep its span, since the member still reads all of it."""
    if len(window) > 1:
        yield from (window[: len(window) // 2], window[len(window) // 2 :])
        return
    segment: Segment = window[0]
    middle = len(segment.text) // 2
    cut = at if (at := segment.text.rfind(" ", middle // 2, middle)) > 0 else middle
    yield from ((segment._replace(text=text.strip()),) for text in (segment.text[:cut], segment.text[cut:]))
