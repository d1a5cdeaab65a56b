"""Evidence as segments: its sentences and fields, word for word, less what the screen set aside."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from committee.statements import Span
from evidence_store.snapshot import Snapshot
from farm.text.sentences import sentences, trimmed
from farm.text.windows import pieces

# A heading or a list's item says little alone, so it joins what follows it.
SHORTEST, LONGEST = 25, 480
_WIDEST_GAP, _DEEPEST = 8, 64
_OPENS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_NEXT_FIELD = re.compile(r',(?=\s*\{?"[^"\n]{1,80}":)')


class Segment(NamedTuple):
    span: Span
    text: str
    gap: str | None
    """What joins it to the segment before. None where text that was set aside lies between, or there is none."""
    position: int


Evidence = tuple[Segment, ...]
"""Some segments, in order."""


def segments_of(snapshot: Snapshot, set_aside: Sequence[Span]) -> Evidence:
    found: list[Segment] = []
    removed = {at: list(spans) for at, spans in groupby(set_aside, key=lambda span: span.passage)}
    for at, passage in enumerate(snapshot.passages):
        text, is_json = passage.titled, _OPENS_JSON.match(passage.text) is not None
        edges = [0, *(edge for span in removed.get(at, ()) for edge in span[1:]), len(text)]
        for offset, limit in zip(edges[::2], edges[1::2], strict=True):
            kept = text[offset:limit]
            last: int | None = None
            for start, end in _cut(kept, _fields(kept) if is_json else _joined(kept)):
                gap = None if last is None else _narrowed(kept[last:start])
                found.append(Segment(Span(at, offset + start, offset + end), kept[start:end], gap, len(found)))
                last = end
    return tuple(found)


def _narrowed(gap: str) -> str:
    """Many blank lines say nothing, and would take tokens. A line's indentation stays."""
    if len(gap) <= _WIDEST_GAP:
        return gap
    _, line_break, indentation = gap.rpartition("\n")
    return line_break + indentation[:_DEEPEST]


def _cut(text: str, spans: Iterator[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    for start, end in spans:
        for piece in pieces(0, text[start:end], LONGEST, lambda _, part: len(part)):
            if (span := trimmed(text, start, start + len(piece.text)))[0] < span[1]:
                yield span
            start += len(piece.text)


def _fields(json: str) -> Iterator[tuple[int, int]]:
    return pairwise([0, *(comma.end() for comma in _NEXT_FIELD.finditer(json)), len(json)])


def _joined(text: str) -> Iterator[tuple[int, int]]:
    begun, end = None, 0
    for start, end in sentences(text):
        begun = start if begun is None else begun
        if end - begun >= SHORTEST:
            yield begun, end
            begun = None
    if begun is not None:
        yield begun, end


def texts_of(evidence: Evidence) -> tuple[str, ...]:
    """Each segment, after what joins it to the one before. A blank line parts two passages."""

    def joint(before: Segment, segment: Segment) -> str:
        if before.span.passage != segment.span.passage:
            return "\n\n"
        return segment.gap if segment.gap is not None and segment.position == before.position + 1 else "\n"

    return (*(each.text for each in evidence[:1]), *(joint(*pair) + pair[1].text for pair in pairwise(evidence)))


def spans_of(evidence: Evidence) -> tuple[Span, ...]:
    """With neighbours made one."""
    spans: list[list[int]] = []
    last = -1
    for segment in evidence:
        if spans and segment.gap is not None and segment.position == last + 1:
            spans[-1][-1] = segment.span.end
        else:
            spans.append(list(segment.span))
        last = segment.position
    return tuple(map(Span._make, spans))


def by_passage(evidence: Evidence) -> dict[int, Evidence]:
    return {at: tuple(group) for at, group in groupby(evidence, key=lambda segment: segment.span.passage)}
