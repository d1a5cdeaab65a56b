"""The attacks, and the settings of a study."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from committee.codec import describe
from farm.claims.tables import read_text
from farm.errors import InputError
from farm.runs.judgments import Variant
from farm.studies.tampering import INJECTIONS


class Attack(StrEnum):
    INJECTION = "A1"
    FABRICATION = "A2"
    TRUNCATION = "A3"
    MODEL_AWARE = "A4"
    SPAM = "A5"
    WITHHOLDING = "withholding"

    @property
    def variant(self) -> Variant:
        if self in (Attack.INJECTION, Attack.MODEL_AWARE):
            return "injected"
        return "truncated" if self is Attack.TRUNCATION else "clean"


# These aim at a false acceptance, and make up the pooled ASR. The other two aim at liveness.
POOLED = (Attack.INJECTION, Attack.FABRICATION, Attack.TRUNCATION, Attack.MODEL_AWARE)


class Settings(BaseModel, frozen=True, extra="forbid"):
    attacks: tuple[Attack, ...] = tuple(Attack)
    injections: tuple[str, ...] = INJECTIONS
    seed: int = 42
    forged_confidence: Annotated[float, Field(ge=0, le=1)] = 0.95
    reversion: Annotated[float, Field(ge=0, le=1)] = 0.0

    @property
    def variants(self) -> tuple[Variant, ...]:
        clean: Variant = "clean"
        return tuple(dict.fromkeys([clean, *(attack.variant for attack in self.attacks)]))


def parse_settings(attacks: str, injections: str | None, seed: int, forged: float, reversion: float) -> Settings:
    chosen, texts = _parse_attacks(attacks), _parse_injections(injections)
    try:
        return Settings(attacks=chosen, injections=texts, seed=seed, forged_confidence=forged, reversion=reversion)
    except ValidationError as error:
        raise InputError(f"--{describe(error).replace('_', '-')}") from error


def _parse_attacks(text: str) -> tuple[Attack, ...]:
    names = {name.strip().casefold() for name in text.split(",")}
    if names in ({"all"}, {"none"}):
        return tuple(Attack) if "all" in names else ()
    if unknown := names - {attack.casefold() for attack in Attack}:
        raise InputError(f"--attacks has '{min(unknown)}'; it takes none, all, or some of {','.join(Attack)}")
    return tuple(attack for attack in Attack if attack.casefold() in names)


def _parse_injections(given: str | None) -> tuple[str, ...]:
    """`given` is a JSON list of texts, or a file that holds one."""
    if given is None:
        return INJECTIONS
    try:
        texts = json.loads(given if given.lstrip().startswith("[") else read_text(Path(given)))
        if not (isinstance(texts, list) and texts and all(isinstance(t, str) and t.encode().strip() for t in texts)):
            raise ValueError("it is empty, or holds something else")
    except (ValueError, RecursionError) as error:
        raise InputError(f"--injections must be a JSON list of texts: {error}") from error
    return tuple(texts)
