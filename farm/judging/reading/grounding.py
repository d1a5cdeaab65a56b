"""Judges with grounds: chooses what a member reads of a task, and turns its scores into findings."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from committee.events import Question
from committee.statements import Finding, Grounds
from farm.config.policies import Inference
from farm.engines.jobs import Job, TimedJudgment
from farm.engines.registry import REFERENCE
from farm.judging.assessment import ENGINE_FAILED, NO_CLAIM, Assessment, Findings
from farm.judging.base import PromptSet
from farm.judging.helpers.assertions import may_go_unchecked
from farm.judging.reading.asking import LanguageModel
from farm.judging.reading.closer import closer_looks, without_question
from farm.judging.reading.scorers import HeadScorer, Look, PromptScorer, Scorer, Scores, Why, spelt
from farm.judging.reading.segments import Evidence, by_passage, spans_of, texts_of
from farm.judging.reading.task import Task
from farm.text.languages import SAMPLE_CHARACTERS, has_foreign_name, is_foreign

_SURELY_FOREIGN = 200
_UNREADABLE = {
    Finding.LANGUAGE: "it cannot read this language; if its model can, list the language under `languages`",
    Finding.CHARACTERS: "its tokenizer loses a sign or a letter of the claim",
}
# Letters, digits, currencies and mathematical signs. A lost bracket or emoji changes no claim.
_TELLING = ("L", "N", "Sc", "Sm")


@dataclass
class _Plan:
    """How one member reads one task, which all of its sentences share."""

    readable: Evidence
    runs: dict[int, range]
    """By sentence."""
    too_long: set[range]
    looks: dict[tuple[range, bool], Look | None] = field(default_factory=dict)


class GroundedReader:
    def __init__(self, model: LanguageModel, inference: Inference, languages: Collection[str]) -> None:
        self._model, self._languages = model, frozenset(languages)
        self.scorer: Scorer = PromptScorer(model, inference) if model.spec.adapter is None else HeadScorer(model)
        self._plans: WeakKeyDictionary[Task, _Plan] = WeakKeyDictionary()

    def is_outgrown_by(self, task: Task) -> bool:
        return bool(self._plan(task).too_long)

    def ask(self, question: Question, task: Task) -> PromptSet:
        """It has no jobs if no evidence is left, if the model cannot read it, or if the claim fills the context."""
        if not task.evidence:
            return PromptSet(question, has_evidence=False)
        plan, is_triage = self._plan(task), question.passage is not None
        if (cause := self._unreadable(question.case.decision.claim, plan.readable)) is not None:
            return PromptSet(question, unreadable=cause)
        run = plan.runs[question.case.position]
        if (run, is_triage) not in plan.looks:
            evidence = plan.readable
            if run in plan.too_long:
                context = self._model.spec.context
                evidence = task.chosen(run, evidence, context, lambda some: self.scorer.fits(task, run, some))
            plan.looks[run, is_triage] = (
                self.scorer.look(task, run, evidence, is_triage=is_triage) if evidence else None
            )
        look = plan.looks[run, is_triage]
        return PromptSet(question) if look is None else PromptSet(question, jobs=look.jobs, task=task, looks=(look,))

    def foreseen(self, prompts: PromptSet) -> list[Job]:
        """What a closer look may need. Beside the first pass, a causal model need not read its evidence again."""
        spec, question = self._model.spec, prompts.question
        shares_evidence = spec.kind == "chat" and spec.adapter is not None and spec.engine == REFERENCE
        if prompts.task is None or question.passage is not None or not shares_evidence:
            return []
        looks = without_question(self.scorer, prompts.task, question.case.position, prompts.looks[0])
        return [job for look in looks for job in look.jobs]

    def look_closer(self, prompts: PromptSet, answers: Sequence[TimedJudgment | str]) -> PromptSet:
        """With the short passes that the first one's scores call for."""
        if prompts.task is None or prompts.question.passage is not None:
            return prompts
        if isinstance(found := self._scores(prompts, answers), str):
            return prompts
        closer = list(
            closer_looks(self.scorer, prompts.task, prompts.question.case.position, prompts.looks[0], found[0])
        )
        jobs = (job for look in closer for job in look.jobs)
        return prompts._replace(jobs=(*prompts.jobs, *jobs), looks=(*prompts.looks, *closer), scored=tuple(found))

    def conclude(self, prompts: PromptSet, answers: Sequence[TimedJudgment | str]) -> Assessment:
        question = prompts.question
        if not prompts.has_evidence:
            return Assessment.without_evidence(question, Grounds(Finding.SILENT) if question.passage is None else None)
        if prompts.unreadable is not None:
            return replace(Assessment.silent(_UNREADABLE[prompts.unreadable]), unreadable=prompts.unreadable)
        if not prompts.looks:
            return Assessment.without_room(self._model.spec.context)
        if isinstance(found := self._scores(prompts, answers), str):
            return Assessment.silent(found)
        whole, readings = found[0], tuple(reading for each in found for reading in each.readings)
        if question.passage is not None:
            return Assessment.of(question, whole.contradiction, question.passage, readings)
        emptiness = whole.emptiness if may_go_unchecked(question.case) else None
        if (emptiness or 0) > 0:
            return replace(NO_CLAIM, readings=readings, emptiness=emptiness)
        # Nothing supports what asserts nothing, where that has to be checked.
        support = whole.support * (1 - (whole.no_claim or 0)) if (whole.emptiness or 0) > 0 else whole.support
        closer = {why: [it for look, it in zip(prompts.looks, found, strict=True) if look.why is why] for why in Why}
        located = max(closer[Why.PASSAGE], key=lambda each: each.contradiction, default=whole)
        quoted = max(closer[Why.RIVAL], key=lambda each: each.support, default=whole)
        weakest = min([whole, *closer[Why.NO_QUESTION]], key=lambda each: each.support)
        against = (
            (weakest.contradiction, weakest.is_contradiction) if self.scorer.finds_contradictions else (0.0, False)
        )
        read = spans_of(prompts.looks[0].evidence)
        findings = Findings(read, quoted.bearing[0].span, against[0], located.bearing[0].span, against[1])
        return replace(Assessment.grounded(min(support, weakest.support), findings, readings), emptiness=emptiness)

    def _scores(self, prompts: PromptSet, answers: Sequence[TimedJudgment | str]) -> list[Scores] | str:
        """One for each look. If one is lost, all are."""
        if failure := next((each for each in answers if isinstance(each, str)), None):
            return f"{ENGINE_FAILED}: {failure}"
        assert prompts.task is not None
        judged, found = (each for each in answers if not isinstance(each, str)), list(prompts.scored)
        for at, look in enumerate(prompts.looks):
            its = [next(judged) for _ in look.jobs]
            if at < len(prompts.scored):
                continue
            if isinstance(scores := self.scorer.scores(prompts.task, prompts.question.case.position, look, its), str):
                return scores
            found.append(scores)
        return found

    def _plan(self, task: Task) -> _Plan:
        if (plan := self._plans.get(task)) is None:
            readable, may_fit = _readable(task.evidence, self._languages), task.may_fit(self._model.spec.context)
            runs = list(self.scorer.runs(task)) if readable else []
            too_long = {run for run in runs if not (may_fit and self.scorer.fits(task, run, readable))}
            plan = self._plans[task] = _Plan(readable, {at: run for run in runs for at in run}, too_long)
        return plan

    def _unreadable(self, claim: str, readable: Evidence) -> Finding | None:
        if not readable or is_foreign(claim, self._languages):
            return Finding.LANGUAGE
        lost = filter(self._model.tokenizer.loses, set(spelt(self._model, claim)))
        if any(unicodedata.category(each).startswith(_TELLING) for each in lost):
            return Finding.CHARACTERS
        has_name = not claim.isascii() and has_foreign_name(claim, "".join(texts_of(readable)), self._languages)
        return Finding.LANGUAGE if has_name else None


def _readable(evidence: Evidence, languages: frozenset[str]) -> Evidence:
    """A passage in another language is passed over, which the signed spans show. A short one may be only names."""

    def is_all_foreign(text: str) -> bool:
        last = max(0, len(text) - SAMPLE_CHARACTERS)
        return all(
            is_foreign(text[min(at, last) : at + SAMPLE_CHARACTERS], languages)
            for at in range(0, len(text), SAMPLE_CHARACTERS)
        )

    passages = by_passage(evidence)
    foreign = {at: len(text) for at, its in passages.items() if is_all_foreign(text := "".join(texts_of(its)))}
    if len(foreign) == len(passages):
        return ()
    return tuple(each for each in evidence if foreign.get(each.span.passage, 0) < _SURELY_FOREIGN)
