"""The benchmarks that need no model: seven recorded members, on real evidence, with mixed outcomes."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import cycle
from pathlib import Path
from random import Random
from statistics import median

from nacl.signing import SigningKey

from farm.bench.ratios import Ratio, cold_home, timed
from farm.claims.reading import Claims, read_claims
from farm.config.committees import AssessorConfig, committee_toml
from farm.config.policies import load_policy
from farm.coordinator.verifier import open_panel
from farm.coordinator.verify import Verification
from farm.errors import RunError
from farm.progress import Reporter
from farm.runs.folder import ROSTER, Run

MEMBERS = 7
_VERIFICATIONS, _STARTS = 10_000, 5
_ASTRAL = [sys.executable, "-m", "farm"]


def write_workload(claims: Claims, size: int, folder: Path) -> tuple[Path, Path]:
    """A claims file and a committee file. Each passage is numbered, so that the store cannot share any."""
    draw, contents = Random(0), cycle(row.content for row in claims.rows if row.content)
    file, committee = folder / "claims.jsonl", folder / "committee.toml"
    with file.open("w") as lines:
        for at, content in zip(range(size), contents, strict=False):
            evidence = [asdict(passage) | {"text": f"{passage.text} ({at})"} for passage in content.snapshot.passages]
            print(json.dumps({"claim": content.claim, "evidence": evidence}), file=lines)
    truths = [draw.uniform(0.05, 1.15) for _ in range(size)]
    assessors = [
        AssessorConfig(name=f"m{s}", family=f"f{s}", engine="recorded", path=f"{s}.jsonl") for s in range(MEMBERS)
    ]
    for assessor in assessors:
        with (folder / str(assessor.path)).open("w") as lines:
            for at, truth in enumerate(truths):
                print(json.dumps({"id": at, "support": min(max(draw.gauss(truth, 0.2), 0), 1)}), file=lines)
    committee.write_text(committee_toml(assessors))
    return file, committee


def cost_per_claim(claims: Claims, size: int, reporter: Reporter) -> Iterator[Ratio]:
    """From rows in memory to a finished run."""
    policy = load_policy("default")
    with cold_home() as home:
        file, committee = write_workload(claims, size, home)
        rows = read_claims(file)
        with open_panel(str(committee), policy, None, reporter) as panel:
            before = _verification_seconds()
            run, seconds = timed(lambda: Verification(rows, panel, policy.committed()).run(home / "run", reporter))
            unit = (before + _verification_seconds()) / 2
        outcomes = Counter(row["outcome"] for row in run.verdicts).most_common()
    note = ", ".join(f"{count / size:.0%} {outcome}" for outcome, count in outcomes)
    what = f"pinning, protocol and writing, n = {MEMBERS}"
    yield Ratio(what, "one Ed25519 verification", seconds / size * 1e6, unit * 1e6, "µs a claim", note)


def _verification_seconds() -> float:
    key = SigningKey.generate()
    public, signed = key.verify_key, key.sign(bytes(128))
    return timed(lambda: [public.verify(signed) for _ in range(_VERIFICATIONS)])[1] / _VERIFICATIONS


def scaling(claims: Claims, size: int) -> Iterator[Ratio]:
    """The whole command, from its start to its exit."""
    measured = []
    for count in (size, 10 * size):
        with cold_home() as home:
            file, committee = write_workload(claims, count, home)
            measured.append(_command("verify", file, "--committee", committee, "--out", home / "run"))
    (small, _), (large, peak) = measured
    yield Ratio(f"{10 * size:,} recorded claims", f"{size:,}", large, small, "seconds", f"at most {peak / 1e9:.2f} GB")


def start_up(claims: Claims) -> Iterator[Ratio]:
    with cold_home() as home:
        file, committee = write_workload(claims, 256, home)
        _command("verify", file, "--committee", committee, "--out", home / "run")
        (bundle := home / "bundle.json").write_text(Run(home / "run").bundle("0").to_json())
        bare = median(timed(lambda: subprocess.run([sys.executable, "-c", ""], check=True))[1] for _ in range(_STARTS))
        commands: dict[str, list[str | Path]] = {
            "--help": ["--help"],
            "audit BUNDLE": ["audit", bundle, "--roster", home / "run" / ROSTER],
        }
        for name, arguments in commands.items():
            seconds = median(_command(*arguments)[0] for _ in range(_STARTS))
            yield Ratio(f"astral {name}", "Python's own start", seconds, bare, "seconds")


def _command(*arguments: str | Path) -> tuple[float, int]:
    """Its seconds, and its peak memory in bytes."""
    started = time.perf_counter()
    with subprocess.Popen([*_ASTRAL, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        said = process.stderr.read() if process.stderr else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RunError(f"astral {arguments[0]} failed: {said.decode(errors='replace')[-500:]}")
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
