"""Finds a config by name or path, and reads it."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from committee.codec import describe
from farm.errors import InputError

MAX_CONFIG_BYTES = 2**20
_PACKAGE = Path(__file__).parents[1]
# The wheel ships the configs inside the package; a checkout has them beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a NUL character, which no file's name can")
    return text


FileName = Annotated[str, Field(max_length=4096), AfterValidator(_without_nul)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


_Config = TypeVar("_Config", bound=Section)


def shipped(folder: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((SHIPPED / folder).glob("*.toml"))}


def locate(folder: str, name_or_path: str) -> Path:
    path = shipped(folder).get(name_or_path, Path(name_or_path))
    # Unlike `Path.is_file`, this is false for a name that is too long.
    if not os.path.isfile(path):  # noqa: PTH113
        names = ", ".join(shipped(folder))
        raise InputError(f"{name_or_path} is neither a file nor one of the shipped {folder} ({names})")
    return path


def read_config(path: Path, kind: type[_Config]) -> _Config:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise ValueError(f"it is larger than {MAX_CONFIG_BYTES:,} bytes")
        return kind.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from error
    except RecursionError as error:
        raise InputError(f"{path}: it is nested too deeply") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from error
