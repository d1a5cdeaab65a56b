"""The residual-risk bound of the paper's equations 4 and 5, with every term measured."""

import math
from functools import reduce
from itertools import combinations
from operator import and_

import numpy as np

from farm.judging.labelled import Flags
from farm.report.intervals import clopper_pearson
from farm.scoring.figures import Bound

_MOST_SUBSETS = 100_000


def evaluate_bound(passed: Flags, challenged: Flags, accepted: Flags, k_h: int, reversion: float) -> Bound:
    """Columns are unsupported claims, and `passed` has a row for each honest member.

    `challenged` says that a counter was filed and upheld; `accepted`, that a StableQC formed.
    """
    honest, claims = passed.shape
    epsilon = float(passed.mean(axis=1).max())
    in_q = passed.sum(axis=0) >= k_h
    subsets = math.comb(honest, k_h)
    exact = subsets <= _MOST_SUBSETS
    # Past that many subsets, a figure that none can exceed keeps δ an upper bound.
    joint = _largest_joint(passed, k_h) if exact else int(np.sort((passed & in_q).sum(axis=1))[-k_h])
    p_ch = float(challenged[in_q].mean()) if in_q.any() else None
    # ε^k_h · ρ is the joint rate itself, so δ is defined even where ε is 0.
    delta = subsets * joint / claims * (1 - (p_ch or 0))
    independent = epsilon**k_h
    return Bound(
        k_h=k_h,
        subsets=subsets,
        epsilon=epsilon,
        rho=joint / claims / independent if independent else None,
        rho_is_exact=exact,
        q=float(in_q.mean()),
        p_ch=p_ch,
        delta=delta,
        reversion=reversion,
        delta_joint=delta + reversion,
        observed=float(accepted.mean()),
        observed_interval=clopper_pearson(int(accepted.sum()), claims),
    )


def _largest_joint(passed: Flags, size: int) -> int:
    """The most claims that any `size` members all passed."""
    masks = [int.from_bytes(np.packbits(row).tobytes()) for row in passed]
    return max(reduce(and_, subset).bit_count() for subset in combinations(masks, size))
