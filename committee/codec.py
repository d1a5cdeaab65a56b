"""Protocol objects as CBOR for logs and runs, and as JSON for people."""

import json
from collections import Counter
from dataclasses import fields
from functools import cached_property
from types import GenericAlias
from typing import Any, Generic, Self, TypeVar, cast, get_args

import cbor2
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator
from pydantic_core import SchemaValidator

from committee.statements import Ballot
from evidence_store.errors import FarmError

T = TypeVar("T")
VERSION = 3
"""The newest format version. All earlier ones are read too."""
MAX_DOCUMENT_BYTES = 256 * 2**20
# Listing a fault takes about 1 KiB, and one byte of input can make one.
_MOST_FAULTS = 10_000


class FormatError(FarmError, ValueError):
    """The bytes are not the document that they should be."""


def describe(error: ValidationError) -> str:
    """The first few faults in one line, each with the key that it is under."""
    if error.error_count() > _MOST_FAULTS:
        return f"it has {error.error_count():,} faults"
    faults = []
    for fault in error.errors()[:3]:
        message = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"]
        where = ".".join(map(str, fault["loc"]))
        faults.append(f"{where}{': ' if where else ''}{message.removeprefix('Value error, ')}")
    return "; ".join(faults)


_CBOR_ARRAY, _CBOR_MAP = 4, 5
_MAX_DEPTH = 32


def _write_fields(encoder: cbor2.CBOREncoder, value: Any) -> None:
    """A dataclass is a map of its fields."""
    names = [field.name for field in fields(value)]
    encoder.encode_length(_CBOR_MAP, len(names))
    for name in names:
        encoder.encode(name)
        if name == "statements" and isinstance(value, Ballot):
            # They were encoded for signing already, and are most of what is ever written.
            encoder.encode_length(_CBOR_ARRAY, len(value.leaves))
            encoder.write(b"".join(value.leaves))
        else:
            encoder.encode(getattr(value, name))


class _NoTags(dict[int, Any]):
    """Tags can share one value many times over, or spell an integer of any size. Nothing of ours has one."""

    def __missing__(self, tag: int) -> Any:
        raise cbor2.CBORDecodeError(f"it has the tag {tag}")


def _failing_fast(schema: Any) -> Any:
    """The same schema, in which a collection stops at its first fault and does not gather one for each item."""
    if type(schema) is list:
        return list(map(_failing_fast, schema))
    if type(schema) is not dict:
        return schema
    is_a_collection = schema.get("type") in ("list", "tuple", "dict")
    return {key: _failing_fast(value) for key, value in schema.items()} | (
        {"fail_fast": True} if is_a_collection else {}
    )


class Cbor(Generic[T]):
    def __init__(self, adapter: TypeAdapter[T]) -> None:
        self._adapter = adapter

    @cached_property
    def _validator(self) -> SchemaValidator:
        return SchemaValidator(_failing_fast(self._adapter.core_schema))

    def dumps(self, value: T) -> bytes:
        return cbor2.dumps(value, default=_write_fields)

    def loads(self, data: bytes) -> T:
        try:
            raw = cbor2.loads(data, semantic_decoders=_NoTags(), max_depth=_MAX_DEPTH)
            return cast(T, self._validator.validate_python(raw))
        except cbor2.CBORDecodeError as error:
            raise FormatError(f"not CBOR: {error}") from error
        except ValidationError as error:
            raise FormatError(describe(error)) from error


class Tagged(Generic[T]):
    """One of several dataclasses, as `[name, fields]`."""

    def __init__(self, union: Any) -> None:
        pairs: dict[str, Any] = {kind.__name__: GenericAlias(tuple, (str, kind)) for kind in get_args(union)}
        self._codecs: dict[str, Cbor[tuple[str, T]]] = {name: Cbor(TypeAdapter(pair)) for name, pair in pairs.items()}

    def dumps(self, value: T) -> bytes:
        name = type(value).__name__
        return self._codecs[name].dumps((name, value))

    def loads(self, data: bytes) -> T:
        for name, codec in self._codecs.items():
            if data.startswith(cbor2.dumps(name), 1):
                return codec.loads(data)[1]
        raise FormatError("not a message of any known kind")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # JSON parsers disagree on which repeat wins, so a reader could be shown text that was not checked.
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is repeated")
    return members


UNLESS_NONE = Field(exclude_if=lambda value: value is None)
"""Marks a key that is left out where it has no value, so that documents without it keep their bytes and hashes."""
UNLESS_EMPTY = Field(exclude_if=lambda value: not value)


class Document(BaseModel):
    """A versioned JSON file in which every value has one spelling. Bytes are lower-case hex."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, ser_json_bytes="hex", val_json_bytes="hex")

    format: str
    version: int

    @model_validator(mode="after")
    def _is_what_it_says(self) -> Self:
        """For one that is nested in another. The outermost gets a clearer message from `document_of`."""
        if self.format != type(self).model_fields["format"].default or not 1 <= self.version <= VERSION:
            raise ValueError("it has another format or version")
        return self

    def to_json(self) -> str:
        return json.dumps(self.model_dump(mode="json"), indent=2)

    @classmethod
    def from_json(cls, data: bytes | str) -> Self:
        document: Self = document_of(parse_json(data), cls)
        return document


def parse_json(data: bytes | str) -> Any:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise FormatError(f"it is larger than {MAX_DOCUMENT_BYTES:,} bytes")
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"not usable JSON: {error}") from error


def document_of(raw: Any, *kinds: type[Document]) -> Any:
    """As whichever of these kinds it says that it is."""
    names = [kind.model_fields["format"].default for kind in kinds]
    if not isinstance(raw, dict) or raw.get("format") not in names:
        raise FormatError(f'not an {names[0]}: it lacks "format": "{names[0]}"')
    kind = kinds[names.index(raw["format"])]
    if raw.get("version") not in range(1, VERSION + 1):
        raise FormatError(f"{raw['format']} version {raw.get('version')}; this release reads versions up to {VERSION}")
    try:
        document = kind.model_validate_json(json.dumps(raw))
    except ValidationError as error:
        raise FormatError(describe(error)) from error
    if document.model_dump(mode="json") != raw:
        raise FormatError("a key is missing or unknown, or hex digits are not in lower case")
    return document
