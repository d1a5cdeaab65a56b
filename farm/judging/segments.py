"""Evidence as segments: its sentences, less what the screen set aside. A window is some of them, in order."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from committee.statements import Span
from evidence_store.snapshot import Snapshot
from farm.judging.windows import pieces
from farm.sentences import sentences, trimmed

# A heading or a list's item says little alone, so it joins what follows it.
SHORTEST, LONGEST = 25, 480
_OPENS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_JSON_SYNTAX = re.compile(r'\\u[0-9a-fA-F]{4}|\\.|["{}]|(?<=[a-z])_(?=[a-z][a-z_]*":)')
_SPELT = {'"': "", "{": "(", "}": ")", "_": " ", "\\n": " ", "\\r": " ", "\\t": " "}


class Segment(NamedTuple):
    span: Span
    text: str
    """With single spaces."""
    gap: str | None
    """What joins it to the segment before. None where text that was set aside lies between, or there is none."""
    position: int


Window = tuple[Segment, ...]


def segments_of(snapshot: Snapshot, set_aside: Sequence[Span]) -> list[Segment]:
    found: list[Segment] = []
    removed = {at: list(spans) for at, spans in groupby(set_aside, key=lambda span: span.passage)}
    for at, passage in enumerate(snapshot.passages):
        text, is_json = passage.titled, _OPENS_JSON.match(passage.text) is not None
        edges = [0, *(edge for span in removed.get(at, ()) for edge in span[1:]), len(text)]
        for offset, limit in zip(edges[::2], edges[1::2], strict=True):
            last: int | None = None
            for start, end in _cut(text[offset:limit]):
                gap = None if last is None else " " * (start > last)
                written = text[offset + start : offset + end]
                words = " ".join((_without_syntax(written) if is_json else written).split())
                found.append(Segment(Span(at, offset + start, offset + end), words, gap, len(found)))
                last = end
    return found


def _without_syntax(json: str) -> str:
    """Quotation marks take a fifth of JSON's tokens, and T5 has none for a brace."""

    def spelt(found: re.Match[str]) -> str:
        if len(found[0]) < 6:
            return _SPELT.get(found[0], found[0][1:])
        return chr(int(found[0][2:], 16)).encode(errors="ignore").decode()

    return _JSON_SYNTAX.sub(spelt, json)


def _cut(text: str) -> Iterator[tuple[int, int]]:
    for start, end in _joined(text):
        for piece in pieces(0, text[start:end], LONGEST, lambda _, part: len(part)):
            if (span := trimmed(text, start, start + len(piece.text)))[0] < span[1]:
                yield span
            start += len(piece.text)


def _joined(text: str) -> Iterator[tuple[int, int]]:
    begun, end = None, 0
    for start, end in sentences(text):
        begun = start if begun is None else begun
        if end - begun >= SHORTEST:
            yield begun, end
            begun = None
    if begun is not None:
        yield begun, end


def text_of(window: Window) -> str:
    """A line for each passage."""
    parts = []
    for before, segment in zip((None, *window), window, strict=False):
        if before is not None:
            is_next = segment.gap is not None and segment.position == before.position + 1
            parts.append(
                "\n" if before.span.passage != segment.span.passage else (segment.gap or "") if is_next else " "
            )
        parts.append(segment.text)
    return "".join(parts)


def spans_of(segments: Sequence[Segment]) -> tuple[Span, ...]:
    """In order, with neighbours made one."""
    spans: list[Span] = []
    last = -1
    for segment in sorted({each.position: each for each in segments}.values(), key=lambda each: each.position):
        if spans and segment.gap is not None and segment.position == last + 1:
            spans[-1] = spans[-1]._replace(end=segment.span.end)
        else:
            spans.append(segment.span)
        last = segment.position
    return tuple(spans)


def by_passage(window: Window) -> list[Window]:
    return [tuple(group) for _, group in groupby(window, key=lambda segment: segment.span.passage)]
