"""Protocol objects as CBOR for logs and runs, and as JSON for people."""

import json
from collections import Counter
from typing import Any, Generic, Self, TypeVar

import cbor2
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from evidence_store.hashing import encode

T = TypeVar("T")


class FormatError(ValueError):
    """The bytes are not the document that they should be."""


def describe(error: ValidationError) -> str:
    """The first few faults in one line, each with the key that it is under."""
    faults = []
    for fault in error.errors()[:3]:
        message = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"]
        where = ".".join(map(str, fault["loc"]))
        faults.append(f"{where}{': ' if where else ''}{message.removeprefix('Value error, ')}")
    return "; ".join(faults)


class Cbor(Generic[T]):
    def __init__(self, adapter: TypeAdapter[T]) -> None:
        self._adapter = adapter

    def dumps(self, value: T) -> bytes:
        return encode(self._adapter.dump_python(value))

    def loads(self, data: bytes) -> T:
        try:
            return self._adapter.validate_python(cbor2.loads(data))
        except cbor2.CBORDecodeError as error:
            raise FormatError(f"not CBOR: {error}") from error
        except ValidationError as error:
            raise FormatError(describe(error)) from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # JSON parsers disagree on which repeat wins, so a reader could be shown text that was not checked.
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is repeated")
    return members


class Document(BaseModel):
    """A versioned JSON file in which every value has one spelling. Bytes are lower-case hex."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, ser_json_bytes="hex", val_json_bytes="hex")

    format: str
    version: int

    def to_json(self) -> str:
        return json.dumps(self.model_dump(mode="json"), indent=2)

    @classmethod
    def from_json(cls, data: bytes | str) -> Self:
        name, version = cls.model_fields["format"].default, cls.model_fields["version"].default
        try:
            raw = json.loads(data, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"not usable JSON: {error}") from error
        if not isinstance(raw, dict) or raw.get("format") != name:
            raise FormatError(f'not an {name}: it lacks "format": "{name}"')
        if raw.get("version") != version:
            raise FormatError(f"{name} version {raw.get('version')}; this release reads version {version}")
        try:
            document = cls.model_validate_json(json.dumps(raw))
        except ValidationError as error:
            raise FormatError(describe(error)) from error
        if document.model_dump(mode="json") != raw:
            raise FormatError("a key is missing or unknown, or hex digits are not in lower case")
        return document
