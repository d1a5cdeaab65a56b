"""Policy files: the protocol's rules, and how models are asked."""

from string import Template
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from committee.codec import describe
from committee.policy import Policy, Rules
from farm.config.files import Section, locate, read_config
from farm.errors import InputError

WindowRule = Literal["mean", "min", "max"]
_Word = Annotated[str, Field(pattern=r"^\w+$")]


class Prompt(Section):
    template: str
    for_claim: _Word
    """The answer that means SUPPORT in attestation, and dismisses a counter in triage."""
    against_claim: _Word
    reply_start: str = ""

    @model_validator(mode="after")
    def _labels_differ(self) -> Self:
        if self.for_claim.casefold() == self.against_claim.casefold():
            raise ValueError("`for_claim` and `against_claim` must be different words")
        return self


class Inference(Section):
    readout: Literal["probabilities", "generation"]
    max_new_tokens: Annotated[int, Field(ge=1, le=4096)] = 128
    windows: WindowRule
    system: str
    attest: Prompt
    triage: Prompt

    @model_validator(mode="after")
    def _templates_use_their_fields(self) -> Self:
        for name, prompt, fields in (
            ("attest", self.attest, ["claim", "evidence"]),
            ("triage", self.triage, ["claim", "evidence", "passage"]),
        ):
            template = Template(prompt.template)
            if not template.is_valid() or sorted(template.get_identifiers()) != fields:
                wanted = ", ".join(f"${field}" for field in fields)
                raise ValueError(f"the {name} template must use {wanted} and no other $")
        return self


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
        """Defaults are written out, so that the hash fixes them too."""
        return Policy(self.model_dump(mode="json"))


def load_policy(name_or_path: str) -> PolicyFile:
    return read_config(locate("policies", name_or_path), PolicyFile)
