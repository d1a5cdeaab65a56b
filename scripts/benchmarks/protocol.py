"""The cost of the protocol for a claim, and of starting a command. Neither needs a model."""

import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from nacl.signing import SigningKey

from farm.bench.ratios import Ratio, cold_home, timed
from farm.config.policies import load_policy
from farm.coordinator.verifier import open_verifier
from farm.inputs.reading import Claims, read_claims
from farm.progress import Reporter
from farm.runs.folder import ROSTER, Run
from scripts.benchmarks.commands import measure_command
from scripts.benchmarks.workload import MEMBERS, write_workload

_VERIFICATIONS, _STARTS = 10_000, 5


def cost_per_claim(claims: Claims, size: int, reporter: Reporter) -> Iterator[Ratio]:
    """From rows that have been read to a finished run."""
    with cold_home() as home:
        file, committee = write_workload(claims, size, home)
        rows = read_claims(file)
        with open_verifier(str(committee), load_policy("default"), None, reporter) as verifier:
            before = verification_seconds()
            run, seconds = timed(lambda: verifier.verify(rows, home / "run"))
            unit = (before + verification_seconds()) / 2
        outcomes = Counter(row.outcome for row in run.verdicts()).most_common()
    note = ", ".join(f"{count / size:.0%} {outcome}" for outcome, count in outcomes)
    what = f"pinning, protocol and writing, n = {MEMBERS}"
    yield Ratio(what, "one Ed25519 verification", seconds / size * 1e6, unit * 1e6, "µs a claim", note)


def verification_seconds() -> float:
    """Of the processor's time, so that other work on the machine does not make the unit larger."""
    key = SigningKey.generate()
    public, signed = key.verify_key, key.sign(bytes(128))
    started = time.thread_time()
    for _ in range(_VERIFICATIONS):
        public.verify(signed)
    return (time.thread_time() - started) / _VERIFICATIONS


def start_up(claims: Claims) -> Iterator[Ratio]:
    with cold_home() as home:
        file, committee = write_workload(claims, 256, home)
        measure_command("verify", file, "--committee", committee, "--out", home / "run")
        run, bundle = Run(home / "run"), home / "bundle.json"
        bundle.write_text(run.bundle(run.row("0")).to_json())
        bare = median(timed(lambda: subprocess.run([sys.executable, "-c", ""], check=True))[1] for _ in range(_STARTS))
        commands: dict[str, list[str | Path]] = {
            "--help": ["--help"],
            "audit BUNDLE": ["audit", bundle, "--roster", home / "run" / ROSTER],
        }
        for name, arguments in commands.items():
            seconds = median(measure_command(*arguments).elapsed for _ in range(_STARTS))
            yield Ratio(f"astral {name}", "Python's own start", seconds, bare, "seconds")
