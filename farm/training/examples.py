"""Labelled rows as a head learns from them: which classes each sentence may have, and how much each row weighs."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from evidence_store.hashing import hash_bytes
from farm.errors import InputError
from farm.inputs.labels import label_key
from farm.inputs.rows import Row
from farm.text.splitting import spans_of

Allowed = tuple[float, float, float, float]
"""For each of the head's classes, how far the labels allow it."""
# An answer's greetings are seldom marked, so an unmarked sentence may be one.
SOUND: Allowed = (1, 0, 0, 0.3)
SUPPORTED: Allowed = (1, 0, 0, 0)
UNSUPPORTED: Allowed = (0, 1, 1, 0)
NO_CLAIM: Allowed = (0, 0, 0, 1)
UNKNOWN: Allowed = (1, 1, 1, 1)
_CAUSES: dict[Allowed, tuple[str, ...]] = {
    (0, 1, 0, 0): ("refute", "contradict", "conflict"),
    (0, 0, 1, 0): ("not enough", "neutral", "nei", "noinfo", "baseless", "silent"),
    NO_CLAIM: ("no claim",),
}


class Example(NamedTuple):
    supported: bool
    sentences: list[Allowed]
    kind: str
    """Of evidence. Within each, supported and unsupported rows weigh the same."""
    source: str
    """The rows of one source are held out together."""

    @property
    def shuffled(self) -> bytes:
        return hash_bytes(self.source.encode())


def example_of(row: Row, supported: bool, file: str) -> Example:
    assert row.content is not None
    extra, label, sentences = row.extra or {}, row.content.label or "", spans_of(row.content.claim)
    length, where = len(row.content.claim), f"{file}, {row.where}"
    marked, unlabelled = (_marked(extra.get(it) or [], length, f"{where}: `{it}`") for it in ("spans", "unlabelled"))
    if supported and any(it != NO_CLAIM for *_, it in marked):
        raise InputError(f"{where}: it is labelled as supported, but its `spans` mark a part that is not")
    unmarked = (SUPPORTED if supported else _cause(label)) if len(sentences) == 1 else SOUND
    if len(sentences) > 1 and not supported and all(it == NO_CLAIM for *_, it in marked):
        unmarked = UNKNOWN

    def allowed(start: int, end: int) -> Allowed:
        inside = [
            (min(end, last) - max(start, first), it) for first, last, it in marked if first < end and last > start
        ]
        if faults := [it for _, it in inside if it != NO_CLAIM]:
            return faults[0] if len(set(faults)) == 1 else UNSUPPORTED
        if any(first < end and last > start for first, last, _ in unlabelled):
            return UNKNOWN
        return NO_CLAIM if sum(size for size, _ in inside) >= 0.8 * (end - start) else unmarked

    kind, source = extra.get("kind") or extra.get("task"), extra.get("group") or row.content.snapshot.root.hex()
    return Example(supported, [allowed(*span) for span in sentences], str(kind or file), str(source))


def _marked(spans: Any, length: int, what: str) -> list[tuple[int, int, Allowed]]:
    with suppress(ValueError, RecursionError):
        # A sheet holds them as text.
        spans = json.loads(spans) if isinstance(spans, str) else spans

    def is_span(it: Any) -> bool:
        edges = [it.get("start"), it.get("end")] if isinstance(it, dict) else [None]
        return all(type(edge) is int for edge in edges) and 0 <= it["start"] < it["end"] <= length

    if not (isinstance(spans, list) and all(map(is_span, spans))):
        raise InputError(f"{what} must be a list of objects, each with a `start` and an `end` inside the claim")
    return [(it["start"], it["end"], _cause(str(it.get("label") or it.get("label_type") or ""))) for it in spans]


def _cause(label: str) -> Allowed:
    found = [allowed for allowed, words in _CAUSES.items() if any(word in label_key(label) for word in words)]
    return found[0] if len(found) == 1 else UNSUPPORTED


def weights_of(examples: Sequence[Example]) -> list[float]:
    """A kind weighs as the root of its size, so that neither a large one nor a small one takes over. The mean is 1."""
    sizes, alike = Counter(it.kind for it in examples), Counter((it.kind, it.supported) for it in examples)
    weights = [sizes[it.kind] ** 0.5 / alike[it.kind, it.supported] for it in examples]
    total = sum(weights)
    return [weight * len(weights) / total for weight in weights]
