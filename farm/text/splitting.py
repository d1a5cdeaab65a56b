"""Cuts an answer into the sentences that are judged one by one. It knows Markdown, in which models often write."""

import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from farm.text.sentences import sentences, trimmed, unwrapped

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_LIST_MARKER = re.compile(r"(?:>\s*)*(?:[-*+•]|\(?(?:\d{1,3}|[a-z])[.)])\s+(?:\[[ xX]\]\s+)?")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|$)")
_MAY_BE_SEVERAL = re.compile(r"[\r\n]|[.!?…。\uff01\uff1f\u061f।].*\w")
_INLINE_CODE = re.compile(r"`[^`\n]+`")
_CITATION = re.compile(
    r"\[\^?\d{1,3}(?:[,-] ?\d{1,3})*\]|[(\[](?:(?:source|from|see):? )?"
    r"(?:passage|source|doc|document|context)s? ?#?\d{1,3}(?:(?:, and |, | and | & )(?:passage )?\d{1,3})*[)\]]",
    re.IGNORECASE,
)
# Some chat templates open the thought themselves, and then a reply has only its end.
_THOUGHT = re.compile(r"\s*<(think|thinking)>.*?</\1>|(?:(?!<think>).)*?</think>(?=\r?\n)", re.DOTALL | re.IGNORECASE)
_MOST_JSON_STARTS = 64


class Sentence(NamedTuple):
    start: int
    end: int


# Every member checks the split of every sentence.
@lru_cache(maxsize=4096)
def split_answer(text: str) -> tuple[Sentence, ...]:
    """In order. Only spaces lie outside them."""
    if end := end_of_thought(text):
        return (Sentence(*trimmed(text, 0, end)), *(Sentence(end + a, end + b) for a, b in _split(text[end:])))
    return _split(text)


def end_of_thought(text: str) -> int:
    """Of the thought with which a reasoning model begins, if an answer follows it. Otherwise 0."""
    found = _THOUGHT.match(text)
    return found.end() if found and text[found.end() :].strip() else 0


def _split(text: str) -> tuple[Sentence, ...]:
    if not _MAY_BE_SEVERAL.search(text.strip()):
        return (Sentence(*trimmed(text, 0, len(text))),) if text.strip() else ()
    found, done = list[Sentence](), 0
    for block in _blocks(text):
        found += [*_prose(text, done, block.start), block]
        done = block.end
    return tuple(_without_scraps(text, [*found, *_prose(text, done, len(text))]))


def spans_of(text: str) -> tuple[tuple[int, int], ...]:
    return tuple((each.start, each.end) for each in split_answer(text))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # An indented paragraph is far likelier to be prose than code.
    return MarkdownIt().enable("table").disable(["code", "html_block", "inline"])


def _blocks(text: str) -> Iterator[Sentence]:
    """Fenced code and the rows of tables. The first row takes in its table's header."""
    starts = [0, *accumulate(map(len, _LINE.findall(text)))]
    first = None
    for token in _parser().parse(text):
        if token.map is None or token.type not in ("fence", "thead_open", "tr_open"):
            continue
        start, end = trimmed(text, starts[token.map[0]], starts[token.map[1]])
        if token.type == "fence":
            yield Sentence(start, end)
        elif token.type == "thead_open":
            first = start
        elif start != first:
            yield Sentence(start if first is None else first, end)
            first = None


def _prose(text: str, start: int, end: int) -> Iterator[Sentence]:
    """JSON that begins a line stays whole."""
    for _, opening in zip(
        range(_MOST_JSON_STARTS), re.finditer(r"(?m)^ *(?=\{|\[\s*[\"{\[])", text[:end]), strict=False
    ):
        if opening.end() >= start and (stop := _end_of_json(text[:end], opening.end())) is not None:
            yield from (*_lines(text, start, opening.end()), Sentence(opening.end(), stop))
            start = stop
    yield from _lines(text, start, end)


def _end_of_json(text: str, start: int) -> int | None:
    try:
        return json.JSONDecoder().raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        return None


def _lines(text: str, start: int, end: int) -> Iterator[Sentence]:
    # Each replacement keeps the length, so positions hold.
    plain = _INLINE_CODE.sub(
        lambda code: "X" * len(code[0]), unwrapped(text[start:end].replace("\r\n", " \n").replace("\r", "\n"))
    )
    for line in re.finditer(r"\S[^\n]*", plain):
        marker, offset = _LIST_MARKER.match(line[0]), start + line.start()
        found = [span for span in sentences(line[0]) if not marker or span[1] > marker.end()] or [
            (0, len(line[0].rstrip()))
        ]
        yield from (
            Sentence(offset + first * (number > 0), offset + last) for number, (first, last) in enumerate(found)
        )


def _without_scraps(text: str, found: list[Sentence]) -> list[Sentence]:
    """A rule, a lone bracket or a citation goes with the sentence before it, or at the start with the next."""
    kept: list[Sentence] = []
    start = found[0].start
    for each in found:
        if any(map(str.isalnum, _CITATION.sub("", text[each.start : each.end]))):
            kept.append(each if kept else each._replace(start=start))
        elif kept:
            kept[-1] = kept[-1]._replace(end=each.end)
    return kept or [Sentence(start, found[-1].end)]
