"""A job is one prompt for one model, and its key covers all that can change the answer."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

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


class Job:
    __slots__ = ("key", "prompt", "readout", "spec")

    def __init__(self, spec: ModelSpec, prompt: Text | Reading | Prompt, readout: Readout) -> None:
        self.spec, self.prompt, self.readout = spec, prompt, readout
        asked = (prompt.form, *prompt.parts) if isinstance(prompt, Text) else tuple(prompt)
        self.key = hash_bytes(_model_key(spec, readout) + dumps(asked))

    @property
    def size(self) -> int:
        """About how many tokens it has."""
        if isinstance(self.prompt, Prompt):
            return len(self.prompt.token_ids)
        return sum(map(len, self.prompt.parts)) // _CHARACTERS_A_TOKEN + 1


@lru_cache(maxsize=1024)
def _model_key(spec: ModelSpec, readout: Readout) -> bytes:
    model = spec.model, spec.revision, spec.engine, spec.precision, spec.adapter and spec.adapter.hash
    return digest("astral/job", (ENGINES_VERSION, *model, spec.thinking_tokens, _named(readout)))


def _named(readout: Readout) -> tuple[object, ...]:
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


class TimedJudgment(NamedTuple):
    judgment: Judgment
    seconds: float
    """This prompt's part, by length, of the time that its batch took."""


Judgments = dict[bytes, TimedJudgment | str]
"""By the key of each job. A string says why the engine failed on it."""


class Backend(Protocol):
    """Runs jobs somewhere, and hands back each model's judgments as they arrive."""

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[ModelSpec, Judgments]]: ...
