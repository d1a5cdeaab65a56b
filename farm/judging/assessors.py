"""The assessors behind a committee's seats, models and recordings alike."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from committee.events import Question
from evidence_store.hashing import digest, hash_bytes
from farm.cluster.connection import Cluster
from farm.config.calibration import Calibration
from farm.config.committees import AssessorConfig, CommitteeConfig
from farm.config.policies import Inference
from farm.engines.base import ModelSpec
from farm.judging.assessment import Assessment
from farm.judging.recorded import Recording, open_recording
from farm.judging.table import Variant
from farm.progress import Reporter

if TYPE_CHECKING:
    from farm.judging.runner import ModelRunner


class SeatQuestion(NamedTuple):
    seat: int
    question: Question
    variant: Variant = "clean"


class Assessors:
    def __init__(self, committee: CommitteeConfig, inference: Inference, cluster: Cluster, reporter: Reporter) -> None:
        self.committee = committee
        self._inference = inference
        self.calibrations: dict[int, Calibration] = {}
        self.specs: dict[int, ModelSpec] = {}
        self.recording_hashes: dict[int, bytes] = {}
        self._recordings: dict[int, Recording] = {}
        self._models: ModelRunner | None = None
        for seat, assessor in enumerate(committee.assessors):
            if assessor.path is not None:
                path, name = committee.folder / assessor.path, assessor.recorded_as or assessor.name
                self._recordings[seat] = open_recording(path, name)
                self.recording_hashes[seat] = hash_bytes(name.encode() + hash_bytes(path.read_bytes()))
        self.served = {seat: each for seat, each in enumerate(committee.assessors) if each.engine == "served"}
        if len(self._recordings) + len(self.served) < len(committee.assessors):
            self._seat_models(inference, cluster, reporter)

    def _seat_models(self, inference: Inference, cluster: Cluster, reporter: Reporter) -> None:
        # These bring in torch, which a committee of recordings does without.
        from farm.judging.endpoints import open_endpoint
        from farm.judging.models import resolve_model
        from farm.judging.runner import ModelRunner

        models = {
            seat: resolve_model(assessor, self.committee.folder, cluster.devices)
            if assessor.runs_here
            else open_endpoint(assessor)
            for seat, assessor in enumerate(self.committee.assessors)
            if seat not in self._recordings and seat not in self.served
        }
        self.specs = {seat: model.spec for seat, model in models.items()}
        self._models = ModelRunner(models, inference, cluster, reporter)

    @property
    def inferred(self) -> int:
        """How many prompts were not in the cache."""
        return 0 if self._models is None else self._models.inferred

    @property
    def loads(self) -> int:
        return 0 if self._models is None else self._models.pool.loads

    def fingerprint(self, seat: int) -> str | None:
        """Names a seat's model and how it is asked, which is what a calibration is fitted for."""
        if (spec := self.specs.get(seat)) is None:
            return None
        return digest("astral/asking", (spec.revision, self._inference.asking(spec.kind))).hex()[:16]

    def pinned_assessors(self) -> list[AssessorConfig]:
        """The committee with commits for revisions and whole paths, so that it means the same anywhere here."""
        pinned = []
        for seat, assessor in enumerate(self.committee.assessors):
            if (spec := self.specs.get(seat)) is None:
                fixed = {"path": str((self.committee.folder / (assessor.path or "")).resolve())}
            else:
                has_commit = assessor.runs_here and not Path(spec.model).is_absolute()
                fixed = {"model": spec.model} | ({"revision": spec.revision} if has_commit else {})
            calibration = self.calibrations.get(seat, assessor.calibration)
            pinned.append(assessor.model_copy(update=fixed | {"calibration": calibration}))
        return pinned

    def answer(self, asked: Sequence[SeatQuestion]) -> list[Assessment]:
        for_models = [(seat, question) for seat, question, _ in asked if seat not in self._recordings]
        inferred = iter(() if self._models is None else self._models.answer(for_models))
        assessments = []
        for seat, question, variant in asked:
            raw = self._recordings[seat].find(question, variant) if seat in self._recordings else next(inferred)
            assessments.append(raw.calibrated(question, self.calibrations[seat]) if seat in self.calibrations else raw)
        return assessments

    def forget_failures(self) -> None:
        """For a panel that outlives one command."""
        if self._models is not None:
            self._models.failures.clear()

    def warm(self) -> None:
        if self._models is not None:
            self._models.pool.warm()

    def close(self) -> None:
        if self._models is not None:
            self._models.close()
