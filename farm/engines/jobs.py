"""A job is one prompt or one row for one model, and its key covers all that can change the answer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from cbor2 import dumps

from evidence_store.hashing import digest, hash_bytes
from farm.engines.base import (
    Choice,
    Embedding,
    Generation,
    Judgment,
    Labels,
    ModelSpec,
    Prompt,
    Reading,
    Readout,
    Sentences,
    Tagging,
    Text,
)

ENGINES_VERSION = 1
"""Raise it with any change in how a prompt is tokenised or computed that can move a probability."""
_CHARACTERS_A_TOKEN = 4


class Assignment(NamedTuple):
    """A question to one member about some sentences of one row, as plain values."""

    passages: tuple[str, ...]
    titles: tuple[str, ...]
    set_aside: tuple[tuple[int, ...], ...]
    text: str
    sentences: tuple[tuple[int, int], ...]
    """None are listed for a claim that is judged whole."""
    question: str
    checks_all: bool
    positions: tuple[int, ...]
    cited: int | None
    """In triage, the counter's passage."""
    is_narrowed: bool
    """The cited passage is all that is read."""
    relevance: bytes = b""
    """The retriever's scores, if the evidence outgrows the member."""


@dataclass(frozen=True, slots=True)
class Routine:
    """The read-out of an assignment: code that runs beside the model, and puts as many prompts to it as it needs."""

    hash: bytes
    start: Callable[..., Any] = field(compare=False, repr=False)
    """Given the model's spec and tokenizer, it makes a function from assignments to `Steps` that end in their bytes."""


class Job:
    __slots__ = ("key", "prompt", "readout", "spec", "work")

    def __init__(
        self, spec: ModelSpec, prompt: Text | Reading | Prompt | Assignment, readout: Readout | Routine, work: float = 0
    ) -> None:
        """`work` is what it counts for in the progress of the whole."""
        self.spec, self.prompt, self.readout, self.work = spec, prompt, readout, work
        asked = (prompt.form, *prompt.parts) if isinstance(prompt, Text) else tuple(prompt)
        self.key = hash_bytes(_model_key(spec, readout) + dumps(asked))

    @property
    def size(self) -> int:
        """About how many tokens it has."""
        if isinstance(prompt := self.prompt, Prompt):
            return len(prompt.token_ids)
        if not isinstance(prompt, Assignment):
            return sum(map(len, prompt.parts)) // _CHARACTERS_A_TOKEN + 1
        # Without a head, each sentence is read apart.
        passes = 1 if self.spec.adapter else len(prompt.positions)
        return passes * (sum(map(len, prompt.passages)) + len(prompt.text)) // _CHARACTERS_A_TOKEN + 1


@lru_cache(maxsize=1024)
def _model_key(spec: ModelSpec, readout: Readout | Routine) -> bytes:
    model = spec.model, spec.revision, spec.engine, spec.precision, spec.adapter and spec.adapter.hash
    return digest("astral/job", (ENGINES_VERSION, *model, spec.thinking_tokens, _named(readout)))


def _named(readout: Readout | Routine) -> tuple[object, ...]:
    match readout:
        case Labels(ids):
            return "labels", ids
        case Generation(max_new_tokens, stop_ids):
            return "generation", max_new_tokens, stop_ids
        case Tagging(head_hash):
            return "tagging", head_hash
        case Choice(words, max_new_tokens):
            return "choice", words, max_new_tokens
        case Embedding():
            return ("embedding",)
        case Sentences(as_states):
            return "sentences", as_states
        case Routine(its_hash):
            return "routine", its_hash


class TimedJudgment(NamedTuple):
    judgment: Judgment
    seconds: float
    """This prompt's part, by length, of the time that its batch took."""


Judgments = dict[bytes, TimedJudgment | bytes | str]
"""By the key of each job. A routine answers in bytes, and a string says why the engine failed."""
