"""An engine for benchmarks of everything but the models. It makes its answers up, at a given speed."""

import fcntl
import math
import os
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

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
RATE_FILE = "flops"
"""In the home, so that the cards' speed can change between runs. With 0 they answer at once."""
_DISSENTING_ONE_IN, _CONTRADICTED_ONE_IN = 8, 16
_CONTRADICTED = tuple(map(math.log, (0.01, 0.97, 0.01, 0.01)))
_SUPPORTED = tuple(map(math.log, (0.97, 0.01, 0.01, 0.01)))
_EMBEDDING = (384**-0.5,) * 384

ENGINES[SIMULATED] = EngineEntry(
    Source.LOCAL, f"{__name__}:SimulatedEngine", automatic_on=("cuda",), is_for_large_models=True
)


class SimulatedActor(EngineActor):
    """Ray imports this module to make one, and so the actor's process knows the engine too."""


class SimulatedEngine:
    def __init__(self, spec: ModelSpec, folder: Path, budget: DeviceBudget) -> None:
        layers = spec.adapter.layers if spec.adapter else None
        self._flops_a_token = 2 * read_profile(folder, layers, embeds=spec.kind == "embedding").active_parameters
        # The models of one card share its time.
        self._card = Path(os.environ["ASTRAL_HOME"], f"card-{os.environ.get('CUDA_VISIBLE_DEVICES')}")

    def run(self, prompts: Sequence[Prompt], readout: Readout) -> list[Judgment]:
        if rate := float(self._card.with_name(RATE_FILE).read_text()):
            with self._card.open("w") as card:
                # It wakes as soon as the card is free, where a lock that polls would leave the card idle.
                fcntl.flock(card, fcntl.LOCK_EX)
                time.sleep(self._flops_a_token / rate * sum(len(prompt.token_ids) for prompt in prompts))
        match readout:
            case Tagging():
                return [Judgment((-9.0,) * len(prompt.token_ids)) for prompt in prompts]
            case Embedding():
                return [Judgment(_EMBEDDING)] * len(prompts)
            case Sentences():
                return list(map(_by_sentence, prompts))
            case Labels(ids):
                yes, no = (
                    Judgment(tuple(math.log(0.9 if at == top else 0.01) for at in ids)) for top in (ids[0], ids[-1])
                )
                return [yes if len(prompt.token_ids) % _DISSENTING_ONE_IN else no for prompt in prompts]
        raise TypeError("it writes no replies")


def _by_sentence(prompt: Prompt) -> Judgment:
    """It goes by a sentence's length in tokens, so members with different tokenizers disagree and need triage."""
    lengths = [end - start for start, end in pairwise(prompt.sentences)]
    classes = (_SUPPORTED if length % _CONTRADICTED_ONE_IN else _CONTRADICTED for length in lengths)
    return Judgment(sum(classes, ()), quotes=(0,) * QUOTES * len(lengths))
