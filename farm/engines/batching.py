"""Which prompts go through a model together."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

# A padded token costs as much as a real one.
_MOST_PADDING = 0.1


class Family(NamedTuple):
    """Prompts, by index, that begin with the same `shared` tokens."""

    shared: int
    members: list[int]


def batches_by_length(lengths: Sequence[int], budget: int, *, pads: bool = True) -> Iterator[list[int]]:
    """Group indices, longest first, so that a padded batch stays within `budget` tokens and pads little."""
    batch: list[int] = []
    tokens = 0
    for index in sorted(range(len(lengths)), key=lambda at: -lengths[at]):
        padded = lengths[batch[0]] * (len(batch) + 1) if batch else 0
        if padded > budget or padded * (1 - _MOST_PADDING * pads) > tokens + lengths[index]:
            yield batch
            batch, tokens = [], 0
        batch.append(index)
        tokens += lengths[index]
    if batch:
        yield batch


def families(prompts: Sequence[tuple[int, ...]], least_saving: int) -> list[Family]:
    """A prefix takes a pass of its own, so it is shared only where that saves `least_saving` tokens."""
    runs: list[Family] = []
    for index in sorted(range(len(prompts)), key=lambda at: prompts[at]):
        if runs:
            shared, members = runs[-1]
            common = min(shared, _common(prompts[members[0]], prompts[index]))
            if 2 * common >= len(prompts[index]) and common * len(members) >= shared * (len(members) - 1):
                runs[-1] = Family(common, [*members, index])
                continue
        runs.append(Family(len(prompts[index]), [index]))
    found = [run for run in runs if _saving(run) >= least_saving]
    # The others still share a system message.
    if rest := [index for run in runs if _saving(run) < least_saving for index in run.members]:
        others = Family(min(_common(prompts[rest[0]], prompts[index]) for index in rest), rest)
        found.append(others if _saving(others) >= least_saving else Family(0, rest))
    return found


def _saving(family: Family) -> int:
    return family.shared * (len(family.members) - 1)


def _common(one: Sequence[int], other: Sequence[int]) -> int:
    """Short of either's last token, at which the answer is read."""
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one[:-1], other[:-1], strict=False)))
