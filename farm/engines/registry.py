"""Starts the engine that a spec names."""

from collections.abc import Callable
from pathlib import Path

from farm.engines.base import DeviceBudget, Engine, ModelSpec
from farm.engines.hub import fetch


def engine_loader(spec: ModelSpec) -> Callable[[ModelSpec, Path, DeviceBudget], Engine]:
    """Importing an engine takes seconds, and vLLM may not be installed."""
    if spec.engine == "vllm":
        from farm.engines.vllm_engine import VllmEngine

        return VllmEngine
    from farm.engines.torch_engine import TorchEngine

    return TorchEngine.load


def load_engine(spec: ModelSpec, budget: DeviceBudget, folder: Path | None = None) -> Engine:
    return engine_loader(spec)(spec, folder or fetch(spec.model, spec.revision, weights=True), budget)
