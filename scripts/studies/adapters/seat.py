"""Fits the quorum on the recordings that `train.py` wrote, and prints the entries of the `small` committee.

Usage: python -m scripts.studies.adapters.seat RECORDINGS
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from evidence_store.files import hash_file
from farm.cli.app import app
from farm.config.calibration import sketch
from farm.config.committees import AssessorConfig, CommitteeConfig, committee_toml, load_committee
from farm.config.files import SHIPPED
from farm.config.policies import load_policy
from farm.judging.seating import open_assessors
from farm.progress import Quiet
from scripts.studies.adapters.members import MEMBERS

FITTED_ON = "{:,} training claims of AVeriTeC, SciFact and VitaminC"


def entry(name: str) -> AssessorConfig:
    member, adapter = MEMBERS[name], f"../adapters/{name}.safetensors"
    return AssessorConfig(
        name=name,
        family=member.family,
        model=member.model,
        revision=member.revision,
        adapter=adapter,
        adapter_hash=hash_file(SHIPPED / "committees" / adapter).hex(),
        precision="int8",
        context=1024,
        licence=f"{member.licence}; its adapter learnt from AVeriTeC, which is CC BY-NC 4.0",
        non_commercial=True,
    )


def main(recordings: Path) -> None:
    claims, committee = recordings / "claims.jsonl", recordings / "committee.toml"
    with TemporaryDirectory() as folder:
        app(["calibrate", str(claims), f"--committee={committee}", f"--out={folder}/fit.toml"], standalone_mode=False)
        fitted = load_committee(f"{folder}/fit.toml").assessors
    small = CommitteeConfig("small", tuple(map(entry, MEMBERS)), SHIPPED / "committees")
    ids = [json.loads(line)["id"] for line in claims.read_text().splitlines()]
    entries: list[AssessorConfig] = []
    # An id ends in the start of its claim's hash. One sketch serves the whole committee.
    fitted_on, marks = FITTED_ON.format(len(ids)), sketch(each.rpartition("/")[2][:8] for each in ids)
    with open_assessors(small, load_policy("default"), None, Quiet(lambda _: None)) as assessors:
        for seat, recorded in zip(assessors.seats, fitted, strict=True):
            calibration = recorded.calibration.model_copy(
                update={
                    "fitted_on": fitted_on,
                    "fitted_for": seat.fingerprint,
                    "fitted_claims": None if entries else marks,
                }
            )
            entries.append(seat.config.model_copy(update={"calibration": calibration}))
    print(committee_toml(entries), end="")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
