"""A fan-out's task, and the partial results that its branches sign."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from string import Template
from typing import Annotated, Any, Literal, Self

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from nacl.signing import SigningKey
from pydantic import BaseModel, Field, JsonValue, ValidationError, model_validator

from committee.bundle import Evidence
from committee.codec import UNLESS_EMPTY, UNLESS_NONE, Document, FormatError, describe
from committee.merging.meaning import canonical, check_rules
from committee.merging.shapes import calls_of, fields_of
from committee.quorum import fault_bound
from committee.signing import is_signature
from evidence_store.hashing import digest

MAX_BRANCHES, MAX_PARTIAL_BYTES = 1000, 2**20
_Key = Annotated[bytes, Field(min_length=32, max_length=32)]


class Task(BaseModel):
    model_config = Document.model_config

    name: str
    branches: Annotated[dict[str, _Key], Field(min_length=1, max_length=MAX_BRANCHES)]
    evidence: Evidence
    invariants: dict[str, JsonValue] = Field(default_factory=dict)
    """A JSON Schema for the artifact."""
    assigned_fields: dict[str, str] = Field(default_factory=dict)
    assigned_tools: dict[str, str] = Field(default_factory=dict)
    """Each to the one branch whose word is enough for it."""
    wording: dict[str, str] = Field(default_factory=dict)
    """By field or tool: the sentence, with `$value`, that the committee is asked about."""
    compare: Annotated[dict[str, list[str]], UNLESS_EMPTY] = Field(default_factory=dict)
    """By path: the rules under which values there are the same."""
    read_only_tools: Annotated[list[str], UNLESS_EMPTY] = Field(default_factory=list)
    """Their calls change nothing, so they may differ between branches."""

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        check_rules(self.compare)
        if len(set(self.branches.values())) < len(self.branches):
            raise ValueError("two branches share a key")
        if unknown := {*self.assigned_fields.values(), *self.assigned_tools.values()} - self.branches.keys():
            raise ValueError(f"something is assigned to {min(unknown)}, which is no branch")
        for name, sentence in self.wording.items():
            if not Template(sentence).is_valid() or Template(sentence).get_identifiers() != ["value"]:
                raise ValueError(f"the wording of {name} must use $value and no other $")
        if not isinstance(self.invariants.get("$schema", ""), str):
            raise ValueError("the invariants are no JSON Schema: `$schema` is not text")
        try:
            validator_for(self.invariants, Draft202012Validator).check_schema(self.invariants)
        except SchemaError as error:
            raise ValueError(f"the invariants are no JSON Schema: {error.message}") from error
        canonical([self.invariants])
        return self

    @property
    def f(self) -> int:
        return fault_bound(len(self.branches))

    @cached_property
    def hash(self) -> bytes:
        described = self.model_dump(mode="json", exclude={"evidence"}) | {"evidence": self.evidence.root.hex()}
        return digest("astral/task", canonical(described))


class Step(BaseModel):
    model_config = Document.model_config

    tool: str
    arguments: JsonValue


class Partial(Document):
    format: str = "astral-partial"
    version: int = 1
    task: bytes
    branch: str
    base: bytes | None
    fields: dict[str, JsonValue]
    trace: tuple[Step, ...]
    """The steps that follow its base's."""
    prefix: Annotated[Literal[True] | None, UNLESS_NONE] = None
    """More steps may follow. Without this mark, the partial also states that none does."""
    signature: bytes

    @model_validator(mode="after")
    def _can_be_hashed(self) -> Self:
        if self.prefix and self.version == 1:
            raise ValueError("version 1 has no `prefix`")
        # One level deeper than it stands in an artifact or in its own hash.
        canonical([{"fields": self.fields, "trace": [step.model_dump() for step in self.trace]}])
        return self

    @cached_property
    def hash(self) -> bytes:
        return digest("astral/partial", canonical(self.model_dump(mode="json", exclude={"signature"})))

    def is_signed_for(self, task: Task) -> bool:
        key = task.branches.get(self.branch)
        return self.task == task.hash and key is not None and is_signature(key, self.hash, self.signature)


def sign_partial(
    task: Task,
    key: SigningKey,
    fields: Mapping[str, Any] | BaseModel,
    trace: Iterable[Any] = (),
    base: Partial | None = None,
    *,
    prefix: bool = False,
) -> Partial:
    """`trace` has tool calls, or pairs of a tool and its arguments. With `prefix`, more steps may follow them."""
    if not (isinstance(task, Task) and isinstance(key, SigningKey) and isinstance(base, Partial | None)):
        raise FormatError("give a task from `read_task`, the branch's `SigningKey`, and as `base` a `Partial` or None")
    branch = next((name for name, public in task.branches.items() if public == bytes(key.verify_key)), None)
    if branch is None:
        raise FormatError("this key is no branch of the task")
    try:
        steps = tuple(Step(tool=tool, arguments=arguments) for tool, arguments in calls_of(trace))
        draft = Partial(
            version=2 if prefix else 1,
            task=task.hash,
            branch=branch,
            base=base.hash if base else None,
            fields=fields_of(fields),
            trace=steps,
            prefix=True if prefix else None,
            signature=b"",
        )
        signed = draft.model_copy(update={"signature": key.sign(draft.hash).signature})
        if len(signed.to_json()) > MAX_PARTIAL_BYTES:
            raise ValueError(f"a partial may have at most {MAX_PARTIAL_BYTES:,} bytes")
        return signed
    except (TypeError, ValueError) as error:
        cause = describe(error) if isinstance(error, ValidationError) else error
        raise FormatError(f"the fields and the trace cannot be signed: {cause}") from error
