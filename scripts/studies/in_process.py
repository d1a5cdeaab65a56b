"""Runs a study's jobs in its own process, without Ray or the cache."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import TypeVar

import torch

from farm.engines.base import DeviceBudget, Engine, ModelSpec, Prompt, Text
from farm.engines.jobs import Job, TimedJudgment
from farm.engines.packed_deberta import PackedDeberta
from farm.engines.reading import TextEngine, load_text_engine
from farm.engines.torch_engine import TorchEngine

T = TypeVar("T")


@cache
def _engine(spec: ModelSpec) -> TextEngine:
    return load_text_engine(spec, DeviceBudget())


def unfailed(result: T | str) -> T:
    """A study has no use for a part of its results, so a model's failure ends it."""
    if isinstance(result, str):
        sys.exit(result)
    return result


def layer_states(engine: Engine, pack: Sequence[Prompt]) -> Iterator[torch.Tensor]:
    """Of a DeBERTa on the CPU, layer by layer."""
    assert isinstance(engine, TorchEngine)
    assert isinstance(engine._packed, PackedDeberta)
    return engine._packed.states(pack)


def run_here(jobs: Iterable[Job]) -> dict[bytes, TimedJudgment]:
    """For the texts of one model and read-out."""
    asked = list({job.key: job for job in jobs}.values())
    if not asked:
        return {}
    texts = [job.prompt for job in asked if isinstance(job.prompt, Text)]
    answers = _engine(asked[0].spec).run(texts, asked[0].readout)
    return {job.key: TimedJudgment(answer, 0) for job, answer in zip(asked, answers, strict=True)}
