"""Committee files: which assessors sit, and what each one runs."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import parse_qsl, urlsplit

import tomli_w
from pydantic import Field, JsonValue, ValidationError, field_validator, model_validator

from committee.codec import describe
from committee.policy import family_key
from committee.roster import MAX_SEATS, Seat
from farm.config.calibration import Calibration
from farm.config.files import SHIPPED, FileName, Section, locate, read_config
from farm.engines.base import Precision
from farm.engines.registry import AUTO, ENGINES, SERVED, Source, engine_names
from farm.errors import InputError

_Name = Annotated[str, Field(min_length=1, max_length=100)]
UNKNOWN_FAMILY = "unknown"
_SHIPPED_MARK = "shipped:"
_LONGEST_CONTEXT = 2**30
_DESCRIBING = ("model", "revision", "precision", "context")
ANSWER_SETTINGS = ("languages", "classes", "prompt", "thinking_tokens", "least_label_mass", "pickled")
# By the source of a seat's judgments: the keys that it needs, and the others that it takes.
_KEYS = {
    Source.LOCAL: (
        ("model",),
        (*_DESCRIBING, "adapter", "adapter_hash", "calibration", *ANSWER_SETTINGS),
    ),
    Source.RECORDING: (("path",), ("recorded_as", "calibration")),
    Source.ENDPOINT: (
        ("url", "model"),
        ("revision", "context", "languages", "api_key_env", "reply_tokens", "calibration"),
    ),
    Source.SERVER: (
        ("url", "public_key"),
        (*_DESCRIBING, "calibration_hash", "adapter_hash", *ANSWER_SETTINGS, "token_env", "check_key"),
    ),
}
_COMMON_KEYS = {"name", "family", "operator", "engine", "licence", "non_commercial"}
_PLAIN_QUERIES = ("api-version", "api_version", "apiversion", "version", "deployment", "region", "project")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_Variable = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]


class OwnPrompt(Section):
    """How a dedicated checker is asked, in place of the policy's prompts. It says only whether a claim is supported."""

    template: str | None = None
    """All of the input, with $evidence and $claim, and with $eos for the tokenizer's end token."""
    messages: list[dict[str, str]] | None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """For the model's chat template, which is given `messages` and these."""
    reply_start: str = ""
    supported: str | int | None = None
    """A word, or a token's id. A classifier has `classes` instead."""
    unsupported: str | int | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.template is None) == (self.messages is None):
            raise ValueError("a prompt has either `template` or `messages`")
        if not all(name in str((self.template, self.messages, self.arguments)) for name in ("$evidence", "$claim")):
            raise ValueError("a prompt must use $evidence and $claim")
        if (self.supported is None) != (self.unsupported is None) or (self.supported == self.unsupported is not None):
            raise ValueError("`supported` and `unsupported` go together, and must differ")
        return self


