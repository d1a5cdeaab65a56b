"""95% intervals: of a share, and of the difference between two committees on the same claims."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

TAIL, _Z = 0.025, 1.959964
Interval = tuple[float, float]


def clopper_pearson(hits: float, trials: int) -> Interval:
    # scipy is slow to import, and a run without labels does without it.
    from scipy.special import betaincinv

    low = betaincinv(hits, trials - hits + 1, TAIL) if hits else 0
    high = betaincinv(hits + 1, trials - hits, 1 - TAIL) if hits < trials else 1
    return float(low), float(high)


class Difference(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0


def clusters(claims: Sequence[object]) -> NDArray[np.int64]:
    """Rows with the same claim get the same number: FEVER repeats a claim for each set of evidence."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(claim, len(numbers)) for claim in claims], dtype=np.int64)


def paired(
    changes: NDArray[Any], cluster: NDArray[np.int64], strata: Sequence[tuple[NDArray[np.bool_], float]]
) -> Difference:
    """Each row's change is from −1 to 1. The difference is the weighted sum of the means of the strata.

    As in Agresti and Min's interval, each stratum gains half a claim that changed each way and one that did not. So
    the interval has a width even where nothing changed.
    """
    value = centre = variance = 0.0
    for among, weight in strata:
        _, numbers = np.unique(cluster[among], return_inverse=True)
        sums = np.bincount(numbers, weights=changes[among])
        each, count = sums * len(sums) / among.sum(), len(sums) + 2
        value, centre = value + weight * each.mean(), centre + weight * each.sum() / count
        variance += weight**2 * ((each @ each + 1) / count - (each.sum() / count) ** 2) / count
    reach, most = _Z * variance**0.5, sum(abs(weight) for _, weight in strata)
    low, high = max(-most, min(value, centre - reach)), min(most, max(value, centre + reach))
    return Difference(float(value), float(low), float(high))
