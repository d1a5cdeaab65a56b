"""What a Python program passes in. A slip gets an error that names the argument."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from os import PathLike, fsdecode, fsencode
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from farm.errors import InputError

PathName = str | PathLike[str]
Evidence = PathName | Mapping[str, Any]
_FILE_NAME = re.compile(r"[^\s:]*\.(pdf|docx|pptx|xlsx|[ct]sv|jsonl?|md|html?|txt)|\.{0,2}/\S*|[\w.-]+/", re.IGNORECASE)
_Item = TypeVar("_Item")


def name_of(argument: str, value: PathName) -> str:
    try:
        if b"\0" not in fsencode(value):
            return fsdecode(value)
    except (TypeError, UnicodeError) as error:
        raise InputError(f"`{argument}` must be a name or a path: {error}") from error
    raise InputError(f"`{argument}` holds a NUL character, which no file's name can")


def listed(argument: str, values: Iterable[_Item]) -> Iterable[_Item]:
    """Text and mappings can be iterated too, but one that is given here was meant as a single item."""
    if isinstance(values, str | bytes | Mapping | BaseModel) or not isinstance(values, Iterable):
        raise InputError(f"`{argument}` must be a list, and is a {type(values).__name__}")
    return values


def paths_of(argument: str, given: PathName | Iterable[PathName]) -> tuple[Path, ...]:
    values = [given] if isinstance(given, str | PathLike) else listed(argument, given)
    return tuple(Path(name_of(argument, each)).absolute() for each in values)


def fields_of(row: Any) -> Any:
    """What `dict` takes, such as a row of pandas. Anything else becomes an `invalid` row."""
    try:
        return dict(row)
    except (TypeError, ValueError):
        return row


def paths_and_texts(evidence: Any) -> tuple[list[Any], list[Any]]:
    """Of one piece of evidence, or a list of them. Records count as texts."""
    is_one = isinstance(evidence, str | PathLike | Mapping | BaseModel) or is_dataclass(evidence)
    is_one = is_one or any(hasattr(evidence, name) for name in ("page_content", "to_dict", "_asdict"))
    items = [evidence] if is_one else list(listed("evidence", evidence))
    return [each for each in items if _is_path(each)], [each for each in items if not _is_path(each)]


def _is_path(evidence: Any) -> bool:
    """A string is always text, since one from a stranger must never open a file. One that names a file is a slip."""
    if (
        isinstance(evidence, str)
        and len(evidence) < 1024
        and (_FILE_NAME.fullmatch(evidence) or os.path.exists(evidence))  # noqa: PTH110
    ):
        raise InputError(f'{evidence!r} looks like a path; give `Path({evidence!r})`, or `{{"text": …}}` if it is text')
    return isinstance(evidence, PathLike)
