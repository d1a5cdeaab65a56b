"""The rows that a person has ruled on, as `astral train` reads them."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from committee.tally import Outcome
from farm.runs.decision import Decision
from farm.runs.folder import Run
from farm.runs.plain import counted
from farm.runs.rulings import Ruled, rulings_of
from farm.text.splitting import spans_of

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
            "spans": (spans := _faults(each)),
            **({"unlabelled": unlabelled} if (unlabelled := _unlabelled(each, spans)) else {}),
            **({"group": row.question or row.claim} if needs_groups else {}),
            **{name: its for name, its in (row.extra or {}).items() if name in _READ_BY_TRAIN and its is not None},
        }
    note(f"Exported {counted(len(usable), 'ruled row')}." if ruled else "No row has a ruling yet.")
    if left_out := len(ruled) - len(usable):
        note(f"Left out {left_out:,} with a sentence that is still for review, or with a forged quote.")


def _faults(ruled: Ruled) -> list[dict[str, int]]:
    """A ruling on a whole answer of several sentences does not say which of them is at fault."""
    if set(ruled.holding) == {None} and max(len(ruled.row.parts), len(spans_of(ruled.row.claim or ""))) > 1:
        return []
    return _spans(ruled, Decision.REJECTED)


def _unlabelled(ruled: Ruled, faults: list[dict[str, int]]) -> list[dict[str, int]]:
    """What training would otherwise take for supported: a sentence still for review, or a refusal that may pass."""
    if ruled.row.decision == Decision.UNCHECKED and ruled.decision is Decision.ACCEPTED:
        return [{"start": 0, "end": len(ruled.row.claim or "")}]
    return _spans(ruled, Decision.REVIEW) if faults else []


def _spans(ruled: Ruled, decision: Decision) -> list[dict[str, int]]:
    pairs = zip(ruled.row.parts, ruled.sentences, strict=True)
    return [{"start": start, "end": end} for (start, end, _), its in pairs if its is decision]
