"""The vectors by which passages are found by meaning. The model is small, and runs in this process, on the CPU."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from farm.config.policies import Grounding
from farm.engines.base import DeviceBudget, Embedding, Engine, Text

if TYPE_CHECKING:
    from farm.judging.models import LocalModel

Vectors = NDArray[np.float16]
_MOST_TOKENS = 256
# oneDNN and torch each keep a kernel for a thousand shapes. Every document has its own, so they would fill a gigabyte.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128", "LRU_CACHE_CAPACITY": "128"}


class Embedder:
    def __init__(self, settings: Grounding) -> None:
        self._settings = settings
        self.name = f"{settings.retriever}@{settings.revision}"

    def embed(self, texts: Sequence[str]) -> Vectors:
        model, engine = self._loaded
        prompts = model.tokenizer.encode([Text("whole", (text,)) for text in texts], _MOST_TOKENS)
        return np.array([each.logprobs for each in engine.run(prompts, Embedding())], np.float16)

    @cached_property
    def _loaded(self) -> "tuple[LocalModel, Engine]":
        from farm.cluster.hardware import main_memory
        from farm.engines.registry import load_engine
        from farm.judging.retrieval import retrieving_model

        for name, capacity in _KERNEL_CACHES.items():
            os.environ.setdefault(name, capacity)
        model = retrieving_model(self._settings, [device := main_memory()])
        return model, load_engine(model.spec, DeviceBudget(threads=device.cores))
