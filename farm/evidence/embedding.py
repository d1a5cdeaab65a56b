"""The vectors by which passages are found by meaning. The model is small, and runs in this process, on the CPU."""

import os
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from farm.config.policies import Grounding, PolicyFile, load_policy
from farm.engines.base import DeviceBudget, Embedding, Engine, Text

if TYPE_CHECKING:
    from farm.judging.models import LocalModel

Vectors = NDArray[np.float16]
_MOST_TOKENS = 256
# oneDNN and torch each keep a kernel for a thousand shapes. Every document has its own, so they would fill a gigabyte.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128", "LRU_CACHE_CAPACITY": "128"}


class Embedder:
    """Any thread may call it. It takes one call at a time, on all the cores."""

    def __init__(self, settings: Grounding) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self.name = f"{settings.retriever}@{settings.revision}"

    def embed(self, texts: Sequence[str]) -> Vectors:
        with self._lock:
            model, engine = self._loaded
            prompts = model.tokenizer.encode([Text("whole", (text,)) for text in texts], _MOST_TOKENS)
            return np.array([each.logprobs for each in engine.run(prompts, Embedding())], np.float16)

    @cached_property
    def _loaded(self) -> "tuple[LocalModel, Engine]":
        from farm.cluster.hardware import main_memory
        from farm.engines.registry import load_engine
        from farm.judging.helpers.retrieval import retrieving_model

        for name, capacity in _KERNEL_CACHES.items():
            os.environ.setdefault(name, capacity)
        model = retrieving_model(self._settings, [device := main_memory()])
        return model, load_engine(model.spec, DeviceBudget(threads=device.cores))


_EMBEDDERS: dict[str, Embedder] = {}


def embedder_for(policy: PolicyFile) -> Embedder:
    """A process loads each model once. A policy that has no retriever borrows the default's."""
    settings = policy.inference.grounding or load_policy("default").inference.grounding
    assert settings is not None
    embedder = Embedder(settings)
    return _EMBEDDERS.setdefault(embedder.name, embedder)
