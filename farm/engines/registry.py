"""The one table of engines. To add one, write its file and give it a line in `ENGINES`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_args

from farm.engines.base import DeviceBudget, DeviceKind, Engine, ModelKind, ModelSpec


class Source(IntEnum):
    """Where a seat's judgments come from. Seats are opened in this order, so that a bad file costs no download."""

    RECORDING = auto()
    SERVER = auto()
    """Another operator's `astral serve`, which holds the key too."""
    ENDPOINT = auto()
    LOCAL = auto()
    """A Ray actor, on this machine or its cluster."""


@dataclass(frozen=True)
class EngineEntry:
    """The fields after `loader` are for local engines."""

    source: Source
    loader: str = ""
    """As `module:name`. It makes an `Engine` or an `EndpointEngine`, and is imported only when it is needed."""
    package: str = ""
    """The library that must be installed."""
    kinds: tuple[ModelKind, ...] = get_args(ModelKind)
    automatic_on: tuple[DeviceKind, ...] = ()
    """The devices on which `auto` prefers it to the reference engine."""
    has_int8: bool = False
    is_for_large_models: bool = False
    """It runs quantised checkpoints, and divides a model between GPUs."""
    compiles_kernels: bool = False
    """On a GPU it needs a C compiler and Python's headers."""
    least_capability: float = 0
    """The compute capability of the oldest card that it has kernels for."""
    fp8_from: float = math.inf
    """The same for the `fp8` precision."""


AUTO, REFERENCE, RECORDED, SERVED = "auto", "torch", "recorded", "served"
ENGINES = {
    "vllm": EngineEntry(
        Source.LOCAL,
        "farm.engines.vllm_engine:VllmEngine",
        "vllm",
        ("chat",),
        ("cuda",),
        is_for_large_models=True,
        compiles_kernels=True,
        least_capability=7.5,
        fp8_from=8.9,
    ),
    REFERENCE: EngineEntry(Source.LOCAL, "farm.engines.torch_engine:TorchEngine.load", "torch", has_int8=True),
    "openai": EngineEntry(Source.ENDPOINT, "farm.engines.endpoints.openai_engine:OpenAIEngine"),
    RECORDED: EngineEntry(Source.RECORDING),
    SERVED: EngineEntry(Source.SERVER),
}


def engine_names() -> list[str]:
    """Those that a committee file can give."""
    return [AUTO, *ENGINES]


def installed_engines() -> tuple[str, ...]:
    """The local engines that this process could load."""
    local = ((name, it.package) for name, it in ENGINES.items() if it.source is Source.LOCAL)
    return tuple(name for name, package in local if not package or find_spec(package))


def engine_loader(name: str) -> Callable[..., Any]:
    loader: Callable[..., Any] = resolve_name(ENGINES[name].loader)
    return loader


def model_folder(spec: ModelSpec) -> Path:
    """With the weights."""
    # This brings in the hub's client, which reading a committee file does without.
    from farm.engines.checkpoints.cutting import weights_folder

    return weights_folder(spec)


def load_engine(spec: ModelSpec, budget: DeviceBudget, folder: Path | None = None) -> Engine:
    engine: Engine = engine_loader(spec.engine)(spec, folder or model_folder(spec), budget)
    return engine
