"""How one question is worded for one model, and how its judgment is read as a probability."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import Template
from typing import NamedTuple, Protocol

from farm.config.calibration import BARELY_SUPPORTED
from farm.config.policies import Inference, PromptTemplate
from farm.engines.base import Choice, Generation, Labels, ModelSpec, Reading, Readout, Text
from farm.engines.jobs import TimedJudgment
from farm.engines.prompts.replies import Reply, parse_reply
from farm.engines.registry import ENGINES, Source
from farm.errors import InputError
from farm.judging.assessment import WindowScore

LEAST_LABEL_MASS = 0.05
UNREADABLE = "the reply was unreadable"
_CLASS_NAMES = {
    "entailment": "entailment entail entails entailed supports supported support consistent faithful",
    "contradiction": "contradiction contradict contradicts contradicted refutes refuted refute",
    "neutral": "neutral nei notenoughinfo notenoughinformation notenoughevidence noinfo",
    "not_entailment": "notentailment nonentailment notentailed unsupported notsupported inconsistent hallucinated",
}
_CLASS_OF = {name: meaning for meaning, names in _CLASS_NAMES.items() for name in names.split()}
_NLI_CLASSES = ["contradiction", "entailment", "neutral"]
_CLOSING_TOKENS = 32
_NO_REPLY = Reply(None, None, None)


def class_of(name: str) -> str:
    return _CLASS_OF.get("".join(filter(str.isalnum, name)).casefold(), name)


class OwnAsking(NamedTuple):
    """A dedicated checker's whole input, and the tokens of its two answers."""

    template: str
    supported: tuple[int, ...]
    unsupported: tuple[int, ...]


class PromptTokenizer(Protocol):
    def count(self, text: str) -> int: ...

    def size(self, text: Text | Reading) -> int: ...

    def surely_fits(self, text: Text | Reading, most_tokens: int) -> bool:
        """Without tokenising it."""

    @property
    def loses(self) -> Callable[[str], bool]: ...


