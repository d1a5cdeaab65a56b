"""A job is one prompt for one model, and its key covers all that can change the answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from evidence_store.hashing import digest
from farm.engines.base import Judgment, Labels, ModelSpec, Prompt, Readout


@dataclass(frozen=True)
class Job:
    spec: ModelSpec
    prompt: Prompt
    readout: Readout

    @cached_property
    def key(self) -> bytes:
        spec, prompt, readout = self.spec, self.prompt, self.readout
        model = (spec.model, spec.revision, spec.engine, spec.precision)
        reading = (
            ("labels", readout.ids)
            if isinstance(readout, Labels)
            else ("generation", readout.max_new_tokens, readout.stop_ids)
        )
        return digest("astral/judgment", (*model, prompt.token_ids, prompt.segment_ids, reading))


class Answer(NamedTuple):
    judgment: Judgment
    seconds: float
    """This prompt's part, by length, of the time that its batch took."""
