"""How far assessors fail together: the paper's table 3, and what that leaves of their independence."""

from collections.abc import Sequence
from itertools import combinations
from statistics import fmean

from scipy.special import bdtrc

from farm.judging.labelled import Flags
from farm.scoring.diversity.model import Independence, JointFailure
from farm.scoring.error_rates import error_correlation

# The groups of table 3: how many assessors, from how many families.
_GROUPS = ((2, 1), (2, 2), (3, 3), (4, 4))


def rho_by_families(false_accepts: Flags, families: Sequence[str]) -> list[JointFailure]:
    """Where the paper takes one fixed group of each kind, this averages over all such groups."""
    rows = []
    for size, distinct in _GROUPS if false_accepts.size else ():
        groups = [
            false_accepts[list(group)]
            for group in combinations(range(len(families)), size)
            if len({families[member] for member in group}) == distinct
        ]
        if groups:
            joint = fmean(group.all(axis=0).mean() for group in groups)
            independent = fmean(group.mean() ** size for group in groups)
            rho = joint / independent if independent else None
            rows.append(
                JointFailure(
                    families=distinct, size=size, groups=len(groups), joint=joint, independent=independent, rho=rho
                )
            )
    return rows


def independence(errors: Flags) -> Independence:
    """n votes whose errors have mean correlation r are worth n / (1 + (n − 1) r) independent ones."""
    n, matrix = len(errors), error_correlation(errors)
    pairs = [r for first, second in combinations(range(n), 2) if (r := matrix[first][second]) is not None]
    mean = fmean(pairs) if pairs else None
    return Independence(
        votes=n,
        mean_correlation=mean,
        effective_votes=None if mean is None else n / (1 + (n - 1) * max(0, mean)),
        majority_error=float((2 * errors.sum(axis=0) > n).mean()),
        majority_error_if_independent=majority_error(n, float(errors.mean())),
    )


def majority_error(n: int, error: float) -> float:
    """How often more than half of n independent voters are wrong (the paper's Proposition 2.1)."""
    return float(bdtrc(n // 2, n, error))