class AssessorConfig(Section):
    """One `[[assessor]]` entry of a committee file."""

    name: _Name
    family: _Name
    operator: _Name = "local"
    engine: Annotated[str, Field(json_schema_extra={"enum": [*engine_names()]})] = AUTO
    model: FileName | None = None
    revision: FileName | None = None
    adapter: FileName | None = None
    adapter_hash: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None
    languages: Annotated[list[Annotated[str, Field(pattern=r"^([a-z]{2,3}|\*)$")]], Field(min_length=1)] = Field(
        default=["en"]
    )
    precision: Precision | None = None
    context: Annotated[int, Field(ge=64, le=_LONGEST_CONTEXT)] | None = None
    licence: str | None = None
    non_commercial: bool = False
    path: FileName | None = None
    recorded_as: str | None = None
    url: str | None = None
    public_key: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None
    token_env: _Variable | None = None
    check_key: bool = True
    api_key_env: _Variable | None = None
    reply_tokens: Annotated[int, Field(ge=1, le=2**20)] | None = None
    thinking_tokens: Annotated[int, Field(ge=0, le=2**20)] | None = None
    least_label_mass: Annotated[float, Field(ge=0, le=1)] | None = None
    pickled: bool = False
    classes: Annotated[list[str], Field(min_length=2, max_length=16)] | None = None
    """A classifier's, in the order of their numbers."""
    prompt: OwnPrompt | None = None
    calibration: Calibration | None = None
    calibration_hash: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_key_means_served(cls, entry: Any) -> Any:
        """What is left out of a served entry is filled in so as never to overstate independence."""
        if not (isinstance(entry, dict) and isinstance(url := entry.get("url"), str)):
            return entry
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or not url.isprintable():
            raise ValueError("`url` must be an http or https address")
        has_secret = any(
            name.lower() not in _PLAIN_QUERIES for name, _ in parse_qsl(parts.query, keep_blank_values=True)
        )
        if (
            "@" in parts.netloc
            or has_secret
            or parts.fragment
            or (parts.query and entry.get("engine", SERVED) == SERVED)
        ):
            raise ValueError(
                "`url` takes no user, password or query but a version; a secret belongs in an environment variable"
            )
        if entry.get("engine", SERVED) != SERVED:
            return entry
        return {"engine": SERVED, "family": UNKNOWN_FAMILY, "operator": parts.hostname} | entry

    @field_validator("engine")
    @classmethod
    def _engine_is_known(cls, name: str) -> str:
        if name not in engine_names():
            raise ValueError(f"Input should be one of {', '.join(engine_names())}")
        return name

    @model_validator(mode="after")
    def _keys_suit_the_engine(self) -> Self:
        needed, optional = _KEYS[self.source]
        if misplaced := sorted(self.model_fields_set - {*_COMMON_KEYS, *needed, *optional}):
            raise ValueError(f"{self.name}: `{misplaced[0]}` does not go with the {self.engine} engine")
        if missing := [key for key in needed if not getattr(self, key)]:
            raise ValueError(f"{self.name}: the {self.engine} engine needs `{missing[0]}`")
        return self

    @property
    def token_variable(self) -> str:
        """A server sees the token that it is sent, so by default no two hosts get the same, nor any this machine's."""
        host = urlsplit(self.url or "").hostname or ""
        own = (
            ""
            if host in _THIS_MACHINE
            else "_" + re.sub("[^A-Z0-9]", lambda c: "_" if c[0] == "." else "__", host.upper())
        )
        return self.token_env or f"ASTRAL_TOKEN{own}"

    @property
    def source(self) -> Source:
        return Source.LOCAL if self.engine == AUTO else ENGINES[self.engine].source

    @property
    def answer_settings(self) -> str | None:
        """As a roster holds them."""
        settings = self.model_dump(include=set(ANSWER_SETTINGS), exclude_defaults=True)
        return json.dumps(settings, sort_keys=True) if settings else None

    def adapter_path(self, committee_folder: Path) -> Path | None:
        if self.adapter is None:
            return None
        name = self.adapter.removeprefix(_SHIPPED_MARK)
        return ((committee_folder if name == self.adapter else SHIPPED / "adapters") / name).resolve()

    def anchored(self, committee_folder: Path) -> Self:
        """With its files named so that they are found from any folder, and an adapter that ships on any machine."""
        found = {"path": self.path and str((committee_folder / self.path).resolve())}
        if self.source is Source.LOCAL and os.path.isdir(folder := committee_folder / (self.model or "")):  # noqa: PTH112
            found["model"] = str(folder.resolve())
        if (path := self.adapter_path(committee_folder)) is not None:
            is_shipped = path.parent == (SHIPPED / "adapters").resolve()
            found["adapter"] = _SHIPPED_MARK + path.name if is_shipped else str(path)
        return self.model_copy(update={key: value for key, value in found.items() if value})

    def seen_from(self, folder: Path) -> Self:
        """For a file in that folder that may be shared, and so should not say where this machine keeps things."""
        keys = ("path", "adapter", "model") if self.source is Source.LOCAL else ("path",)
        whole = {key: value for key in keys if Path(value := getattr(self, key) or "").is_absolute()}
        return self.model_copy(update={key: os.path.relpath(value, folder.resolve()) for key, value in whole.items()})

    def is_kin(self, other: Self) -> bool:
        return family_key(self.family) == family_key(other.family)


class CommitteeFile(Section):
    assessor: Annotated[list[AssessorConfig], Field(min_length=1, max_length=MAX_SEATS)]

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        [(name, count)] = Counter(assessor.name for assessor in self.assessor).most_common(1)
        if count > 1:
            raise ValueError(f"{count} assessors are named {name}")
        keys = [assessor.public_key for assessor in self.assessor if assessor.public_key]
        if len(set(keys)) < len(keys):
            raise ValueError("two assessors have the same public_key")
        return self


@dataclass(frozen=True)
class CommitteeConfig:
    name: str
    assessors: tuple[AssessorConfig, ...]
    folder: Path
    """What the paths in the file are relative to."""


def served_entry(seat: Seat, url: str) -> AssessorConfig:
    entry = seat.model_dump(mode="json", include={"name", "family", *_DESCRIBING, "public_key"}, exclude_none=True)
    hashes = {"calibration_hash": seat.calibration, "adapter_hash": seat.adapter}
    entry |= {key: value.hex() for key, value in hashes.items() if value} | json.loads(seat.settings or "{}")
    try:
        return AssessorConfig.model_validate(
            entry | {"url": url} | ({} if seat.operator == "local" else {"operator": seat.operator})
        )
    except ValidationError as error:
        raise InputError(describe(error)) from error


def committee_toml(assessors: Sequence[AssessorConfig]) -> str:
    return "\n".join(map(_assessor_toml, assessors))


def _assessor_toml(assessor: AssessorConfig) -> str:
    entry = assessor.model_dump(exclude_defaults=True)
    tables = {name: entry.pop(name) for name in ("prompt", "calibration") if name in entry}
    return f"[[assessor]]\n{tomli_w.dumps(entry)}" + (tomli_w.dumps({"assessor": tables}) if tables else "")


def load_committee(name_or_path: str) -> CommitteeConfig:
    path = locate("committees", name_or_path)
    return CommitteeConfig(path.stem, tuple(read_config(path, CommitteeFile).assessor), path.absolute().parent)


def anchored_entries(committees: Iterable[str]) -> list[AssessorConfig]:
    """Those of all these committees, by name or path, ready to sit in another."""
    return [each.anchored(its.folder) for its in map(load_committee, committees) for each in its.assessors]
