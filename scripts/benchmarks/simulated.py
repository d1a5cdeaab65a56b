"""An engine for benchmarks of everything but the models. It makes its answers up, at a given speed."""

import math
import os
import time
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from farm.cluster.actor import EngineActor
from farm.engines.base import (
    QUOTES,
    DeviceBudget,
    Embedding,
    Judgment,
    Labels,
    ModelSpec,
    Prompt,
    Readout,
    Sentences,
    Tagging,
)
from farm.engines.checkpoints.profile import read_profile
from farm.engines.registry import ENGINES, EngineEntry, Source

SIMULATED = "simulated"
RATE_VARIABLE = "ASTRAL_SIMULATED_FLOPS"
_DISSENTING_ONE_IN = 8
_SUPPORTED = tuple(map(math.log, (0.97, 0.01, 0.01, 0.01)))
_EMBEDDING = (384**-0.5,) * 384

ENGINES[SIMULATED] = EngineEntry(
    Source.LOCAL, f"{__name__}:SimulatedEngine", automatic_on=("cuda",), is_for_large_models=True
)


class SimulatedActor(EngineActor):
    """Ray imports this module to make one, and so the actor's process knows the engine too."""


class SimulatedEngine:
    def __init__(self, spec: ModelSpec, folder: Path, budget: DeviceBudget) -> None:
        self._seconds_a_token = 0.0
        if rate := float(os.environ.get(RATE_VARIABLE, 0)):
            layers = spec.adapter.layers if spec.adapter else None
            profile = read_profile(folder, layers, embeds=spec.kind == "embedding")
            self._seconds_a_token = 2 * profile.active_parameters / rate
        # The models of one card share its time.
        self._card = FileLock(Path(os.environ["ASTRAL_HOME"], f"card-{os.environ.get('CUDA_VISIBLE_DEVICES')}"))

    def run(self, prompts: Sequence[Prompt], readout: Readout) -> list[Judgment]:
        if self._seconds_a_token:
            with self._card.acquire(poll_interval=0.005):
                time.sleep(self._seconds_a_token * sum(len(prompt.token_ids) for prompt in prompts))
        match readout:
            case Tagging():
                return [Judgment((-9.0,) * len(prompt.token_ids)) for prompt in prompts]
            case Embedding():
                return [Judgment(_EMBEDDING)] * len(prompts)
            case Sentences():
                counts = (len(prompt.sentences) - 1 for prompt in prompts)
                return [Judgment(_SUPPORTED * count, quotes=(0,) * QUOTES * count) for count in counts]
            case Labels(ids):
                yes, no = (
                    Judgment(tuple(math.log(0.9 if at == top else 0.01) for at in ids)) for top in (ids[0], ids[-1])
                )
                return [yes if len(prompt.token_ids) % _DISSENTING_ONE_IN else no for prompt in prompts]
        raise TypeError("it writes no replies")
