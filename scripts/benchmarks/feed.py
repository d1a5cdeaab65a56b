"""What it costs to feed a committee, how long a GPU stands idle, and what more GPUs gain. Engines are simulated."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors.numpy

from evidence_store.snapshot import Snapshot
from farm.bench.ratios import Ratio, cold_home, processor_seconds, timed
from farm.cluster.connection import Cluster, Site
from farm.cluster.hardware import GIB, Device
from farm.config.calibration import Calibration
from farm.config.committees import AssessorConfig, CommitteeConfig, load_committee
from farm.config.policies import load_policy
from farm.coordinator.verifier import Verifier
from farm.engines.base import CLASSES
from farm.engines.checkpoints.hub import fetch, model_files, pinned_revision
from farm.errors import RunError
from farm.inputs.reading import Claims
from farm.inputs.rows import Row
from farm.judging.assessors import Assessors
from farm.judging.models import DEFAULT_CONTEXT
from farm.judging.runner import ModelRunner
from farm.progress import Reporter
from scripts.benchmarks.protocol import verification_seconds
from scripts.benchmarks.simulated import RATE_FILE, SIMULATED, SimulatedActor
from scripts.benchmarks.twins import SEVEN, SMALL, twin_config

# What the `torch` engine was measured to reach on an H100.
H100_TFLOPS = 475
_WARM_UP_CLAIMS = 16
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


def twins(folder: Path, names: Sequence[str]) -> tuple[CommitteeConfig, str]:
    """Models of these shapes as folders with empty weights, and a note on the tokenizers that they had to borrow.

    Those of `small` have heads.
    """
    papers, tokenizers, entries = {each.name: each for each in load_committee("paper").assessors}, {}, []
    for entry in papers.values():
        with suppress(RunError):
            tokenizers[entry.name] = fetch(entry.model or "", entry.revision, weights=False)
    if not tokenizers:
        raise RunError("none of the seven tokenizers can be downloaded")
    for name, borrowed in zip(names, cycle(tokenizers.values()), strict=False):
        (model := folder / name).mkdir()
        for path in model_files(tokenizers.get(name, borrowed)):
            if "model" not in path.stem.partition(".")[0]:
                shutil.copyfile(path, model / path.name)
        (model / "model.safetensors").touch()
        context = (papers[name].context if name in papers else None) or DEFAULT_CONTEXT
        (config := twin_config(name, context)).save_pretrained(model)
        head = None if name in papers else str(folder / f"{name}.safetensors")
        if head is not None:
            layer = {"weight": np.zeros((len(CLASSES), 2 * config.hidden_size)), "bias": np.zeros(len(CLASSES))}
            card = {"revision": pinned_revision(str(model), model), "layers": str(config.num_hidden_layers)}
            safetensors.numpy.save_file(layer, head, card)
        entries.append(AssessorConfig(name=name, family=name, model=str(model), adapter=head, context=context))
    note = f"{len(set(names) - tokenizers.keys())} of {len(names)} tokenizers are stand-ins"
    return CommitteeConfig("twins", tuple(entries), folder), note


@contextmanager
def _simulated(
    names: Sequence[str], gpus: int, tflops: float, claims: Claims, reporter: Reporter
) -> Iterator[tuple[Verifier, Path, str]]:
    policy = load_policy("default")
    with (
        cold_home() as home,
        mock.patch("farm.cluster.pool.EngineActor", SimulatedActor),
    ):
        committee, note = twins(home, names)
        (home / RATE_FILE).write_text("0")
        with closing(LogicalGpus(home, gpus)) as cluster, closing(ModelRunner(home, cluster, reporter)) as runner:
            assessors = Assessors(committee, policy.inference, runner)
            verifier = Verifier(assessors.calibrated(dict.fromkeys(assessors.specs, _AS_IT_IS)), policy, reporter)
            runner.warm()
            # The longest rows also start what only some rows need, such as the retriever's tokenizer.
            longest = sorted(claims.rows, key=lambda row: -sum(row.content.snapshot.lengths) if row.content else 0)
            verifier.verify(
                _unseen(replace(claims, rows=tuple(longest)), _WARM_UP_CLAIMS * gpus, "first"), home / "warm"
            )
            (home / RATE_FILE).write_text(str(tflops * 1e12))
            yield verifier, home, note


def _unseen(claims: Claims, size: int, mark: str) -> Claims:
    """Every passage is numbered, so that no cache has seen its prompts."""

    def numbered(at: int, row: Row) -> Row:
        assert row.content is not None
        passages = tuple(replace(each, text=f"{each.text} ({mark} {at})") for each in row.content.snapshot.passages)
        return Row(str(at), row.where, replace(row.content, snapshot=Snapshot(passages)))

    return replace(claims, rows=tuple(numbered(*each) for each in enumerate(islice(cycle(claims.rows), size))))


def _costs(verifier: Verifier, rows: Claims, folder: Path, note: str) -> tuple[list[Ratio], float]:
    """The processor's time for each row of one run, and how long the run took."""
    unit, before = verification_seconds(), (time.process_time(), processor_seconds())
    _, elapsed = timed(partial(verifier.verify, rows, folder))
    own, everyone = time.process_time() - before[0], processor_seconds() - before[1]
    unit, feeding = (unit + verification_seconds()) / 2 * 1000, f"feeding {verifier.roster.n} seats"
    return [
        Ratio(f"{feeding}: {what}", "one Ed25519 verification", seconds / len(rows.rows) * 1000, unit, "ms a row", note)
        for what, seconds in (("the coordinator's process", own), ("all processes", everyone))
    ], elapsed


def feeding(claims: Claims, size: int, reporter: Reporter) -> Iterator[Ratio]:
    with _simulated(list(SEVEN), 1, 0, claims, reporter) as (verifier, home, note):
        yield from _costs(verifier, _unseen(claims, size, "copy"), home / "run", note)[0]


def idling(claims: Claims, size: int, tflops: float, reporter: Reporter) -> Iterator[Ratio]:
    """A card is busy only for the tokens that it reads."""
    with _simulated(list(SMALL), 1, tflops, claims, reporter) as (verifier, home, note):
        runner = verifier.assessors.runner
        before = runner.actors.tokens.copy()
        costs, seconds = _costs(verifier, _unseen(claims, size, "copy"), home / "run", note)
        read = (runner.actors.tokens - before).items()
    work = sum(2 * runner.models[it].profile.active_parameters * count for it, count in read)
    idle, what = seconds - work / tflops / 1e12, f"a simulated card of {tflops:g} TFLOP/s stands idle"
    yield Ratio(what, "the whole run", idle, seconds, "seconds", f"{size:,} rows")
    yield from costs


def scaling(claims: Claims, size: int, tflops: float, reporter: Reporter) -> Iterator[Ratio]:
    """Each GPU has the same number of rows."""
    rates = {}
    for gpus in (1, 8):
        with _simulated(list(SEVEN), gpus, tflops, claims, reporter) as (verifier, home, _):
            rows = _unseen(claims, size * gpus, "copy")
            rates[gpus] = size * gpus / timed(partial(verifier.verify, rows, home / "run"))[1]
    yield Ratio("8 simulated GPUs", "one", rates[8], rates[1], "claims a second", f"each at {tflops:g} TFLOP/s")
