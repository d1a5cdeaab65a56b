"""The small network behind the `Tagging` read-out."""

from functools import lru_cache
from typing import Any

import safetensors.torch
import torch

from farm.engines.base import Tagging


class Tagger(torch.nn.Module):
    layers: torch.Tensor

    def __init__(self, layers: torch.Tensor, inputs: int, hidden: int) -> None:
        super().__init__()
        self.register_buffer("layers", layers)
        self.hidden = torch.nn.Linear(inputs, hidden)
        self.output = torch.nn.Linear(hidden, 1)

    def features(self, model: Any, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        states = model(**inputs, output_hidden_states=True).hidden_states
        return torch.cat([states[layer] for layer in self.layers.tolist()], -1).float()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.output(self.hidden(features).relu())
        return scores.squeeze(-1)


@lru_cache(maxsize=1)
def load_tagger(readout: Tagging, device: str) -> Tagger:
    weights = safetensors.torch.load(readout.head)
    hidden, inputs = weights["hidden.weight"].shape
    tagger = Tagger(weights["layers"], inputs, hidden)
    tagger.load_state_dict(weights)
    return tagger.to(device)
