"""Gives each seat its calibration: its own, one that ships for its model, or one fitted on the built-in probes."""

from collections import Counter
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

from farm.config.calibration import Calibration
from farm.config.committees import load_committee
from farm.config.files import shipped
from farm.config.policies import PolicyFile
from farm.inputs.labelled import LabelledClaims, take_labelled
from farm.inputs.reading import Claims, read_claims
from farm.judging.assessors import Assessors
from farm.judging.labelled import LabelledAssessments, gather, items_of
from farm.progress import Reporter

PROBES = "the built-in, model-labelled probes"


def read_probes() -> Claims:
    return read_claims(Path(__file__).with_name("probes.jsonl"))


def empty_table(sources: Iterable[LabelledClaims], assessors: Assessors, policy_hash: bytes) -> LabelledAssessments:
    return LabelledAssessments([item for each in sources for item in items_of(each, assessors, policy_hash)])


def choose_calibrations(assessors: Assessors, policy: PolicyFile, reporter: Reporter) -> dict[int, Calibration]:
    """By seat. A recording is taken as it is, unless its entry has a calibration."""
    if not policy.inference.calibrated:
        return {}
    entries = assessors.committee.assessors
    known = {
        entry.calibration.fitted_for: entry.calibration
        for name in (shipped("committees") if assessors.specs else ())
        for entry in load_committee(name).assessors
        if entry.calibration is not None
    }
    chosen = {}
    for seat, assessor in enumerate(assessors.seats):
        own, wanted = assessor.config.calibration, assessor.fingerprint
        if own is not None and (wanted is None or own.fitted_for == wanted):
            chosen[seat] = own
            continue
        if own is not None:
            reporter.note(f"The calibration of {assessor.config.name} is for another model or prompt, and is not used.")
        if wanted is not None and wanted in known:
            chosen[seat] = known[wanted]
    if missing := [seat for seat in assessors.specs if seat not in chosen]:
        return chosen | _from_probes(assessors, missing, policy, reporter)
    for (one, spec), (other, its) in combinations(assessors.specs.items(), 2):
        if spec.revision == its.revision and not entries[one].is_kin(entries[other]):
            names = f"{entries[one].name} and {entries[other].name}"
            reporter.note(f"Warning: {names} claim different families, but answer alike: they are one model.")
    return chosen


def _from_probes(
    assessors: Assessors, seats: list[int], policy: PolicyFile, reporter: Reporter
) -> dict[int, Calibration]:
    # These bring in scipy, which a calibrated committee does without.
    from farm.training.calibration.diagnostics import flags
    from farm.training.calibration.fitting import fit

    entries = assessors.committee.assessors
    reporter.note(f"Calibrating {', '.join(entries[seat].name for seat in seats)} on {PROBES}.")
    policy_hash = policy.committed().hash
    table = empty_table(take_labelled([read_probes()], policy_hash, None, 0), assessors, policy_hash)
    # Any passage may be cited, and asking about them all now spares models that take turns another.
    passages = {item: range(len(each.clean.snapshot.passages)) for item, each in enumerate(table.items)}
    keys = [key._replace(passage=at) for key in table.attestation_keys(seats) for at in (None, *passages[key.item])]
    gather(assessors, [(table, keys)])
    table = table.by_row()
    fits = {seat: fit(table, seat, range(len(table.items)), PROBES, assessors) for seat in seats}
    for flag in flags(table, entries, fits):
        reporter.note(f"Warning: {flag}")
    for seat in seats:
        silences = Counter(it.silence for key, it in table.assessments.items() if key.assessor == seat and it.silence)
        for why, _ in silences.most_common(1) if fits[seat].auc is None else ():
            reporter.note(f"Warning: {entries[seat].name} did not answer the probes: {why}")
    return {seat: found.calibration for seat, found in fits.items()}
