"""Gives each seat its calibration: its own, one that ships for its model, or one fitted on the probes."""

from itertools import combinations

from committee.policy import Policy
from farm.config.calibration import Calibration
from farm.config.committees import load_committee
from farm.config.files import shipped
from farm.judging.assessors import Assessors
from farm.progress import Reporter


def choose_calibrations(panel: Assessors, policy: Policy, reporter: Reporter) -> dict[int, Calibration]:
    """A recording is taken as it is, unless its entry has a calibration."""
    assessors = panel.committee.assessors
    known = {
        assessor.calibration.fitted_for: assessor.calibration
        for name in (shipped("committees") if panel.specs else ())
        for assessor in load_committee(name).assessors
        if assessor.calibration is not None
    }
    settled = {}
    for seat, assessor in enumerate(assessors):
        own, wanted = assessor.calibration, panel.fingerprint(seat)
        if own is not None and (wanted is None or own.fitted_for == wanted):
            settled[seat] = own
            continue
        if own is not None:
            reporter.note(f"The calibration of {assessor.name} is for another model or prompt, and is not used.")
        if wanted is not None and wanted in known:
            settled[seat] = known[wanted]
    if missing := [seat for seat in panel.specs if seat not in settled]:
        return settled | _from_probes(panel, missing, policy, reporter)
    for (one, spec), (other, its) in combinations(panel.specs.items(), 2):
        if spec.revision == its.revision and not assessors[one].is_kin(assessors[other]):
            names = f"{assessors[one].name} and {assessors[other].name}"
            reporter.note(f"Warning: {names} claim different families, but answer alike: they are one model.")
    return settled


def _from_probes(panel: Assessors, seats: list[int], policy: Policy, reporter: Reporter) -> dict[int, Calibration]:
    # These bring in scipy, which a calibrated committee does without.
    from farm.calibration.diagnostics import flags
    from farm.calibration.fitting import fit, gather_known
    from farm.calibration.known import PROBES, answers_for, known_splits, read_probes

    assessors = panel.committee.assessors
    reporter.note(f"Calibrating {', '.join(assessors[seat].name for seat in seats)} on {PROBES}.")
    answers = answers_for(known_splits([read_probes()], policy))
    gather_known(panel, answers, list(panel.specs))
    fits = {seat: fit(answers, seat, range(len(answers.items)), PROBES, panel.fingerprint(seat)) for seat in seats}
    for flag in flags(answers, assessors, fits):
        reporter.note(f"Warning: {flag}")
    return {seat: found.calibration for seat, found in fits.items()}
