"""What runs inside a Ray actor: one engine with one model."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_cache_path

from farm.engines.base import DeviceBudget, Judgment, ModelSpec, Prompt, Readout
from farm.engines.hub import pinned_revision
from farm.engines.registry import engine_loader, load_engine


class EngineActor:
    def __init__(self, spec: ModelSpec, budget: DeviceBudget) -> None:
        self._spec = spec
        self._budget = budget
        # Torch and vLLM size their thread pools as they are imported.
        os.environ["OMP_NUM_THREADS"] = str(budget.threads)
        engine_loader(spec.engine)
        self._copy: Path | None = None

    def has_copy(self) -> bool:
        """For a model folder that is on another machine: whether this node has these very files."""
        self._copy = user_cache_path("astral-farm") / "models" / self._spec.revision
        return pinned_revision(self._spec.model, self._copy) == self._spec.revision

    def receive(self, name: str, offset: int, data: bytes) -> None:
        assert self._copy is not None
        self._copy.mkdir(parents=True, exist_ok=True)
        (self._copy / name).touch()
        with (self._copy / name).open("r+b") as file:
            file.seek(offset)
            file.write(data)

    def load(self) -> None:
        self._engine = load_engine(self._spec, self._budget, self._copy)

    def run(self, prompts: Sequence[Prompt], readout: Readout) -> tuple[list[Judgment], float]:
        """The judgments, and the seconds that they took."""
        started = time.perf_counter()
        return self._engine.run(prompts, readout), time.perf_counter() - started
