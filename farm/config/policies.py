"""Policy files: the protocol's rules, and how models are asked."""

import json
from string import Template
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from committee.codec import UNLESS_NONE, describe
from committee.policy import Policy, Rules
from farm.config.files import FileName, Section, locate, read_config
from farm.engines.base import ModelKind
from farm.errors import InputError

WindowRule = Literal["second", "mean", "min", "max"]
_Characters = Annotated[int, Field(ge=100, le=2**30)]
_Word = Annotated[str, Field(pattern=r"^\w+$")]


class PromptTemplate(Section):
    template: str
    for_claim: _Word
    """The answer that means SUPPORT in attestation, and dismisses a counter in triage."""
    against_claim: _Word
    reply_start: str = ""
    numbered: bool = True
    excerpt: _Characters | None = None
    """The model reads only so many characters of each window: the sentences that bear most on the claim."""

    @model_validator(mode="after")
    def _labels_differ(self) -> Self:
        if self.for_claim.casefold() == self.against_claim.casefold():
            raise ValueError("`for_claim` and `against_claim` must be different words")
        return self


class Questions(Section):
    attest: PromptTemplate
    triage: PromptTemplate

    def check_templates(self, *, triages_one_passage: bool) -> None:
        # Where the cited passage is all that is shown, or is always in the excerpt, the question need not point at it.
        is_shown = triages_one_passage or (self.triage.excerpt and not self.triage.numbered)
        for name, prompt, fields in (
            ("attest", self.attest, ["claim", "evidence"]),
            ("triage", self.triage, ["claim", "evidence", *([] if is_shown else ["passage"])]),
        ):
            template = Template(prompt.template)
            if not template.is_valid() or sorted(template.get_identifiers()) != fields:
                wanted = ", ".join(f"${field}" for field in fields)
                raise ValueError(f"the {name} template must use {wanted} and no other $")


class Entailment(Section):
    """How NLI models are read. Without it: whole windows, and the plain probabilities of their classes."""

    excerpt: _Characters | None = None
    neutral_weight: Annotated[float, Field(ge=0, le=1)]


class Screening(Section):
    model: FileName
    revision: FileName
    head: FileName
    head_hash: str


class Grounding(Section):
    """Members read the evidence for support and for contradiction, and sign what they found and where."""

    retriever: FileName
    revision: FileName
    whole: _Characters
    """Evidence of up to so many characters is read whole. Of longer evidence, the retriever picks two windows."""
    supporting: Annotated[int, Field(ge=500, le=2**30)]
    opposing: Annotated[int, Field(ge=500, le=2**30)]


class Inference(Questions):
    readout: Literal["probabilities", "generation"]
    max_new_tokens: Annotated[int, Field(ge=1, le=4096)] = 128
    windows: WindowRule
    system: str
    calibrated: bool = False
    screen: Screening | None = None
    seq2seq: Questions | None = None
    nli: Entailment | None = None
    grounding: Annotated[Grounding | None, UNLESS_NONE] = None
    sentences: Annotated[Screening | None, UNLESS_NONE] = None
    """A text is judged sentence by sentence, and this tagger finds the sentences that assert nothing."""

    @model_validator(mode="after")
    def _settings_go_together(self) -> Self:
        for questions in (self, self.questions_for("seq2seq")):
            questions.check_templates(triages_one_passage=self.grounding is not None)
        if self.grounding is not None and (self.readout, self.windows) != ("probabilities", "max"):
            raise ValueError('`grounding` needs readout = "probabilities" and windows = "max"')
        return self

    def questions_for(self, kind: ModelKind) -> Questions:
        return (kind == "seq2seq" and self.seq2seq) or self

    def asking(self, kind: ModelKind) -> object:
        """All that shapes one prompt's raw probability for this kind of model. A calibration holds for this alone."""
        if kind == "nli":
            wording: object = self.nli and self.nli.model_dump()
        else:
            questions, system = self.questions_for(kind), self.system if kind == "chat" else None
            wording = self.readout, system, questions.attest.model_dump(), questions.triage.model_dump()
        return wording if self.grounding is None else ("grounding", wording)


class PolicyFile(Section):
    name: str
    rules: Rules
    inference: Inference

    def with_thresholds(self, tau: float | None, k: int | None) -> "PolicyFile":
        changed = {name: value for name, value in (("tau", tau), ("k", k)) if value is not None}
        try:
            return self.model_copy(update={"rules": Rules.model_validate(self.rules.model_dump() | changed)})
        except ValidationError as error:
            raise InputError(f"--{describe(error)}") from error

    def committed(self) -> Policy:
        """Defaults are written out, so that the hash fixes them too. 1.0 becomes 1, as it does in most JSON readers."""
        return Policy(json.loads(self.model_dump_json(), parse_float=_whole_if_it_is))


def _whole_if_it_is(number: str) -> float:
    return int(value) if (value := float(number)).is_integer() else value


def load_policy(name_or_path: str) -> PolicyFile:
    return read_config(locate("policies", name_or_path), PolicyFile)
