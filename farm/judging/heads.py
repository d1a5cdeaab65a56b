"""A head's file, which a committee's entry names as its `adapter`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import safetensors
from pydantic import BaseModel, Field, ValidationError

from committee.codec import describe
from evidence_store.hashing import hash_bytes
from farm.config.committees import AssessorConfig
from farm.engines.base import CLASSES, Adapter
from farm.engines.checkpoints.profile import Profile
from farm.errors import InputError

_MOST_BYTES = 2**24
_RETIRED = (
    "is an adapter of an earlier release, whose place heads have taken. Copy the committee `small` again, or take "
    "`adapter` and `adapter_hash` out of the entry; `astral train` gives a causal model a head"
)
_RETIRED_FILES = ("granite", "flan-t5-large", "deberta-large", "deberta-base")


class HeadCard(BaseModel, frozen=True):
    """The file's metadata."""

    revision: str
    layers: Annotated[int, Field(ge=1)]
    trained_on: str = ""
    """The `claim_mark` of each row that it learnt from, with spaces between them."""
    template: str | None = None
    """Only the adapters of earlier releases have one."""


@dataclass(frozen=True)
class HeadFile:
    card: HeadCard
    adapter: Adapter
    shapes: list[list[int]]
    marks: frozenset[str] = field(repr=False)

    def suits(self, profile: Profile) -> bool:
        wanted = [[len(CLASSES), 2 * profile.width], [len(CLASSES)]]
        return profile.kind in ("chat", "nli") and self.shapes == wanted and self.card.layers <= profile.layers


def read_head(entry: AssessorConfig, committee_folder: Path) -> HeadFile | None:
    if (path := entry.adapter_path(committee_folder)) is None:
        return None
    if not path.exists() and path.stem in _RETIRED_FILES:
        raise InputError(f"{entry.name}: {path.name} {_RETIRED}")
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{entry.name}: the head {path} is larger than {_MOST_BYTES:,} bytes")
        data = path.read_bytes()
        with safetensors.safe_open(path, "numpy") as file:
            if (card := HeadCard.model_validate(file.metadata())).template is not None:
                raise InputError(f"{entry.name}: {path.name} {_RETIRED}")
            shapes = [file.get_slice(name).get_shape() for name in ("weight", "bias")]
    except (OSError, safetensors.SafetensorError, ValidationError) as error:
        cause = describe(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{entry.name}: cannot read the head {path}: {cause}") from error
    if entry.adapter_hash not in (None, hash_bytes(data).hex()):
        raise InputError(f"{entry.name}: {path} is not the file that `adapter_hash` names")
    return HeadFile(card, Adapter(hash_bytes(data), card.layers, data), shapes, frozenset(card.trained_on.split()))
