"""An adapter's file: a linear layer over one layer of a model, with the prompt that it was trained on."""

from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Annotated

import safetensors
from pydantic import BaseModel, Field, ValidationError

from committee.codec import describe
from evidence_store.hashing import hash_bytes
from farm.config.committees import AssessorConfig
from farm.engines.base import Adapter
from farm.errors import InputError

CLASSES = ("entailment", "contradiction", "neutral")
_MOST_BYTES = 2**20


class AdapterCard(BaseModel, frozen=True):
    """The file's metadata."""

    revision: str
    layers: Annotated[int, Field(ge=1)]
    template: str
    system: str
    reads_sentences: bool = False
    """Three more classes follow the first three. They mean the same, and are fitted for the sentences of an answer."""

    def prompt(self, evidence: str, claim: str) -> str:
        return Template(self.template).safe_substitute(evidence=evidence, claim=claim)


@dataclass(frozen=True)
class AdapterFile:
    path: Path
    card: AdapterCard
    adapter: Adapter


def read_adapter(entry: AssessorConfig, committee_folder: Path) -> AdapterFile | None:
    if (path := entry.adapter_path(committee_folder)) is None:
        return None
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{entry.name}: the adapter {path} is larger than {_MOST_BYTES:,} bytes")
        data = path.read_bytes()
        with safetensors.safe_open(path, "numpy") as file:
            card = AdapterCard.model_validate(file.metadata())
    except (OSError, safetensors.SafetensorError, ValidationError) as error:
        cause = describe(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{entry.name}: cannot read the adapter {path}: {cause}") from error
    if entry.adapter_hash not in (None, hash_bytes(data).hex()):
        raise InputError(f"{entry.name}: {path} is not the file that `adapter_hash` names")
    return AdapterFile(path, card, Adapter(hash_bytes(data), card.layers, data))
