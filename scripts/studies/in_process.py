"""What the studies of the screen and the tagger share."""

import sys
from collections.abc import Iterator, Sequence
from typing import TypeVar

import torch

from farm.engines.base import Engine, Prompt
from farm.engines.packing.deberta import PackedDeberta
from farm.engines.torch_engine import TorchEngine

T = TypeVar("T")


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
