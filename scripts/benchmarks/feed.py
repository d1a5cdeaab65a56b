"""How fast the farm feeds the paper's seven seats, and how that grows with GPUs. The engines are simulated."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

from evidence_store.snapshot import Snapshot
from farm.bench.ratios import Ratio, cold_home, processor_seconds, timed
from farm.claims.reading import Claims
from farm.claims.rows import Row
from farm.cluster.connection import Cluster, Site
from farm.cluster.hardware import GIB, Device
from farm.config.calibration import Calibration
from farm.config.committees import CommitteeConfig, load_committee
from farm.config.policies import load_policy
from farm.coordinator.verifier import Verifier
from farm.engines.checkpoints.hub import fetch, model_files
from farm.errors import RunError
from farm.judging.assessors import Assessors
from farm.judging.runner import ModelRunner
from farm.progress import Reporter
from scripts.benchmarks.protocol import verification_seconds
from scripts.benchmarks.simulated import RATE_VARIABLE, SIMULATED, SimulatedActor
from scripts.benchmarks.twins import twin_config

# About what a card with 125 TFLOP/s on paper reaches.
SIMULATED_FLOPS = 80e12
_WARM_UP_CLAIMS = 32
_AS_IT_IS = Calibration(
    fitted_on="nothing",
    slope=1,
    intercept=0,
    triage_slope=1,
    triage_intercept=0,
    fail_below=0.5,
    pass_from=0.7,
    dismiss_from=0.5,
)


class LogicalGpus(Cluster):
    """A real Ray that schedules by GPUs which do not exist."""

    def __init__(self, home: Path, count: int, gib: float = 79) -> None:
        super().__init__(home)
        self._card = Device("a simulated GPU", "cuda", int(gib * GIB), int(gib * GIB), 8, (SIMULATED,), bfloat16=True)
        self._count = count

    @cached_property
    def devices(self) -> list[Device]:
        return [self._card] * self._count

    @cached_property
    def sites(self) -> list[Site]:
        self._connect()
        import ray

        node = ray.get_runtime_context().get_node_id()
        return [Site(self._card, strategy, True, node) for strategy in self._reserve_gpus()]

    @property
    def _gpus(self) -> int:
        return self._count


def paper_twins(folder: Path) -> tuple[CommitteeConfig, int]:
    """The seven as folders with empty weights, and how many had to borrow a tokenizer that could be downloaded."""
    entries, tokenizers = load_committee("paper").assessors, {}
    for entry in entries:
        with suppress(RunError):
            tokenizers[entry.name] = fetch(entry.model or "", entry.revision, weights=False)
    if not tokenizers:
        raise RunError("none of the seven tokenizers can be downloaded")
    for entry, borrowed in zip(entries, cycle(tokenizers.values()), strict=False):
        (folder / entry.name).mkdir()
        for path in model_files(tokenizers.get(entry.name, borrowed)):
            if "model" not in path.stem.partition(".")[0]:
                shutil.copyfile(path, folder / entry.name / path.name)
        (folder / entry.name / "model.safetensors").touch()
        twin_config(entry.name, entry.context or 0).save_pretrained(folder / entry.name)
    twins = tuple(each.model_copy(update={"model": str(folder / each.name), "revision": None}) for each in entries)
    return CommitteeConfig("paper", twins, folder), len(entries) - len(tokenizers)


@contextmanager
def _simulated(gpus: int, flops: float, claims: Claims, reporter: Reporter) -> Iterator[tuple[Verifier, Path, int]]:
    policy = load_policy("default")
    with (
        cold_home() as home,
        mock.patch.dict(os.environ, {RATE_VARIABLE: str(flops)}),
        mock.patch("farm.cluster.pool.EngineActor", SimulatedActor),
    ):
        committee, borrowed = paper_twins(home)
        with closing(LogicalGpus(home, gpus)) as cluster, closing(ModelRunner(home, cluster, reporter)) as runner:
            assessors = Assessors(committee, policy.inference, runner)
            verifier = Verifier(assessors.calibrated(dict.fromkeys(assessors.specs, _AS_IT_IS)), policy, reporter)
            runner.warm()
            verifier.verify(_unseen(claims, _WARM_UP_CLAIMS, "first"), home / "warm")
            yield verifier, home, borrowed


def _unseen(claims: Claims, size: int, mark: str) -> Claims:
    """Every passage is numbered, so that no cache has seen its prompts."""

    def numbered(at: int, row: Row) -> Row:
        assert row.content is not None
        passages = tuple(replace(each, text=f"{each.text} ({mark} {at})") for each in row.content.snapshot.passages)
        return Row(str(at), row.where, replace(row.content, snapshot=Snapshot(passages)))

    return replace(claims, rows=tuple(numbered(*each) for each in enumerate(islice(cycle(claims.rows), size))))


def feeding(claims: Claims, size: int, reporter: Reporter) -> Iterator[Ratio]:
    with _simulated(1, 0, claims, reporter) as (verifier, home, borrowed):
        rows, before = _unseen(claims, size, "copy"), (time.process_time(), processor_seconds())
        verifier.verify(rows, home / "run")
        own, everyone = time.process_time() - before[0], processor_seconds() - before[1]
    note, unit = f"{borrowed} of 7 tokenizers are stand-ins" if borrowed else "", verification_seconds() * 1000
    for what, seconds in (("the coordinator's process", own), ("all processes", everyone)):
        yield Ratio(
            f"feeding seven seats: {what}", "one Ed25519 verification", seconds / size * 1000, unit, "ms a claim", note
        )


def scaling(claims: Claims, size: int, reporter: Reporter) -> Iterator[Ratio]:
    rates = {}
    for gpus in (1, 2, 8):
        with _simulated(gpus, SIMULATED_FLOPS, claims, reporter) as (verifier, home, _):
            rates[gpus] = size / timed(partial(verifier.verify, _unseen(claims, size, "copy"), home / "run"))[1]
    note = f"each at {SIMULATED_FLOPS / 1e12:.0f} TFLOP/s"
    yield from (
        Ratio(f"{gpus} simulated GPUs", "one", rates[gpus], rates[1], "claims a second", note) for gpus in (2, 8)
    )
