"""Committee files: which assessors sit, and what each one runs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import tomli_w
from pydantic import Field, model_validator

from committee.policy import family_key
from committee.roster import MAX_SEATS
from farm.config.calibration import Calibration
from farm.config.files import Section, locate, read_config
from farm.engines.base import Precision

_Name = Annotated[str, Field(min_length=1, max_length=100)]
_RECORDED_KEYS = {"path", "recorded_as"}
_MODEL_KEYS = {"model", "revision", "precision", "context"}


class Assessor(Section):
    name: _Name
    family: _Name
    operator: _Name = "local"
    engine: Literal["auto", "vllm", "torch", "recorded"] = "auto"
    model: str | None = None
    revision: str | None = None
    precision: Precision | None = None
    context: Annotated[int, Field(ge=64)] | None = None
    licence: str | None = None
    non_commercial: bool = False
    path: str | None = None
    recorded_as: str | None = None
    calibration: Calibration | None = None

    @model_validator(mode="after")
    def _keys_suit_the_engine(self) -> Self:
        needed, foreign = ("path", _MODEL_KEYS) if self.engine == "recorded" else ("model", _RECORDED_KEYS)
        if misplaced := sorted(foreign & self.model_fields_set):
            raise ValueError(f"{self.name}: `{misplaced[0]}` does not go with the {self.engine} engine")
        if not getattr(self, needed):
            raise ValueError(f"{self.name}: the {self.engine} engine needs `{needed}`")
        return self

    def is_kin(self, other: Self) -> bool:
        return family_key(self.family) == family_key(other.family)


class _CommitteeFile(Section):
    assessor: Annotated[list[Assessor], Field(min_length=1, max_length=MAX_SEATS)]

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        [(name, count)] = Counter(assessor.name for assessor in self.assessor).most_common(1)
        if count > 1:
            raise ValueError(f"{count} assessors are named {name}")
        return self


@dataclass(frozen=True)
class Committee:
    name: str
    assessors: tuple[Assessor, ...]
    folder: Path
    """What the paths in the file are relative to."""


def committee_toml(assessors: Sequence[Assessor]) -> str:
    return "\n".join(map(_assessor_toml, assessors))


def _assessor_toml(assessor: Assessor) -> str:
    entry = assessor.model_dump(exclude_defaults=True)
    curve = entry.pop("calibration", None)
    return f"[[assessor]]\n{tomli_w.dumps(entry)}" + (
        f"[assessor.calibration]\n{tomli_w.dumps(curve)}" if curve else ""
    )


def load_committee(name_or_path: str) -> Committee:
    path = locate("committees", name_or_path)
    return Committee(path.stem, tuple(read_config(path, _CommitteeFile).assessor), path.absolute().parent)
