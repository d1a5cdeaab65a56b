"""Collects the states that heads learn from, through the same actors as a run, and keeps each prompt's in a file."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import safetensors.torch
import torch

from evidence_store.files import write_atomically
from farm.engines.base import Adapter, Sentences
from farm.engines.jobs import Job
from farm.errors import RunError
from farm.judging.runner import ModelRunner
from farm.progress import Reporter


class States:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # The sentences of a row ask for the same file, one after another.
        self.of = lru_cache(maxsize=1)(self._read)

    def collect(self, jobs: Iterable[Job], runner: ModelRunner, reporter: Reporter) -> None:
        """Whatever an earlier attempt kept is not computed again."""
        missing = {path: job for job in set(jobs) if not (path := self._path(job)).exists()}
        asked = {
            (it := Job(job.spec, job.prompt, Sentences(as_states=True))).key: (it, path)
            for path, job in missing.items()
        }
        for model, count in Counter(job.spec.model for job in missing.values()).items():
            reporter.expect(model, count)
        for spec, arrived in runner.actors.run([job for job, _ in asked.values()]) if asked else ():
            for key, answer in arrived.items():
                if isinstance(answer, str):
                    raise RunError(f"{spec.model} failed on a row: {answer}")
                write_atomically(asked[key][1], answer.judgment.states)
            reporter.advance(spec.model, len(arrived))
        runner.inferred += len(asked)

    def _read(self, job: Job) -> torch.Tensor:
        """A row for each sentence that the job reads."""
        return safetensors.torch.load(self._path(job).read_bytes())["states"]

    def _path(self, job: Job) -> Path:
        """The states are the same under any head on these layers."""
        assert job.spec.adapter is not None
        layers = job.spec.adapter.layers
        plain = replace(job.spec, adapter=Adapter(layers.to_bytes(2), layers, b""))
        return self._folder / f"{Job(plain, job.prompt, Sentences(as_states=True)).key.hex()[:32]}.safetensors"
