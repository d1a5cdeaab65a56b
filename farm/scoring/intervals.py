"""Shares of trials, and their bootstrap intervals at 95%, which take a claim as the unit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from farm.judging.labelled import Flags
from farm.report.intervals import TAIL, Interval, clopper_pearson, clusters

_RESAMPLES, _RESAMPLES_AT_ONCE = 1000, 50


@dataclass(frozen=True, eq=False)
class Rate:
    """One row of trials for each scenario or backend, and one column for each claim."""

    hit: Flags
    among: Flags

    def per_claim(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        hit, among = np.broadcast_arrays(np.atleast_2d(self.hit), self.among)
        return (hit & among).sum(axis=0), among.sum(axis=0)

    @property
    def counts(self) -> tuple[int, int]:
        hits, trials = self.per_claim()
        return int(hits.sum()), int(trials.sum())

    @property
    def value(self) -> float | None:
        hits, trials = self.counts
        return hits / trials if trials else None


class Bootstrap:
    """Resamples whole claims, since the trials of one claim stand and fall together."""

    def __init__(self, claims: Sequence[str], seed: int) -> None:
        self._cluster = clusters(claims)
        size = int(self._cluster.max()) + 1
        draw, chances = np.random.default_rng(abs(seed)), np.full(size, 1 / size)
        # A byte each, since no claim is drawn hundreds of times in one resample.
        self._weights = [
            draw.multinomial(size, chances, _RESAMPLES_AT_ONCE).astype(np.uint8)
            for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE)
        ]

    def exact(self, rate: Rate) -> Interval:
        """With as many trials as there are claims, however often each was tried."""
        claims = len(np.unique(self._cluster[rate.per_claim()[1] > 0]))
        hits, trials = rate.counts
        return clopper_pearson(hits * claims / trials, claims)

    def intervals(self, rates: Sequence[Rate]) -> list[Interval]:
        """Each rate must have trials. They go together, since the time goes into reading the resamples."""
        counts = np.array([np.bincount(self._cluster, weights=each) for rate in rates for each in rate.per_claim()])
        sums = np.hstack([counts @ weights.T.astype(np.float64) for weights in self._weights])
        shares = (hits[trials > 0] / trials[trials > 0] for hits, trials in zip(sums[::2], sums[1::2], strict=True))
        found = (np.quantile(each, [TAIL, 1 - TAIL]) for each in shares)
        # Where all claims went alike, every resample is the same and says nothing of chance.
        pairs = zip(found, rates, strict=True)
        return [(float(low), float(high)) if high - low > 1e-12 else self.exact(rate) for (low, high), rate in pairs]
