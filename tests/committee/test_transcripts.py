"""Each file in transcripts/ sets up a committee above its rule, and shows below it all that is sent.

After a deliberate change, REWRITE_TRANSCRIPTS=1 writes them anew, for review in the diff.
"""

import os
from pathlib import Path

import pytest

from committee.audit import audit
from tests.support.network import DEFAULT, PAPER, Network

RULE = "----\n"


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("transcripts").glob("*.txt")), ids=lambda p: p.stem)
def test_transcript(path):
    header, _, expected = path.read_text().partition(RULE)
    setup = dict(line.split(": ") for line in header.splitlines() if not line.startswith("#"))
    rules = {"default": DEFAULT, "paper": PAPER}[setup["policy"]]
    network = Network(setup["votes"], setup.get("triage"), rules).run()
    bundle = network.bundle()
    ending = [f"certificates: {', '.join(bundle.certificates)}", f"outcome: {network.outcome} ({bundle.reason})"]
    found = "".join(f"{line}\n" for line in [*network.transcript, *ending])
    if os.environ.get("REWRITE_TRANSCRIPTS"):
        path.write_text(header + RULE + found)
    assert found == expected
    assert audit(bundle, network.roster).outcome == setup["outcome"]
