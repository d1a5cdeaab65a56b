"""How one question is worded for one model, and how its judgment is read as a probability."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from string import Template
from typing import Protocol

from farm.config.calibration import BARELY_SUPPORTED
from farm.config.policies import Inference, PromptTemplate
from farm.engines.base import Choice, Generation, Labels, ModelSpec, Prompt, Readout
from farm.engines.jobs import Job, TimedJudgment
from farm.errors import InputError
from farm.judging.adapters import CLASSES, AdapterCard
from farm.judging.assessment import WindowScore
from farm.judging.replies import Reply, parse_reply


class PromptTokenizer(Protocol):
    def count(self, text: str) -> int: ...

    def decode(self, token_ids: Sequence[int]) -> str: ...

    def instruction(self, system: str, text: str, reply_start: str) -> Prompt: ...

    def pair(self, premise: str, hypothesis: str) -> Prompt: ...

    def loses(self, character: str) -> bool: ...


class LanguageModel(Protocol):
    """What prompts are written for, wherever the model runs."""

    @property
    def spec(self) -> ModelSpec: ...

    @property
    def tokenizer(self) -> PromptTokenizer: ...

    @property
    def classes(self) -> tuple[str, ...]:
        """Those of an NLI model or an adapter."""

    @property
    def card(self) -> AdapterCard | None: ...

    def label_readout(self, words: tuple[str, str], max_new_tokens: int) -> tuple[Readout, tuple[int, ...]]:
        """How to weigh the two words, and which of the log-probabilities then belong to the first."""

    def generation_readout(self, max_new_tokens: int) -> Readout: ...


@dataclass(frozen=True)
class Asking:
    """Attestation or triage. Yes means support in the first, and contradiction in the second."""

    model: LanguageModel
    inference: Inference
    wording: PromptTemplate
    is_triage: bool
    readout: Readout
    yes_at: tuple[int, ...] = ()
    """Where yes is among the log-probabilities."""

    @property
    def most_tokens(self) -> int:
        reply = self.readout.max_new_tokens if isinstance(self.readout, Generation | Choice) else 1
        return self.model.spec.context - (reply if self.model.spec.kind == "chat" else 0)

    def prompt(self, evidence: str, claim: str, cited: int | None = None) -> Prompt:
        tokenizer, wording = self.model.tokenizer, self.wording
        if self.model.spec.kind == "nli":
            return tokenizer.pair(evidence, claim)
        if (card := self.model.card) is not None:
            return tokenizer.instruction(card.system, card.prompt(evidence, claim), "")
        # Inside a question, a claim's own full stop would end the sentence.
        asked = claim.strip().rstrip(".") if "$claim?" in wording.template else claim
        text = Template(wording.template).substitute(evidence=evidence, claim=asked, passage=(cited or 0) + 1)
        return tokenizer.instruction(self.inference.system, text, wording.reply_start)

    def read(self, job: Job, answer: TimedJudgment) -> tuple[WindowScore, Reply]:
        judgment, text, reply = answer.judgment, None, Reply(None, None, None)
        if isinstance(self.readout, Labels | Choice) and judgment.logprobs:
            probability = self._probability(judgment.logprobs)
        else:
            text = self.model.tokenizer.decode(judgment.reply_ids)
            reply = parse_reply(text, *_yes_and_no(self.wording, is_triage=self.is_triage))
            if isinstance(self.readout, Choice):
                # It was asked for a label alone. Calibration says how far such a label can be trusted.
                reply = reply._replace(confidence=1.0)
            elif reply.confidence is None and judgment.logprobs and not math.isnan(judgment.logprobs[0]):
                # A seq2seq model writes the label and stops, so the label's own probability has to serve.
                reply = reply._replace(confidence=math.exp(judgment.logprobs[0]))
            probability = _stated_probability(reply, needs_confidence=not self.is_triage)
        tokens = len(job.prompt.token_ids) + len(judgment.reply_ids)
        return WindowScore(probability, text, tokens, answer.seconds), reply

    def _probability(self, logprobs: Sequence[float]) -> float | None:
        nli, classes = self.inference.nli, self.model.classes
        is_plain = self.model.card is not None or (self.is_triage and self.inference.grounding is not None)
        if is_plain or nli is None or sorted(classes) != sorted(CLASSES):
            return _share(logprobs, self.yes_at)
        # A loose paraphrase of a true claim is often called neutral, so neutral counts for less than contradiction.
        of = dict(zip(classes, logprobs, strict=True))
        if self.is_triage:
            return _share((of["contradiction"], of["entailment"]), (0,))
        against = nli.neutral_weight * of["neutral"] + (1 - nli.neutral_weight) * of["contradiction"]
        return _share((of["entailment"], against), (0,))


def askings(model: LanguageModel, inference: Inference) -> tuple[Asking, Asking]:
    """For attestation, and for triage."""
    questions = inference.questions_for(model.spec.kind)
    return (
        _asking(model, inference, questions.attest, ("entailment",), is_triage=False),
        _asking(model, inference, questions.triage, ("contradiction", "not_entailment"), is_triage=True),
    )


def _asking(
    model: LanguageModel,
    inference: Inference,
    wording: PromptTemplate,
    yes_classes: tuple[str, ...],
    *,
    is_triage: bool,
) -> Asking:
    most = inference.max_new_tokens
    if model.spec.kind == "nli" or model.card is not None:
        # A classifier cannot write, so it gives probabilities under every policy.
        if not (yes_at := tuple(at for at, name in enumerate(model.classes) if name in yes_classes)):
            raise InputError(f"{model.spec.model} is no NLI model: it has no {yes_classes[0]} class")
        wording = wording.model_copy(update={"numbered": False, "excerpt": inference.nli and inference.nli.excerpt})
        return Asking(model, inference, wording, is_triage, Labels(tuple(range(len(model.classes)))), yes_at)
    if inference.readout == "generation":
        return Asking(model, inference, wording, is_triage, model.generation_readout(most))
    if is_triage and inference.grounding is not None:
        # With the same read-out as attestation, a window's two prompts go in one batch and share their prefix.
        readout, for_at = model.label_readout((wording.for_claim, wording.against_claim), most)
        count = len(readout.ids) if isinstance(readout, Labels) else 2
        return Asking(model, inference, wording, is_triage, readout, tuple(range(len(for_at), count)))
    readout, yes_at = model.label_readout(_yes_and_no(wording, is_triage=is_triage), most)
    return Asking(model, inference, wording, is_triage, readout, yes_at)


def _yes_and_no(wording: PromptTemplate, *, is_triage: bool) -> tuple[str, str]:
    return (wording.against_claim, wording.for_claim) if is_triage else (wording.for_claim, wording.against_claim)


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
    return max(confidence, BARELY_SUPPORTED) if reply.yes else min(1 - confidence, 0.5)
