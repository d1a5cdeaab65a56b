"""Scores each row by a head that never saw its source, and keeps a new head only if it scores better."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from farm.errors import InputError
from farm.training.examples import Example, weights_of
from farm.training.fitting import Layer, fit, row_log_odds

FOLDS = 5
_RESAMPLES = 200


class Auc(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True)
class Validated:
    before: Auc | None
    """None for a member that had no head."""
    after: Auc
    is_better: bool
    layer: Layer
    """The one to seat."""
    held_out: list[torch.Tensor]
    """For each row, the log-probabilities of its sentences, by that layer or by one that is fitted like it."""


def folds_of(examples: Sequence[Example]) -> list[int]:
    """The sources are dealt out in turn within each kind, in an order that their names decide."""
    sources = sorted({it.source: (it.kind, it.shuffled) for it in examples}.items(), key=lambda entry: entry[1])
    if len(sources) < FOLDS:
        raise InputError(
            f"rows are held out by source, which takes {FOLDS} sources, and these have {len(sources)}. "
            "A row's source is its `group`, or without one its evidence."
        )
    fold = {source: at % FOLDS for at, (source, _) in enumerate(sources)}
    return [fold[it.source] for it in examples]


def validate(examples: Sequence[Example], states: Sequence[torch.Tensor], start: Layer, *, is_new: bool) -> Validated:
    folds, crossed = folds_of(examples), dict[int, torch.Tensor]()
    for fold in range(FOLDS):
        others = [at for at, its in enumerate(folds) if its != fold]
        layer = fit([examples[at] for at in others], [states[at] for at in others], start)
        crossed |= {at: layer(states[at]) for at, its in enumerate(folds) if its == fold}
    old, new = [start(each) for each in states], [crossed[at] for at in range(len(examples))]
    before, after = None if is_new else _auc(examples, old), _auc(examples, new)
    if before is None or after.value > before.value:
        return Validated(before, after, True, fit(examples, states, start), new)
    return Validated(before, after, False, start, old)


def _auc(examples: Sequence[Example], logprobs: Sequence[torch.Tensor]) -> Auc:
    """With each kind's classes weighing the same. The interval comes from drawing whole sources again."""
    scores = row_log_odds(torch.cat(list(logprobs)), torch.tensor([len(each) for each in logprobs])).numpy()
    supported, weights = np.array([it.supported for it in examples]), np.array(weights_of(examples))
    ranks, sources = (np.unique(each, return_inverse=True)[1] for each in (scores, [it.source for it in examples]))

    def area(counts: NDArray[np.float64]) -> float:
        true, false = (np.bincount(ranks, weights * counts * side) for side in (supported, ~supported))
        return float(true @ (false.cumsum() - false / 2) / pairs) if (pairs := true.sum() * false.sum()) else 0.5

    size = int(sources.max()) + 1
    drawn = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), _RESAMPLES)
    low, high = np.quantile([area(counts[sources]) for counts in drawn], [0.025, 0.975])
    return Auc(area(np.ones(len(examples))), float(low), float(high))
