"""A job is one prompt for one model, and its key covers all that can change the answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from evidence_store.hashing import digest
from farm.engines.base import Choice, Embedding, Generation, Judgment, Labels, ModelSpec, Prompt, Readout, Tagging


@dataclass(frozen=True)
class Job:
    spec: ModelSpec
    prompt: Prompt
    readout: Readout

    @cached_property
    def key(self) -> bytes:
        spec, prompt = self.spec, self.prompt
        model = (spec.model, spec.revision, spec.engine, spec.precision, *([spec.adapter.hash] if spec.adapter else []))
        return digest("astral/judgment", (*model, prompt.token_ids, prompt.segment_ids, _named(self.readout)))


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


class TimedJudgment(NamedTuple):
    judgment: Judgment
    seconds: float
    """This prompt's part, by length, of the time that its batch took."""


Judgments = dict[bytes, TimedJudgment | str]
"""By the key of each job. A string says why the engine failed on it."""


class Backend(Protocol):
    """Runs jobs somewhere, and hands back each model's judgments as they arrive."""

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[ModelSpec, Judgments]]: ...
