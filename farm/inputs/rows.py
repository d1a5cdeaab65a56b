"""A claim as it was read, whatever the file's format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from evidence_store.decision import Case
from evidence_store.snapshot import Snapshot

Fields = dict[str, Any]
MAX_PASSAGES = MAX_COLUMNS = 1_000
MAX_EVIDENCE_CHARACTERS = 1_000_000


class Unusable(Exception):
    """Why a row cannot be put to the committee."""


@dataclass(frozen=True, slots=True)
class Content:
    """What a format finds in a row. The label never reaches the committee."""

    claim: str
    snapshot: Snapshot
    label: str | None = None
    question: str = ""
    checks_all: bool = False
    """No part of it may be left unchecked."""


@dataclass(frozen=True, slots=True)
class Row:
    id: str
    where: str
    """Its place in the file, such as "line 7"."""
    content: Content | None
    problem: str | None = None
    extra: Fields | None = None
    """The columns that nothing reads, as JSON values. They come back beside the verdict."""
    has_own_id: bool = True


class Rows(Protocol):
    """Rows in order, which can be gone through any number of times. They may be on disk."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Row]: ...


def case_of(row: Row, policy_hash: bytes) -> Case | None:
    """The row's claim as a whole. An unusable row has none."""
    content = row.content
    return None if content is None else Case.of(row.id, content.claim, content.snapshot, policy_hash)


def is_blank(value: Any) -> bool:
    """pandas has two spellings of its own for a missing value."""
    return value is None or (isinstance(value, float) and math.isnan(value)) or type(value).__name__ == "NAType"


def text_of(fields: Fields, key: str, default: str | None = None) -> str:
    value = None if is_blank(fields.get(key)) else fields[key]
    if value is None and default is not None:
        return default
    if not isinstance(value, str):
        raise Unusable(f"`{key}` is missing" if value is None else f"`{key}` is not text")
    return value


def objects_of(fields: Fields, key: str) -> list[Fields]:
    value = fields.get(key)
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise Unusable(f"`{key}` is not a list of objects")
    return value


def scalar_of(fields: Fields, key: str) -> str | None:
    """An id or a label as text, or None where it is absent or blank."""
    value = fields.get(key)
    if isinstance(value, list | dict | bytes):
        raise Unusable(f"`{key}` is neither text nor a number")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if is_blank(value) else str(value).strip() or None
