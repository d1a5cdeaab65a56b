"""Policy files: the protocol's rules, and how models are asked."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from string import Template
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from committee.codec import UNLESS_NONE, describe
from committee.policy import Policy, Rules
from farm.config.files import FileName, Section, locate, read_config
from farm.engines.base import ModelKind
from farm.engines.jobs import ENGINES_VERSION
from farm.errors import InputError
from farm.extraction import READERS_VERSION

JUDGING_VERSION = 1
"""Raise it with any change in how text is cut into sentences, chosen, put to a model or turned into a vote."""
_WINDOW_KEYS = ("whole", "supporting", "opposing")
WindowRule = Literal["second", "mean", "min", "max"]
_Characters = Annotated[int, Field(ge=100, le=2**30)]
_CONTEXT = "\n\nThis came just before the statement. It is not evidence, and only shows what is meant: $before"
_Word = Annotated[str, Field(pattern=r"^\w+$")]


class PromptTemplate(Section):
    template: str
    for_claim: _Word
    """The answer that means SUPPORT in attestation, and dismisses a counter in triage."""
    against_claim: _Word
    reply_start: str = ""
    numbered: bool = True
    excerpt: _Characters | None = None
    """Retired. Stored policies have it."""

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
    context: str = _CONTEXT
    """For a chat model that has no head, this follows the evidence, with what comes before a sentence for $before."""

    @model_validator(mode="before")
    @classmethod
    def _has_no_windows(cls, section: object) -> object:
        if isinstance(section, dict) and not section.keys().isdisjoint(_WINDOW_KEYS):
            raise ValueError(
                "members now read all that fits their context: delete `whole`, `supporting` and `opposing`"
            )
        return section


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
    """A text is judged sentence by sentence, and for members without a head, this tagger finds what asserts nothing."""

    @model_validator(mode="after")
    def _settings_go_together(self) -> Self:
        for questions in (self, self.questions_for("seq2seq")):
            questions.check_templates(triages_one_passage=self.grounding is not None)
        if self.grounding is not None and (self.readout, self.windows) != ("probabilities", "max"):
            raise ValueError('`grounding` needs readout = "probabilities" and windows = "max"')
        return self

    @property
    def is_retired(self) -> bool:
        """As the first release's `default`. Its runs open and recordings can sit under it, but no model is asked so."""
        prompts = (
            it for questions in (self, self.questions_for("seq2seq")) for it in (questions.attest, questions.triage)
        )
        return self.grounding is None and bool(self.windows != "mean" or self.nli or any(it.excerpt for it in prompts))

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


@cache
def current_method() -> dict[str, int | str]:
    """The versions of all code that can change a vote."""
    cutter = f"sentencex {version('sentencex')}, markdown-it-py {version('markdown-it-py')}"
    return {"judging": JUDGING_VERSION, "engines": ENGINES_VERSION, "readers": READERS_VERSION, "cutter": cutter}


class PolicyFile(Section):
    name: str
    rules: Rules
    inference: Inference
    signs_method: Annotated[bool | None, UNLESS_NONE] = None
    """The hash covers the versions of the code, as it always does under `grounding` or `sentences`."""

    @classmethod
    def stored(cls, document: Mapping[str, Any]) -> Self:
        """From what a run has signed, which may be of an earlier release."""
        inference = dict(document.get("inference") or {})
        if isinstance(grounding := inference.get("grounding"), dict):
            inference["grounding"] = {key: value for key, value in grounding.items() if key not in _WINDOW_KEYS}
        return cls.model_validate(
            {key: it for key, it in document.items() if key != "method"} | {"inference": inference}
        )

    def with_thresholds(self, tau: float | None, k: int | None) -> "PolicyFile":
        changed = {name: value for name, value in (("tau", tau), ("k", k)) if value is not None}
        try:
            return self.model_copy(update={"rules": Rules.model_validate(self.rules.model_dump() | changed)})
        except ValidationError as error:
            raise InputError(f"--{describe(error)}") from error

    def committed(self) -> Policy:
        """Defaults are written out, so that the hash fixes them too. 1.0 becomes 1, as it does in most JSON readers."""
        document = json.loads(self.model_dump_json(), parse_float=_whole_if_it_is)
        signs_method = self.signs_method or self.inference.grounding or self.inference.sentences
        return Policy(document | {"method": current_method()} if signs_method else document)


def _whole_if_it_is(number: str) -> float:
    return int(value) if (value := float(number)).is_integer() else value


def load_policy(name_or_path: str) -> PolicyFile:
    return read_config(locate("policies", name_or_path), PolicyFile)
