"""`astral train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from farm.cli import options
from farm.cli.calibrate import print_calibration
from farm.cli.terminal import print_table, reporting, results, say
from farm.errors import InputError

_FILES = "Labelled claims or answers, with any `spans`. Without any, members that lack a head learn the public sets."
_LAYERS = "Read a member that has no head yet after so many layers, and not 55%. Only so does a classifier get one."


def train(
    out: Annotated[Path, Option(metavar="FOLDER", help="For committee.toml, its heads and the kept states.")],
    files: Annotated[list[Path] | None, Argument(metavar="[FILE]...", help=_FILES)] = None,
    committee: options.CommitteeName = None,
    add: options.Add = None,
    layers: Annotated[list[str] | None, Option(metavar="MEMBER=N", help=_LAYERS)] = None,
    evidence: options.Evidence = None,
    supported: options.Supported = None,
    column: options.Columns = None,
    format_name: options.FormatName = None,
    policy: options.PolicyName = "default",
    limit: options.Limit = None,
    seed: options.Seed = options.DEFAULT_SEED,
    allow_host: options.AllowedHosts = None,
    ray_address: options.RayAddress = None,
) -> None:
    """Fit a head for each local causal member on labelled rows, then the quorum, and write the committee."""
    from farm.cli.inputs import with_documents
    from farm.config.committees import load_committee
    from farm.config.policies import load_policy
    from farm.config.swapping import Swaps
    from farm.evidence.pins.store import Pins
    from farm.home import astral_home
    from farm.inputs.detection import Hints, parse_columns
    from farm.inputs.labelled import take_labelled
    from farm.inputs.reading import read_claims
    from farm.judging.seating import DEFAULT_COMMITTEE
    from farm.training.learnt import without_learnt
    from farm.training.public.composing import public_rows
    from farm.training.training import COMMITTEE, new_heads, train_committee

    if not files and (evidence or supported or column or format_name):
        raise InputError("--evidence, --supported, --column and --format describe a FILE, and none is given")
    policy_file, depths = load_policy(policy), dict(map(_depth, layers or ()))
    chosen = Swaps(add or ()).applied_to(load_committee(committee or DEFAULT_COMMITTEE))
    new = new_heads(chosen, depths)
    with reporting() as reporter:
        if files:
            pins = Pins(astral_home(), allow_host or (), reporter)
            hints = Hints(format_name, parse_columns(column or ()), bool(evidence))
            given = [read_claims(file, hints, pins) for file in files]
            sources = with_documents(given, evidence, policy_file, reporter, ray_address)
        elif new:
            sources = [public_rows(astral_home(), reporter)]
            # The screen is slow, and is for evidence that a stranger chose.
            unscreened = policy_file.inference.model_copy(update={"screen": None})
            policy_file = policy_file.model_copy(update={"inference": unscreened})
        else:
            raise InputError(
                "there is nothing to learn: every local causal member has a head. "
                "Give a FILE of your own rows, or seat a new model with --add."
            )
        labelled = take_labelled(sources, policy_file.committed().hash, limit, seed, supported or ())
        for each in labelled:
            each.describe(each.claims.name, reporter)
        labelled = without_learnt(labelled, chosen, reporter) if files else labelled
        trained = train_committee(chosen, labelled, policy_file, new, out, ray_address, reporter, keeps_heads=not files)
    rows = [
        [trained.entries[seat].name, it.before or "no head", it.after, "replaced" if it.is_better else "kept"]
        for seat, it in trained.heads.items()
    ]
    title = "AUC on rows whose source was held out, with 95% intervals"
    print_table(results, title, ["member", "before", "after", "its head is"], rows)
    print_calibration(results, trained.entries, trained.calibrated)
    say(results, f"Committee: {out / COMMITTEE}")


def _depth(given: str) -> tuple[str, int]:
    member, _, layers = given.rpartition("=")
    if not (member and layers.isdecimal() and len(layers) < 5 and int(layers)):
        raise InputError(f"--layers takes MEMBER=N, such as granite=19, and not {given!r}")
    return member, int(layers)
