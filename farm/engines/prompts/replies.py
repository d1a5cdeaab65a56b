"""Reads a label, a confidence and a pointer out of generated text."""

import re
from typing import NamedTuple

# Marks of Markdown, JSON and LaTeX. They are counted, so that a reply of endless spaces is read in linear time.
_BETWEEN = r"(?:[\s:=\"'*\[(#{$`]|\\[a-z]{0,10}[{\[(]){0,40}"
_FIELDS = "label|verdict|answer|conclusion|judge?ment|decision|result|assessment|classification|prediction"
_CONFIDENCE = re.compile(
    rf"confidence(?: score| level)?{_BETWEEN}(?:(?:is|of)\s+)?(\d{{1,3}}(?:\.\d+)?|\.\d+)"
    # A figure on another scale, or a range, is no confidence.
    r"(?![.,]?\d|\s*(?:/|-\s*\d|to \d|out of))\s*(%?)",
    re.IGNORECASE,
)
_POINTER = re.compile(rf"passage{_BETWEEN}(\d{{1,6}})\b", re.IGNORECASE)
_THOUGHT_END = re.compile(
    r"</(?:\w+:)?(?:think|thinking|thought|reasoning)>|\[/THINK\]|<\|channel\|>final<\|message\|>", re.IGNORECASE
)
_THOUGHT_START = re.compile(
    r"<(?:\w+:)?(?:think|thinking|thought|reasoning)>|\[THINK\]|<\|channel\|>analysis", re.IGNORECASE
)


class Reply(NamedTuple):
    """Each part is None where the text does not state it clearly. Nothing is guessed."""

    yes: bool | None
    confidence: float | None
    passage: int | None


def after_thought(text: str) -> str | None:
    """What a model says once it has thought. None if it is still thinking."""
    answer = _THOUGHT_END.split(text)[-1]
    return None if _THOUGHT_START.search(answer) else answer


def final_label(text: str, yes: str, no: str) -> re.Match[str] | None:
    """The label that a whole reply settles on: the last that it gives as an answer. Its group 1 is set for yes."""
    label = rf"\b(?:({yes})|{no})(?:s|ed)?\b"
    # "No contradiction appears" opens with no label, and "Yes or No" repeats the question.
    alone = r"(?=(?:[\"'*\])}$`]|\\[\])])* *(?:[.,;:!(<\n\u2013\u2014-]|$|confidence))"
    concluding = rf"(?:\b(?:{_FIELDS})\W{{0,2}}(?: is| would be|:)|\\boxed\{{|"
    concluding += r"\b(?:so|therefore|thus|hence|actually|wait)\b[,:]?|[.!?\n>]|^)"
    found = list(re.finditer(rf"{concluding},?{_BETWEEN}{label}{alone}", text, re.IGNORECASE))
    return found[-1] if found else re.match(rf"[\s\"'*]*\b({yes})\b(?! *(?:or|/|if)\b)", text, re.IGNORECASE)


def parse_reply(text: str, yes: str, no: str, *, is_whole: bool = False) -> Reply:
    """A reply that ran to its end is read by its last word. A small local model rambles, so its first counts."""
    pointer, label = _POINTER.search(text), _label(text, yes, no)
    if is_whole:
        final = final_label(text, yes, no)
        label = final[1] is not None if final else label if label or not re.match(r"\W*no [a-z]", text, re.I) else None
    return Reply(label, _confidence(text), int(pointer[1]) - 1 if pointer else None)


def _label(text: str, yes: str, no: str) -> bool | None:
    """Only a label that opens the reply or fills a field counts: "does not support" is no SUPPORT."""
    either = rf"(?:({yes})|{no})(?:s|ed)?\b"
    stated = re.search(rf"(?:^|\b(?:{_FIELDS})\W?:){_BETWEEN}{either}", text, re.IGNORECASE)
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
