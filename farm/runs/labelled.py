"""The rows that a person has ruled on, as `astral train` reads them."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from committee.tally import Outcome
from farm.runs.decision import Decision
from farm.runs.folder import Run
from farm.runs.plain import counted
from farm.runs.rulings import Ruled, rulings_of

_READ_BY_TRAIN = ("group", "kind", "task")
# Training holds rows out by their evidence, and needs this many parts.
_LEAST_SOURCES = 5


def labelled_rows(run: Run, note: Callable[[str], None]) -> Iterator[dict[str, Any]]:
    ruled = [each for each in rulings_of(run).values() if each.holding]
    # The models never judged a fraud, and its passage may well support the claim.
    usable = [each for each in ruled if each.decision and each.row.outcome != Outcome.FRAUD]
    needs_groups = len({each.row.snapshot for each in usable}) < _LEAST_SOURCES <= len(usable)
    for each in usable:
        row = each.row
        passages = run.store.snapshot(bytes.fromhex(row.snapshot or "")).passages
        yield {
            "id": row.id,
            "claim": row.claim,
            "question": row.question,
            "evidence": [{key: text for key, text in asdict(passage).items() if text} for passage in passages],
            "label": "supported" if each.decision is Decision.ACCEPTED else "unsupported",
            "spans": _spans(each),
            **({"group": row.question or row.claim} if needs_groups else {}),
            **{name: its for name, its in (row.extra or {}).items() if name in _READ_BY_TRAIN and its is not None},
        }
    note(f"Exported {counted(len(usable), 'ruled row')}." if ruled else "No row has a ruling yet.")
    if left_out := len(ruled) - len(usable):
        note(f"Left out {left_out:,} with a sentence that is still for review, or with a forged quote.")
    if partly := sum(bool(_spans(each)) and Decision.REVIEW in each.sentences for each in usable):
        note(f"In {partly:,} of them, a sentence is still for review. Training takes it for supported.")


def _spans(ruled: Ruled) -> list[dict[str, int]]:
    """A ruling on a whole answer of several sentences does not say which of them is at fault."""
    parts = ruled.row.parts
    if len(parts) > 1 and set(ruled.holding) == {None}:
        return []
    pairs = zip(parts, ruled.sentences, strict=True)
    return [{"start": start, "end": end} for (start, end, _), its in pairs if its is Decision.REJECTED]
