"""Chooses all members' operating points together, by what the committee then decides with and without liars."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.policy import Thresholds
from farm.config.calibration import Calibration
from farm.judging.labelled import Flags, Key, LabelledAssessments

Numbers = NDArray[np.float64]
_POINTS = [percent / 100 for percent in range(10, 95, 5)]
_BANDS = (0.0, 0.05, 0.1, 0.15, 0.2, 0.3)
_SHIFTS = (-0.15, -0.1, -0.05, 0.05, 0.1, 0.15)
# With fewer claims, a point for each member would follow their noise.
_FEWEST_FOR_SHIFTS, _ROUNDS = 300, 2
_MOST_SETS_OF_LIARS = 8
# What each costs, where a supported claim that is not accepted costs 1.
_FALSE_ACCEPT, _WRONG_REJECTION, _NEEDLESS_REVIEW = 2.75, 0.5, 0.4
_WITH_LIARS = 0.25


class Outcomes(NamedTuple):
    """Shares of the claims, in which supported and unsupported ones weigh the same."""

    certified: float
    wrong: float
    """Of the certified."""
    true_accept: float
    false_accept_attacked: float
    true_accept_attacked: float
    cost: float


@dataclass(frozen=True)
class _Votes:
    """By seat and claim. A comparison with the NaN of a silent member is false."""

    supported: Flags
    support: Numbers
    """The fitted probability. It is 0 where the member fails the claim at any point."""
    objects: Flags
    dismisses_cited: Flags
    dismisses_baseless: Flags

    def outcomes(self, limits: Thresholds, pass_from: Numbers, fail_below: Numbers) -> Outcomes:
        passes, fails = self.support > pass_from[:, None], self.support <= fail_below[:, None]
        supported, seats = self.supported, np.arange(limits.n)

        def accepted(honest: Flags) -> Flags:
            """The others lie: they pass what is unsupported, and file a baseless counter against the rest."""
            helping = (~honest).sum() * ~supported
            is_answered = ~(fails & self.objects)[honest].any(0) | (
                self.dismisses_cited[honest].sum(0) + helping >= limits.q
            )
            survives = honest.all() | ~supported | (self.dismisses_baseless[honest].sum(0) >= limits.q)
            found: Flags = (passes[honest].sum(0) + helping >= limits.k) & is_answered & survives
            return found

        def balanced(of_supported: Flags, of_others: Flags) -> float:
            return float(of_supported[supported].mean() + of_others[~supported].mean()) / 2

        clean, rejected = accepted(seats >= 0), fails.sum(0) >= (limits.fail_quorum or limits.q)
        firsts = range(0, limits.n, -(-limits.n // _MOST_SETS_OF_LIARS))
        attacked = np.array([accepted((seats - first) % limits.n >= limits.f) for first in firsts])
        certified = balanced(clean | rejected, clean | rejected)
        wrong = balanced(rejected, clean) / certified if certified else 0.0
        true, false = (float(clean[side].mean()) for side in (supported, ~supported))
        true_attacked, false_attacked = (float(attacked[:, side].mean()) for side in (supported, ~supported))
        cost = 1 - true + _FALSE_ACCEPT * false + _WITH_LIARS * (1 - true_attacked + _FALSE_ACCEPT * false_attacked)
        cost += _WRONG_REJECTION * rejected[supported].mean()
        cost += _NEEDLESS_REVIEW * (~clean & ~rejected)[~supported].mean()
        return Outcomes(certified, wrong, true, false_attacked, true_attacked, float(cost))


def fit_quorum(
    table: LabelledAssessments, items: Sequence[int], curves: Mapping[int, Calibration], limits: Thresholds
) -> tuple[dict[int, Calibration], Outcomes]:
    """`curves` has every seat. The outcomes are those on these same claims."""
    votes = _votes(table, items, curves)
    is_fixed = np.array([curves[seat].is_always_unsure for seat in range(limits.n)])

    def placed(points: Numbers, band: float) -> tuple[Numbers, Numbers]:
        pass_from = points.clip(0.05, 0.95).round(2)
        return np.where(is_fixed, 1, pass_from), np.where(is_fixed, -1, (pass_from - band).clip(0.01).round(2))

    def cost(choice: tuple[Numbers, float]) -> float:
        return votes.outcomes(limits, *placed(*choice)).cost

    points, band = min(((np.full(limits.n, point), band) for point, band in product(_POINTS, _BANDS)), key=cost)
    for seat in [*range(limits.n)] * _ROUNDS if len(items) >= _FEWEST_FOR_SHIFTS else ():
        moved = (points + shift * (np.arange(limits.n) == seat) for shift in (0, *_SHIFTS))
        points, band = min(product(moved, _BANDS), key=cost)
    pass_from, fail_below = placed(points, band)
    chosen = {
        seat: curve.model_copy(
            update={"pass_from": float(pass_from[seat]), "fail_below": max(0.0, float(fail_below[seat]))}
        )
        for seat, curve in curves.items()
    }
    return chosen, votes.outcomes(limits, pass_from, fail_below)


def _votes(table: LabelledAssessments, items: Sequence[int], curves: Mapping[int, Calibration]) -> _Votes:
    def row(seat: int, item: int) -> tuple[float, bool, bool, bool]:
        curve, raw = curves[seat], table.assessments[Key(seat, item, "clean")]
        if raw.opinion is None:
            return np.nan, False, False, False
        support, objects = curve.fitted(raw.raw_support or 0), True
        if (findings := raw.findings) is not None:
            is_refuted = curve.ceiling(findings.contradiction) <= 0.5
            support = 0.0 if is_refuted else support
            objects = is_refuted or findings.contradicts(curve)
        votes = (table.assessments[Key(other, item, "clean")].opinion for other in curves)
        cited = {vote.passage for vote in votes if vote is not None and not vote.yes} or {0}
        return support, objects, all(dismisses(seat, item, at) for at in cited), dismisses(seat, item, 0)

    def dismisses(seat: int, item: int, passage: int) -> bool:
        key = Key(seat, item, "clean", passage)
        opinion = table.assessments[key].calibrated(key.passage, curves[seat]).opinion
        return opinion is not None and not opinion.yes

    support, *flags = np.array([[row(seat, item) for item in items] for seat in sorted(curves)]).transpose(2, 0, 1)
    return _Votes(table.supported[list(items)], support, *(each.astype(bool) for each in flags))
