"""A claim as it was read, whatever the file's format."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol
from unicodedata import normalize

from evidence_store.decision import Case
from evidence_store.snapshot import Snapshot

Fields = dict[str, Any]
MAX_PASSAGES = 1_000
_SUPPORTED = {"supported", "supports", "support", "true", "yes", "1", "1.0"}


def is_supported(label: str) -> bool:
    """Every other label counts as unsupported."""
    return normalize("NFKC", label).casefold().rstrip(".") in _SUPPORTED


class Unusable(Exception):
    """Why a row cannot be put to the committee."""


@dataclass(frozen=True, slots=True)
class Content:
    """What a format finds in a row. Only `claim` and `snapshot` reach the committee."""

    claim: str
    snapshot: Snapshot
    label: str | None = None


@dataclass(frozen=True, slots=True)
class Row:
    id: str
    where: str
    """Its place in the file, such as "line 7"."""
    content: Content | None
    problem: str | None = None

    @property
    def supported(self) -> bool | None:
        """The gold answer, if the row has one."""
        label = None if self.content is None else self.content.label
        return None if label is None else is_supported(label)


class Rows(Protocol):
    """Rows in order, which can be gone through any number of times. They may be on disk."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Row]: ...


def case_of(row: Row, policy_hash: bytes) -> Case | None:
    """What the committee is given. An unusable row has none."""
    content = row.content
    return None if content is None else Case.of(row.id, content.claim, content.snapshot, policy_hash)


def text_of(fields: Fields, key: str, default: str | None = None) -> str:
    value = fields.get(key)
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
    return None if value is None else str(value).strip() or None
