"""Which prompts go through a model together."""

import math
from collections.abc import Iterator, Sequence

# A padded token costs as much as a real one.
_MOST_PADDING = 0.1


def batches_by_length(
    lengths: Sequence[int],
    budget: int,
    *,
    pads: bool = True,
    most_scores: float = math.inf,
    most_prompts: float = math.inf,
) -> Iterator[list[int]]:
    """Group indices, longest first, so that a padded batch stays within `budget` tokens and pads little."""
    batch: list[int] = []
    tokens = 0
    for index in sorted(range(len(lengths)), key=lambda at: -lengths[at]):
        padded = lengths[batch[0]] * (len(batch) + 1) if batch else 0
        is_full = bool(batch) and padded > min(budget, most_scores / max(1, lengths[batch[0]]))
        if is_full or len(batch) >= most_prompts or padded * (1 - _MOST_PADDING * pads) > tokens + lengths[index]:
            yield batch
            batch, tokens = [], 0
        batch.append(index)
        tokens += lengths[index]
    if batch:
        yield batch
