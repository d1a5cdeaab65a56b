"""Tasks go to an actor as one Arrow batch, and their scores come back as another."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from farm.engines.jobs import Assignment

_TEXTS, _SPANS = pa.list_(pa.large_string()), pa.list_(pa.list_(pa.int32()))
_COLUMNS: dict[str, pa.DataType] = {
    "passages": _TEXTS,
    "titles": _TEXTS,
    "set_aside": _SPANS,
    "text": pa.large_string(),
    "sentences": _SPANS,
    "question": pa.large_string(),
    "checks_all": pa.bool_(),
    "positions": pa.list_(pa.int32()),
    "cited": pa.int32(),
    "is_narrowed": pa.bool_(),
    "relevance": pa.large_binary(),
}
_TASKS = pa.schema({name: _COLUMNS[name] for name in Assignment._fields})


def batch_of_tasks(assignments: Sequence[Any]) -> pa.RecordBatch:
    columns = zip(zip(*assignments, strict=True), _TASKS.types, strict=True)
    return pa.record_batch([pa.array(values, kind) for values, kind in columns], schema=_TASKS)


def assignments_in(tasks: pa.RecordBatch) -> list[Assignment]:
    columns = (map(_hashable, column.to_pylist()) for column in tasks.columns)
    return list(map(Assignment._make, zip(*columns, strict=True)))


def batch_of_scores(scores: Sequence[bytes]) -> pa.RecordBatch:
    """Each row's are in the bytes that the cache keeps, so that the coordinator need not encode them."""
    return pa.record_batch({"scores": pa.array(scores, pa.large_binary())})


def scores_in(batch: pa.RecordBatch) -> list[Any]:
    return batch["scores"].to_pylist()


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
