"""Calibrates a whole committee on labelled claims, to a risk target if there is one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from committee.policy import Rules, Thresholds
from farm.errors import InputError, RunError
from farm.inputs.labelled import LabelledClaims
from farm.judging.assessors import Assessors
from farm.judging.labelled import LabelledAssessments
from farm.training.calibration.diagnostics import flags
from farm.training.calibration.fitting import FEWEST_OF_A_CLASS, Fit, fit, gather_known, has_both_classes
from farm.training.calibration.quorum import Outcomes, fit_quorum
from farm.training.calibration.risk import CONFIDENCE, Trial, fewest_unsupported, moved_to, walk


@dataclass(frozen=True)
class Halves:
    """The numbers of the labelled rows."""

    fitting: Sequence[int]
    held_out: Sequence[int]


@dataclass(frozen=True)
class Calibrated:
    fits: dict[int, Fit]
    flags: list[str]
    trial: Trial | None
    """The chosen point on the held-out claims, if there was a target."""
    outcomes: Outcomes | None = None
    """If there was none: what the chosen points give on the claims that they were fitted on."""


def divide(sources: Sequence[LabelledClaims], target: float | None, seed: int) -> Halves:
    """Needs no model, so a hopeless request is refused before any runs."""
    items = [(row.content.claim, supported) for each in sources for row, supported in each if row.content]
    is_supported = [supported for _, supported in items]
    halves = Halves(range(len(items)), ())
    if target is not None:
        # A repeated claim stays on one side, and is one trial there.
        by_claim: dict[str, list[int]] = {}
        for at, (claim, _) in enumerate(items):
            by_claim.setdefault(claim, []).append(at)
        groups = list(by_claim.values())
        Random(seed).shuffle(groups)
        groups.sort(key=lambda group: is_supported[group[0]])
        halves = Halves([at for group in groups[1::2] for at in group], [group[0] for group in groups[::2]])
    if not has_both_classes([is_supported[at] for at in halves.fitting]):
        half = "" if target is None else ", in the half that is not held out"
        raise InputError(f"a fit needs at least {FEWEST_OF_A_CLASS} supported and as many unsupported claims{half}")
    unsupported = sum(not is_supported[at] for at in halves.held_out)
    if target is not None and unsupported < (needed := fewest_unsupported(target)):
        raise RunError(
            f"no threshold can meet a false acceptance of {target}: that takes {needed:,} unsupported claims "
            f"in the held-out half, which has {unsupported:,}"
        )
    return halves


def calibrate(
    assessors: Assessors, parts: LabelledAssessments, halves: Halves, name: str, rules: Rules, target: float | None
) -> Calibrated:
    entries = assessors.committee.assessors
    seats = range(len(entries))
    gather_known(assessors, parts, seats)
    table = parts.by_row()
    fitted_on = f"{len(halves.fitting):,} claims of {name}"
    fits = {seat: fit(table, seat, halves.fitting, fitted_on, assessors) for seat in seats}
    warnings = list(flags(table, entries, fits))
    thresholds = Thresholds([entry.family for entry in entries], rules)
    if target is None:
        chosen, outcomes = fit_quorum(table, halves.fitting, {s: f.calibration for s, f in fits.items()}, thresholds)
        return Calibrated({s: replace(f, calibration=chosen[s]) for s, f in fits.items()}, warnings, None, outcomes)
    met, missed = walk(parts, halves.held_out, {s: f.calibration for s, f in fits.items()}, thresholds, target)
    # Accepting nothing meets any target, and is no operating point.
    if met is None or not met.true_accepted:
        why = f"At {missed.pass_from} the {CONFIDENCE:.0%} bound is already {missed.bound:.3f}." if missed else ""
        raise RunError(" ".join([f"no threshold meets {target} and accepts a true claim.", why, *warnings]).strip())
    moved = {seat: replace(f, calibration=moved_to(f.calibration, met.pass_from)) for seat, f in fits.items()}
    return Calibrated(moved, warnings, met)