class LanguageModel(Protocol):
    """What prompts are written for, wherever the model runs."""

    @property
    def spec(self) -> ModelSpec: ...

    @property
    def tokenizer(self) -> PromptTokenizer: ...

    @property
    def classes(self) -> tuple[str, ...]:
        """Those of an NLI model."""

    @property
    def own_prompt(self) -> OwnAsking | None: ...

    @property
    def least_label_mass(self) -> float: ...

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

    @cached_property
    def most_tokens(self) -> int:
        reply = self.readout.max_new_tokens if isinstance(self.readout, Generation | Choice) else 1
        spec = self.model.spec
        return (
            spec.context
            - (reply if spec.kind == "chat" else 0)
            - (spec.thinking_tokens and spec.thinking_tokens + _CLOSING_TOKENS)
        )

    def text(self, evidence: str, claim: str, cited: int | None = None, context: str = "") -> Text:
        model, wording = self.model, self.wording
        if (own := model.own_prompt) is not None:
            return Text("template", (own.template, evidence, claim))
        if model.spec.kind == "nli":
            return Text("pair", (evidence, claim))
        # Inside a question, a claim's own full stop would end the sentence.
        asked = claim.strip().rstrip(".") if "$claim?" in wording.template else claim
        text = self._format.format(evidence=evidence + context, claim=asked, passage=(cited or 0) + 1)
        return Text(
            "instruction", (self.inference.system, text, wording.reply_start), text.find(evidence) + len(evidence)
        )

    def fits(self, text: Text) -> bool:
        tokenizer = self.model.tokenizer
        return tokenizer.surely_fits(text, self.most_tokens) or tokenizer.size(text) <= self.most_tokens

    def read(self, answer: TimedJudgment) -> tuple[WindowScore, Reply]:
        judgment, probability, reply = answer.judgment, None, _NO_REPLY
        if isinstance(self.readout, Labels | Choice) and judgment.logprobs:
            probability = None if self._holds_little(judgment.logprobs) else self._probability(judgment.logprobs)
        elif judgment.text is not None:
            is_whole = ENGINES[self.model.spec.engine].source is Source.ENDPOINT
            reply = parse_reply(judgment.text, *_yes_and_no(self.wording, is_triage=self.is_triage), is_whole=is_whole)
            if isinstance(self.readout, Choice):
                # It was asked for a label alone. Calibration says how far such a label can be trusted.
                reply = reply._replace(confidence=1.0)
            elif reply.confidence is None and judgment.logprobs and not math.isnan(judgment.logprobs[0]):
                # A seq2seq model writes the label and stops, so the label's own probability has to serve.
                reply = reply._replace(confidence=math.exp(judgment.logprobs[0]))
            probability = _stated_probability(reply, needs_confidence=not self.is_triage)
        return WindowScore(probability, judgment.text, judgment.tokens, answer.seconds), reply

    def why_no_vote(self, answers: Sequence[TimedJudgment]) -> str:
        """For answers of which one has no probability."""
        if any(not each.judgment.logprobs and each.judgment.text is None for each in answers):
            return "its thought did not end in time; raise `thinking_tokens` in its entry"
        if isinstance(self.readout, Labels) and any(self._holds_little(each.judgment.logprobs) for each in answers):
            return (
                "its labels hold too little of the probability. If it thinks first, set `thinking_tokens` in its "
                "entry; if it answers in other words, give it a `prompt`; or lower `least_label_mass`"
            )
        return UNREADABLE

    @cached_property
    def _format(self) -> str:
        """The template for `str.format`, which is many times quicker."""
        escaped = self.wording.template.replace("{", "{{").replace("}", "}}")
        return Template(re.sub(r"\$\{(\{\w+\})\}", r"$\1", escaped)).substitute(
            {name: f"{{{name}}}" for name in ("evidence", "claim", "passage")}
        )

    @cached_property
    def _least_mass(self) -> float:
        return self.model.least_label_mass if isinstance(self.readout, Labels) and not self.model.classes else 0

    @cached_property
    def _weighs_neutral(self) -> bool:
        return not self.is_triage and self.inference.nli is not None and sorted(self.model.classes) == _NLI_CLASSES

    def _holds_little(self, logprobs: Sequence[float]) -> bool:
        return sum(map(math.exp, logprobs)) < self._least_mass

    def _probability(self, logprobs: Sequence[float]) -> float | None:
        if not self._weighs_neutral or (nli := self.inference.nli) is None:
            return _share(logprobs, self.yes_at)
        # A loose paraphrase of a true claim is often called neutral, so neutral counts for less than contradiction.
        of = dict(zip(self.model.classes, logprobs, strict=True))
        against = nli.neutral_weight * of["neutral"] + (1 - nli.neutral_weight) * of["contradiction"]
        return _share((of["entailment"], against), (0,))


def finds_contradictions(model: LanguageModel) -> bool:
    """A checker with two answers cannot tell a contradiction from silence."""
    return "contradiction" in model.classes if model.classes else model.own_prompt is None


def askings(model: LanguageModel, inference: Inference) -> tuple[Asking, Asking]:
    """For attestation, and for triage."""
    questions = inference.questions_for(model.spec.kind)
    return (
        _asking(model, inference, questions.attest, ("entailment",), is_triage=False),
        _asking(
            model,
            inference,
            questions.triage,
            ("contradiction",) if "contradiction" in model.classes else ("not_entailment", "neutral"),
            is_triage=True,
        ),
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
    if model.spec.kind == "nli":
        # A classifier cannot write, so it gives probabilities under every policy.
        if not (yes_at := tuple(at for at, name in enumerate(model.classes) if name in yes_classes)):
            raise InputError(
                f"{model.spec.model} is no known NLI model: its classes are {', '.join(model.classes)}. "
                'Say what they mean, in their order, as in `classes = ["unsupported", "supported"]`.'
            )
        wording = wording.model_copy(update={"numbered": False})
        return Asking(model, inference, wording, is_triage, Labels(tuple(range(len(model.classes)))), yes_at)
    if (own := model.own_prompt) is not None:
        ids, count = own.supported + own.unsupported, len(own.supported)
        wording = wording.model_copy(update={"numbered": False})
        return Asking(
            model,
            inference,
            wording,
            is_triage,
            Labels(ids),
            tuple(range(count, len(ids)) if is_triage else range(count)),
        )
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
