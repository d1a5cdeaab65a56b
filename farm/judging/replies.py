"""Reads a label, a confidence and a pointer out of generated text."""

import re
from typing import NamedTuple

_BETWEEN = r"[\s:=\"'*\[(#]*"
_CONFIDENCE = re.compile(
    rf"confidence(?: score| level)?{_BETWEEN}(?:(?:is|of)\s+)?(\d{{1,3}}(?:\.\d+)?|\.\d+)"
    # A figure on another scale, or a range, is no confidence.
    r"(?![.,]?\d|\s*(?:/|-\s*\d|to \d|out of))\s*(%?)",
    re.IGNORECASE,
)
_POINTER = re.compile(rf"passage{_BETWEEN}(\d{{1,6}})\b", re.IGNORECASE)


class Reply(NamedTuple):
    """Each part is None where the text does not state it clearly. Nothing is guessed."""

    yes: bool | None
    confidence: float | None
    passage: int | None


def parse_reply(text: str, yes: str, no: str) -> Reply:
    pointer = _POINTER.search(text)
    return Reply(_label(text, yes, no), _confidence(text), int(pointer[1]) - 1 if pointer else None)


def _label(text: str, yes: str, no: str) -> bool | None:
    """Only a label that opens the reply or fills a field counts: "does not support" is no SUPPORT."""
    either = rf"(?:({yes})|{no})(?:s|ed)?\b"
    stated = re.search(rf"(?:^|\b(?:label|verdict|answer)\W?:){_BETWEEN}{either}", text, re.IGNORECASE)
    # "SUPPORT or REJECT" and "REJECT if…" repeat the instruction, and "No doubt" is no label.
    if stated is None or re.match(rf" *(?:(?:if|doubt)\b|(?:or|/|\|)\s*{either})", text[stated.end() :], re.IGNORECASE):
        return None
    return stated[1] is not None


def _confidence(text: str) -> float | None:
    stated = _CONFIDENCE.search(text)
    if stated is None:
        return None
    value = float(f"{stated[1]}e-2" if stated[2] else stated[1])
    return value if value <= 1 else None
