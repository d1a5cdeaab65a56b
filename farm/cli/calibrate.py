"""`astral calibrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.console import Console
from typer import Argument, Option

from farm.cli import options
from farm.cli.terminal import log, print_table, reporting, results, say
from farm.errors import InputError

if TYPE_CHECKING:
    from farm.config.committees import AssessorConfig
    from farm.training.calibration.calibrate import Calibrated


def calibrate(
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE]...", help="Labelled claims. By default, the built-in probes.")
    ] = None,
    evidence: options.Evidence = None,
    supported: options.Supported = None,
    column: options.Columns = None,
    format_name: options.FormatName = None,
    committee: options.CommitteeName = None,
    policy: options.PolicyName = "default",
    max_false_accept: Annotated[
        float | None, Option(metavar="P", help="Choose the loosest threshold that provably keeps under this rate.")
    ] = None,
    limit: options.Limit = None,
    seed: options.Seed = options.DEFAULT_SEED,
    out: Annotated[Path | None, Option(metavar="TOML", help="A new file for the committee. By default stdout.")] = None,
    allow_host: options.AllowedHosts = None,
    ray_address: options.RayAddress = None,
) -> None:
    """Fit the assessors and their quorum on labelled claims, and write the calibrated committee."""
    from evidence_store.files import write_atomically
    from farm.cli.inputs import with_documents
    from farm.config.committees import committee_toml, load_committee
    from farm.config.policies import load_policy
    from farm.evidence.pins.store import Pins
    from farm.home import astral_home
    from farm.inputs.detection import Hints, parse_columns
    from farm.inputs.labelled import take_labelled
    from farm.inputs.reading import read_claims
    from farm.judging.seating import DEFAULT_COMMITTEE, open_assessors
    from farm.training.calibration import calibrate as calibration
    from farm.training.calibration.defaults import PROBES, empty_table, read_probes
    from farm.training.calibration.risk import CONFIDENCE
    from farm.training.learnt import without_learnt

    policy_file = load_policy(policy)
    if not policy_file.inference.calibrated:
        raise InputError(f"the policy {policy_file.name} uses no calibration; set `inference.calibrated` in a copy")
    if max_false_accept is not None and not 0 < max_false_accept < 1:
        raise InputError("--max-false-accept must be between 0 and 1")
    if out is not None and out.exists():
        raise InputError(f"{out} exists already; choose another --out")
    with reporting() as reporter:
        pins = Pins(astral_home(), allow_host or (), reporter)
        hints = Hints(format_name, parse_columns(column or ()), bool(evidence))
        given = [read_claims(file, hints, pins) for file in files or ()]
        sources = with_documents(given, evidence, policy_file, reporter, ray_address) or [read_probes()]
        name = ", ".join(source.name for source in sources) if files else PROBES
        labelled = take_labelled(sources, policy_file.committed().hash, limit, seed, supported or ())
        for each in labelled:
            each.describe(each.claims.name, reporter)
        chosen = load_committee(committee or DEFAULT_COMMITTEE)
        labelled = without_learnt(labelled, chosen, reporter) if policy_file.inference.grounding else labelled
        halves = calibration.divide(labelled, max_false_accept, seed)
        with open_assessors(committee, policy_file, ray_address, reporter) as raw:
            table = empty_table(labelled, raw, policy_file.committed().hash)
            found = calibration.calibrate(raw, table, halves, name, policy_file.rules, max_false_accept)
            assessors = raw.calibrated({seat: fit.calibration for seat, fit in found.fits.items()}).pinned()

    console = results if out else log
    print_calibration(console, assessors, found)
    if (trial := found.trial) is not None:
        say(
            console,
            f"Threshold {trial.pass_from}: of the held-out claims, the committee accepted {trial.true_accepted} of "
            f"{trial.supported} supported and {trial.false_accepted} of {trial.unsupported} unsupported. "
            f"With {CONFIDENCE:.0%} confidence, its false acceptance on such claims is at most {trial.bound:.4f}.",
        )
    if out is None:
        print(committee_toml(assessors), end="")
    else:
        write_atomically(out, committee_toml(assessors).encode())
        say(console, f"Committee: {out}")


def print_calibration(console: Console, assessors: Sequence["AssessorConfig"], found: "Calibrated") -> None:
    rows = [
        [assessors[seat].name, "" if fit.auc is None else f"{fit.auc:.3f}"]
        + [f"{value:.3f}" for value in (fit.calibration.slope, fit.calibration.intercept)]
        + [f"{value:.2f}" for value in (fit.calibration.fail_below, fit.calibration.pass_from)]
        for seat, fit in found.fits.items()
    ]
    headers = ["assessor", "AUC", "slope", "intercept", "fail below", "pass from"]
    print_table(console, f"Fitted on {found.fits[0].calibration.fitted_on}", headers, rows)
    for flag in found.flags:
        say(console, f"Warning: {flag}", "yellow")
    if (it := found.outcomes) is not None:
        say(
            console,
            f"On these claims, with both classes weighing the same, the committee certifies {it.certified:.0%}, and "
            f"{it.wrong:.1%} of those are wrong. It accepts {it.true_accept:.0%} of the supported claims. With as many "
            f"liars as it tolerates, it accepts {it.true_accept_attacked:.0%} of them, and "
            f"{it.false_accept_attacked:.1%} of the others. Expect somewhat less of new claims.",
        )
