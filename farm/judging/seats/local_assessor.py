"""The assessor of a local model. Its rows are read in the model's actor, so that this work grows with the cluster."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

import cbor2

from evidence_store.hashing import digest
from farm.cluster.hardware import Device
from farm.config.calibration import Calibration, claim_mark
from farm.config.committees import AssessorConfig
from farm.config.policies import Inference, current_method
from farm.engines.base import ModelSpec
from farm.engines.jobs import Assignment, Job, Routine
from farm.engines.prompts.tokenizing import Tokenizer
from farm.engines.steps import Steps
from farm.judging.assessment import Assessment
from farm.judging.models import LocalModel, resolve_model
from farm.judging.seats.model_assessor import ModelAssessor, Reader, Weighed


class LocalAssessor(ModelAssessor):
    def __init__(self, config: AssessorConfig, folder: Path, inference: Inference, devices: Sequence[Device]) -> None:
        model = self.model = resolve_model(config, folder, devices, adapted=inference.grounding is not None)
        super().__init__(config, model, inference)
        self._folder, self._marks = folder, model.head.marks if model.head else frozenset()
        self.parameters = model.profile.active_parameters
        own = {name: getattr(model, name) for name in ("named_classes", "own_prompt", "least_label_mass")}
        # What the helpers find is part of each assignment, so another screen or retriever spoils no entry of the cache.
        asking = inference.model_dump(exclude={"screen", "sentences", "calibrated"})
        self._routine = Routine(
            digest("astral/reading", (current_method(), asking, own, sorted(config.languages), model.spec.context)),
            partial(_InActor, partial(LocalModel, profile=model.profile, **own), inference, config.languages),
        )

    def weigh(
        self, assignments: Sequence[Assignment], work: Sequence[float], calibration: Calibration | None
    ) -> Steps[Sequence[Weighed]]:
        jobs = [Job(self.spec, each, self._routine, its) for each, its in zip(assignments, work, strict=True)]
        answers = yield jobs

        def unpacked(job: Job, cited: int | None) -> Weighed:
            if not isinstance(answer := answers[job.key], bytes):
                return str(answer)
            return [Assessment.unpacked(it, cited, calibration) for it in cbor2.loads(answer)] if answer else ()

        return [unpacked(job, each.cited) for job, each in zip(jobs, assignments, strict=True)]

    def was_trained_on(self, claim_text: str) -> bool:
        return claim_mark(claim_text) in self._marks

    def pinned(self) -> AssessorConfig:
        # A folder's revision is the hash of its files, which a committee file cannot ask for.
        commit = {} if Path(self.spec.model).is_absolute() else {"revision": self.spec.revision}
        adapter = {"adapter_hash": self.spec.adapter.hash.hex()} if self.spec.adapter else {}
        return self.config.anchored(self._folder).model_copy(update={"model": self.spec.model, **commit, **adapter})


class _InActor:
    """The other half, which is made in the actor and uses the tokenizer there."""

    def __init__(
        self,
        model: Callable[..., LocalModel],
        inference: Inference,
        languages: Collection[str],
        spec: ModelSpec,
        tokenizer: Tokenizer,
    ) -> None:
        self._reader = Reader(model(spec=spec, load_tokenizer=lambda: tokenizer), inference, languages)

    def __call__(self, assignments: Sequence[Assignment]) -> Steps[list[bytes]]:
        rows = yield from self._reader.read(assignments)
        return [cbor2.dumps([each.packed for each in row]) if row else b"" for row in rows]
