"""`astral verify`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from farm.cli import options
from farm.cli.terminal import log, reporting, results, say


def verify(
    file: Annotated[Path, Argument(metavar="FILE", help="Claims, as .jsonl, .json, .csv, .tsv or .parquet.")],
    format_name: options.FormatName = None,
    committee: options.CommitteeName = None,
    policy: options.PolicyName = "default",
    limit: options.Limit = None,
    seed: options.Seed = options.DEFAULT_SEED,
    out: options.Out = None,
    as_json: options.AsJson = False,
    allow_host: options.AllowedHosts = None,
    ray_address: options.RayAddress = None,
) -> None:
    """Check claims against their evidence, and write signed verdicts."""
    from farm.claims.reading import read_claims
    from farm.cli.views import print_summary, print_verdicts
    from farm.config.policies import load_policy
    from farm.coordinator.verifier import open_panel
    from farm.coordinator.verify import Verification, rare_collections
    from farm.home import astral_home
    from farm.pins.store import Pins
    from farm.runs.folder import ROSTER
    from farm.runs.writing import default_folder

    policy_file = load_policy(policy)
    with reporting() as reporter, rare_collections():
        claims = read_claims(file, format_name, Pins(astral_home(), allow_host or (), reporter), limit, seed)
        with open_panel(committee, policy_file, ray_address, reporter, served=True) as panel:
            verification = Verification(claims, panel, policy_file.committed())
            run = verification.run(out or default_folder(file.stem, verification.fingerprint), reporter)
    # The verdicts are read back from the run, and a large file's claims need not be held beside them.
    del claims, panel, verification
    if as_json:
        for row in run.verdicts:
            print(json.dumps(row))
    else:
        print_verdicts(results, run.verdicts)
    console = log if as_json else results
    print_summary(console, run)
    say(console, f"Run: {run.folder}")
    say(console, "Check it: " + shlex.join(["astral", "audit", str(run.folder), "--roster", str(run.folder / ROSTER)]))
