"""What runs inside a Ray actor: one engine with one model."""

import os
import time
from collections.abc import Sequence

from farm.engines.base import Allowance, Judgment, ModelSpec, Prompt, Readout
from farm.engines.loading import engine_class, load_engine


class Host:
    def __init__(self, spec: ModelSpec, allowance: Allowance) -> None:
        self._spec = spec
        self._allowance = allowance
        # Torch and vLLM size their thread pools as they are imported.
        os.environ["OMP_NUM_THREADS"] = str(allowance.threads)
        engine_class(spec)

    def load(self) -> None:
        self._engine = load_engine(self._spec, self._allowance)

    def run(self, prompts: Sequence[Prompt], readout: Readout) -> tuple[list[Judgment], float]:
        """The judgments, and the seconds that they took."""
        started = time.perf_counter()
        return self._engine.run(prompts, readout), time.perf_counter() - started
