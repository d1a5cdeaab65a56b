"""What runs inside a Ray actor: one engine with one model."""

import gc
import os
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from platformdirs import user_cache_path

from farm.cluster.batches import assignments_in, batch_of_scores
from farm.cluster.recent import RecentJudgments
from farm.engines.base import DeviceBudget, ModelSpec, Prompt, Readout
from farm.engines.checkpoints.hub import pinned_revision
from farm.engines.jobs import Routine, TimedJudgment
from farm.engines.registry import engine_loader, load_engine, model_folder
from farm.engines.steps import finish

if TYPE_CHECKING:
    from farm.engines.prompts.reading import TextEngine

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class EngineActor:
    def __init__(self, spec: ModelSpec, budget: DeviceBudget, cards: Sequence[str] = ()) -> None:
        """`cards` names the GPUs of a model that is divided. Ray gives an actor only the first."""
        if cards:
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(cards)
        self._spec = spec
        self._budget = budget
        # Torch, vLLM and the tokenizers size their thread pools as they are imported.
        os.environ["OMP_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = str(budget.threads)
        # Importing them makes a million objects that live for good, which the collector would walk again and again.
        gc.disable()
        engine_loader(spec.engine)
        gc.freeze()
        gc.enable()
        # Reading rows makes many small objects and no cycles.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        self._copy: Path | None = None
        self._routines: dict[Routine, Any] = {}
        self._recent = RecentJudgments(self.run)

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
        self._folder = self._copy or model_folder(self._spec)
        self._engine = load_engine(self._spec, self._budget, self._folder)

    def run(self, prompts: Sequence[Any], readout: Readout) -> list[TimedJudgment]:
        """The prompts are all texts, or all token ids."""
        engine = self._engine if isinstance(prompts[0], Prompt) else self._text_engine
        started = time.perf_counter()
        judgments = engine.run(prompts, readout)
        seconds_a_token = (time.perf_counter() - started) / sum(each.tokens or 1 for each in judgments)
        return [TimedJudgment(each, seconds_a_token * (each.tokens or 1)) for each in judgments]

    def read(self, tasks: pa.RecordBatch, routine: Routine) -> tuple[pa.RecordBatch, int, int]:
        """The scores of each row, and the prompts and the tokens that they took."""
        if routine not in self._routines:
            self._routines[routine] = routine.start(self._spec, self._text_engine.tokenizer)
        self._recent.prompts = self._recent.tokens = 0
        scores = finish(self._routines[routine](assignments_in(tasks)), self._recent.infer)
        return batch_of_scores(scores), self._recent.prompts, self._recent.tokens

    @cached_property
    def _text_engine(self) -> "TextEngine":
        from farm.engines.prompts.reading import text_engine

        return text_engine(self._spec, self._engine, self._folder)
