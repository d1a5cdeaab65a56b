"""Puts an adapter's layer in place of a model's own output layer."""

from typing import Any

import safetensors.torch
import torch

from farm.engines.base import Adapter, ModelKind


class _FirstToken(torch.nn.Module):
    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return hidden[:, 0]


def replace_head(model: Any, kind: ModelKind, adapter: Adapter) -> None:
    """The model was loaded with only the layers below the adapter. Its labels become the adapter's classes."""
    weights = safetensors.torch.load(adapter.weights)
    classes, width = weights["weight"].shape
    head = torch.nn.Linear(width, classes)
    head.load_state_dict(weights)
    head.to(model.device)
    if kind == "nli":
        model.pooler, model.classifier = _FirstToken(), head
        return
    model.set_output_embeddings(head)
    # Granite divides its logits by this, and the adapter was fitted without it.
    model.config.logits_scaling = 1
