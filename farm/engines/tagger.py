"""The small network behind the `Tagging` read-out."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from itertools import islice
from typing import Any

import safetensors.torch
import torch

from farm.engines.base import Tagging


class _Enough(Exception):
    pass


class Tagger(torch.nn.Module):
    layers: torch.Tensor

    def __init__(self, layers: torch.Tensor, inputs: int, hidden: int) -> None:
        super().__init__()
        self.register_buffer("layers", layers)
        self.hidden = torch.nn.Linear(inputs, hidden)
        self.output = torch.nn.Linear(hidden, 1)

    def features(self, model: Any, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        """The outputs of the chosen layers, counted from 1. The model is stopped after the last of them."""
        stack = next(module for module in model.modules() if isinstance(module, torch.nn.ModuleList))
        states: list[torch.Tensor] = []

        def keep(_: Any, __: Any, output: Any) -> None:
            states.append(output[0] if isinstance(output, tuple) else output)
            if len(states) == len(self.layers):
                raise _Enough

        with ExitStack() as hooks, suppress(_Enough):
            for layer in self.layers.tolist():
                hooks.enter_context(stack[layer - 1].register_forward_hook(keep))
            model(**inputs)
        return torch.cat(states, -1).float()

    def chosen(self, states: Iterator[torch.Tensor]) -> torch.Tensor:
        """The same features, from each layer's output in turn. No later layer is asked for."""
        layers = self.layers.tolist()
        outputs = enumerate(islice(states, max(layers)), 1)
        return torch.cat([output for layer, output in outputs if layer in layers], -1).float()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.output(self.hidden(features).relu())
        return scores.squeeze(-1)


@lru_cache(maxsize=2)
def load_tagger(readout: Tagging, device: str) -> Tagger:
    weights = safetensors.torch.load(readout.head)
    hidden, inputs = weights["hidden.weight"].shape
    tagger = Tagger(weights["layers"], inputs, hidden)
    tagger.load_state_dict(weights)
    return tagger.to(device)
