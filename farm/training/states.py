"""Collects the states that heads learn from, through the same actors as a run, and keeps each prompt's in a file."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import safetensors.torch
import torch

from evidence_store.files import write_atomically
from farm.engines.base import Adapter, Sentences
from farm.engines.jobs import Job, TimedJudgment
from farm.errors import RunError
from farm.judging.runner import ModelRunner
from farm.progress import Workload


class States:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # The sentences of a row ask for the same file, one after another.
        self.of = lru_cache(maxsize=1)(self._read)

    def collect(self, jobs: Iterable[Job], runner: ModelRunner) -> None:
        """Whatever an earlier attempt kept is not computed again. States are too large for the cache of judgments."""
        asked: dict[bytes, tuple[Job, Path]] = {}
        for job in set(jobs):
            if not (path := self._path(job)).exists():
                work = job.size * runner.models[job.spec].profile.active_parameters
                its = Job(job.spec, job.prompt, Sentences(as_states=True), work)
                asked[its.key] = its, path
        with Workload(runner.reporter, sum(job.work for job, _ in asked.values())) as workload:
            for spec, arrived in runner.actors.run([job for job, _ in asked.values()]) if asked else ():
                for key, answer in arrived.items():
                    if not isinstance(answer, TimedJudgment):
                        raise RunError(f"{spec.model} failed on a row: {answer!s}")
                    write_atomically(asked[key][1], answer.judgment.states)
                    workload.do(asked[key][0].work)

    def _read(self, job: Job) -> torch.Tensor:
        """A row for each sentence that the job reads."""
        return safetensors.torch.load(self._path(job).read_bytes())["states"]

    def _path(self, job: Job) -> Path:
        """The states are the same under any head on these layers."""
        assert job.spec.adapter is not None
        layers = job.spec.adapter.layers
        plain = replace(job.spec, adapter=Adapter(layers.to_bytes(2), layers, b""))
        return self._folder / f"{Job(plain, job.prompt, Sentences(as_states=True)).key.hex()[:32]}.safetensors"
