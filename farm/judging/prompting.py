"""Puts a question to one model as prompts, and reads its judgments back as an assessment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from string import Template
from typing import Protocol

from committee.events import Opinion, Question
from committee.policy import millionths
from committee.statements import Span
from evidence_store.hashing import digest
from farm.config import policies
from farm.config.committees import AssessorConfig
from farm.engines.base import Choice, Generation, Labels, ModelSpec, Prompt, Readout
from farm.engines.jobs import Job, TimedJudgment
from farm.errors import InputError
from farm.judging.assessment import ENGINE_FAILED, Assessment, Variant, WindowScore
from farm.judging.base import Assessor, PromptSet, Screened
from farm.judging.relevance import closest_passage, excerpt
from farm.judging.replies import Reply, parse_reply
from farm.judging.screen_spans import without
from farm.judging.windows import Piece, combine, split_into_windows

# With less room than this, a window would hold too little to judge.
_LEAST_ROOM = 32
# The tokens that one excerpt stands for, where no context limits the window.
_EXCERPTED_WINDOW = 1000


class PromptTokenizer(Protocol):
    def count(self, text: str) -> int: ...

    def decode(self, token_ids: Sequence[int]) -> str: ...

    def instruction(self, system: str, text: str, reply_start: str) -> Prompt: ...

    def pair(self, premise: str, hypothesis: str) -> Prompt: ...


class LanguageModel(Protocol):
    """What prompts are written for, wherever the model runs."""

    @property
    def spec(self) -> ModelSpec: ...

    @property
    def tokenizer(self) -> PromptTokenizer: ...

    @property
    def classes(self) -> tuple[str, ...]:
        """Those of an NLI model."""

    def label_readout(self, words: tuple[str, str], max_new_tokens: int) -> tuple[Readout, tuple[int, ...]]:
        """How to weigh the two words, and which of the log-probabilities then belong to the first."""

    def generation_readout(self, max_new_tokens: int) -> Readout: ...


class ModelAssessor(Assessor):
    """An assessor that puts prompts to a model."""

    spec: ModelSpec

    def __init__(self, config: AssessorConfig, model: LanguageModel, inference: policies.Inference) -> None:
        super().__init__(config)
        self.spec = model.spec
        self.fingerprint = digest("astral/asking", (model.spec.revision, inference.asking(model.spec.kind))).hex()[:16]
        self._prompter = Prompter(model, inference)

    def prepare(self, question: Question, variant: Variant, screened: Screened) -> PromptSet:
        if isinstance(screened, str):
            return PromptSet(question, screened=screened)
        return self._prompter.ask(question, screened)

    def conclude(self, prompts: PromptSet, judgments: Sequence[TimedJudgment | str]) -> Assessment:
        return self._prompter.conclude(prompts, judgments)


@dataclass(frozen=True)
class _Asking:
    """How one of the two questions is worded and read. `yes_at` indexes a `Labels` read-out."""

    wording: policies.PromptTemplate
    yes_and_no: tuple[str, str]
    readout: Readout
    yes_at: tuple[int, ...] = ()


class Prompter:
    def __init__(self, model: LanguageModel, inference: policies.Inference) -> None:
        spec = self.spec = model.spec
        self._model = model
        self._tokenizer = model.tokenizer
        self._classes = model.classes
        self._inference = inference
        questions = inference.questions_for(spec.kind)
        attest, triage = questions.attest, questions.triage
        if spec.kind == "nli":
            reading = {"numbered": False, "excerpt": inference.nli and inference.nli.excerpt}
            attest, triage = attest.model_copy(update=reading), triage.model_copy(update=reading)
        self._attest = self._asking(attest, (attest.for_claim, attest.against_claim), ("entailment",))
        self._triage = self._asking(
            triage, (triage.against_claim, triage.for_claim), ("contradiction", "not_entailment")
        )
        readout = self._attest.readout
        reply = readout.max_new_tokens if isinstance(readout, Generation | Choice) else 1
        self._most_tokens = spec.context - (reply if spec.kind == "chat" else 0)

    def _asking(
        self, wording: policies.PromptTemplate, words: tuple[str, str], yes_classes: tuple[str, ...]
    ) -> _Asking:
        if self.spec.kind == "nli":
            # A classifier cannot write, so it gives probabilities under every policy.
            classes = self._classes
            yes_at = tuple(at for at, name in enumerate(classes) if name in yes_classes)
            if not yes_at:
                raise InputError(f"{self.spec.model} is no NLI model: it has no {yes_classes[0]} class")
            return _Asking(wording, words, Labels(tuple(range(len(classes)))), yes_at)
        most = self._inference.max_new_tokens
        if self._inference.readout == "generation":
            return _Asking(wording, words, self._model.generation_readout(most))
        return _Asking(wording, words, *self._model.label_readout(words, most))

    def ask(self, question: Question, set_aside: tuple[Span, ...] = ()) -> PromptSet:
        """It has no jobs if the claim fills the context, or if no evidence is left."""
        claim, cited = question.case.decision.claim, question.passage
        texts = [passage.titled for passage in question.case.snapshot.passages]
        for at, spans in groupby(set_aside, key=lambda span: span.passage):
            texts[at] = without(texts[at], (span[1:] for span in spans))
        if not (any(map(str.strip, texts)) if cited is None else texts[cited].strip()):
            return PromptSet(question, screened=set_aside, has_evidence=False)
        asking = self._attest if cited is None else self._triage
        # Both questions get the same windows, so that triage can reuse the evidence prefix.
        room = self._most_tokens - max(len(self._render(claim, (), at).token_ids) for at in (None, len(texts)))
        characters = asking.wording.excerpt
        while room >= _LEAST_ROOM and characters != 0:
            windows = split_into_windows(
                texts, _EXCERPTED_WINDOW if self._attest.wording.excerpt else room, self._count
            )
            if cited is not None:
                windows = [window for window in windows if any(piece.passage == cited for piece in window)]
            shown = [excerpt(claim, window, characters, cited) if characters else window for window in windows]
            prompts = [self._render(claim, window, cited) for window in shown]
            excess = max(len(prompt.token_ids) for prompt in prompts) - self._most_tokens
            if excess <= 0:
                jobs = tuple(Job(self.spec, prompt, asking.readout) for prompt in prompts)
                return PromptSet(question, windows=tuple(windows), jobs=jobs, screened=set_aside)
            # Joined pieces can take a few more tokens than their sum, and some scripts several for a character.
            room, characters = (room, characters // 2) if characters else (room - excess, None)
        return PromptSet(question, screened=set_aside)

    def _count(self, passage: int, text: str) -> int:
        return self._tokenizer.count(_line(self._attest.wording, passage, text)) + 1

    def _render(self, claim: str, window: Sequence[Piece], cited: int | None) -> Prompt:
        wording = (self._attest if cited is None else self._triage).wording
        if self.spec.kind == "nli" and cited is not None and not wording.excerpt:
            # A classifier cannot be pointed at a passage, so in triage it reads only that one.
            window = [piece for piece in window if piece.passage == cited]
        evidence = ("\n" if wording.numbered else " ").join(_line(wording, at, text) for at, text, _ in window)
        if self.spec.kind == "nli":
            return self._tokenizer.pair(evidence, claim)
        # Inside a question, a claim's own full stop would end the sentence.
        asked = claim.strip().rstrip(".") if "$claim?" in wording.template else claim
        text = Template(wording.template).substitute(evidence=evidence, claim=asked, passage=(cited or 0) + 1)
        return self._tokenizer.instruction(self._inference.system, text, wording.reply_start)

    def conclude(self, prompt_set: PromptSet, answers: Sequence[TimedJudgment | str]) -> Assessment:
        """An answer is a string where the engine failed. One lost window loses the whole assessment."""
        question, windows = prompt_set.question, prompt_set.windows
        if isinstance(prompt_set.screened, str):
            return Assessment.silent(f"{ENGINE_FAILED}: {prompt_set.screened}")
        if not prompt_set.has_evidence:
            # Nothing supports the claim; or in triage, nothing is behind the counter.
            assessment = Assessment.of(question, 0.0, question.passage or 0)
        elif not windows:
            assessment = Assessment.silent(f"the claim leaves no room for evidence in {self.spec.context} tokens")
        else:
            assessment = self._weigh(prompt_set, answers)
        return assessment.setting_aside(prompt_set.screened if question.passage is None else ())

    def _weigh(self, prompt_set: PromptSet, answers: Sequence[TimedJudgment | str]) -> Assessment:
        question, windows, rule = prompt_set.question, prompt_set.windows, self._inference.windows
        read = []
        for job, answer in zip(prompt_set.jobs, answers, strict=True):
            if isinstance(answer, str):
                return Assessment.silent(f"{ENGINE_FAILED}: {answer}")
            read.append(self._read(question, job, answer))
        readings = tuple(reading for reading, _ in read)
        probabilities = [reading.probability for reading in readings if reading.probability is not None]
        if len(probabilities) < len(readings):
            return Assessment.silent("the reply was unreadable", readings)
        if question.passage is not None:
            sustain = 1 - combine(rule, [1 - probability for probability in probabilities], windows)
            return Assessment.of(question, sustain, question.passage, readings)

        probability = combine(rule, probabilities, windows)
        decisive = min(range(len(windows)), key=lambda at: abs(probabilities[at] - probability))
        _, reply = read[decisive]
        cited = reply.passage
        if cited is None or all(piece.passage != cited for piece in windows[decisive]):
            cited = closest_passage(question.case.decision.claim, windows[decisive])
        assessment = Assessment.of(question, probability, cited, readings)
        if len(windows) == 1 and reply.yes is not None and reply.confidence is not None:
            return replace(assessment, opinion=Opinion(reply.yes, millionths(reply.confidence), cited))
        return assessment

    def _read(self, question: Question, job: Job, answer: TimedJudgment) -> tuple[WindowScore, Reply]:
        asking = self._attest if question.passage is None else self._triage
        judgment, text, reply = answer.judgment, None, Reply(None, None, None)
        if isinstance(asking.readout, Labels | Choice) and judgment.logprobs:
            probability = self._probability(judgment.logprobs, asking)
        else:
            text = self._tokenizer.decode(judgment.reply_ids)
            reply = parse_reply(text, *asking.yes_and_no)
            if isinstance(asking.readout, Choice):
                # It was asked for a label alone. Calibration says how far such a label can be trusted.
                reply = reply._replace(confidence=1.0)
            elif reply.confidence is None and judgment.logprobs and not math.isnan(judgment.logprobs[0]):
                # A seq2seq model writes the label and stops, so the label's own probability has to serve.
                reply = reply._replace(confidence=math.exp(judgment.logprobs[0]))
            probability = _stated_probability(reply, needs_confidence=question.passage is None)
        tokens = len(job.prompt.token_ids) + len(judgment.reply_ids)
        return WindowScore(probability, text, tokens, answer.seconds), reply

    def _probability(self, logprobs: Sequence[float], asking: _Asking) -> float | None:
        if self._inference.nli is None or sorted(self._classes) != ["contradiction", "entailment", "neutral"]:
            return _share(logprobs, asking.yes_at)
        # A loose paraphrase of a true claim is often called neutral, so neutral counts for less than contradiction.
        of = dict(zip(self._classes, logprobs, strict=True))
        if asking is self._triage:
            return _share((of["contradiction"], of["entailment"]), (0,))
        weight = self._inference.nli.neutral_weight
        return _share((of["entailment"], weight * of["neutral"] + (1 - weight) * of["contradiction"]), (0,))


def _line(wording: policies.PromptTemplate, passage: int, text: str) -> str:
    return f"[{passage + 1}] {text.strip()}" if wording.numbered else text.strip()


def _share(logprobs: Sequence[float], yes_at: Sequence[int]) -> float | None:
    """The part of the labels' probability that falls on yes. None after an overflow in the model."""
    top = max(logprobs)
    weights = [math.exp(logprob - top) for logprob in logprobs]
    share = math.fsum(weights[at] for at in yes_at) / math.fsum(weights)
    return None if math.isnan(share) else share


def _stated_probability(reply: Reply, *, needs_confidence: bool) -> float | None:
    """A stated label keeps its side of one half, however little confidence comes with it."""
    confidence = reply.confidence if needs_confidence else 1.0
    if reply.yes is None or confidence is None:
        return None
    return max(confidence, 0.500001) if reply.yes else min(1 - confidence, 0.5)
