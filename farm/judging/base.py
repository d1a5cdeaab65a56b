"""The one interface behind every seat, which local models, endpoints and recordings each implement."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from committee.events import Question
from committee.statements import Span
from farm.config.committees import AssessorConfig
from farm.engines.base import ModelSpec
from farm.engines.jobs import Job, TimedJudgment
from farm.judging.assessment import Assessment, Variant
from farm.judging.windows import Window

Screened = tuple[Span, ...] | str
"""What the screen set aside in a snapshot, or why it failed."""


class SeatQuestion(NamedTuple):
    seat: int
    question: Question
    variant: Variant = "clean"


class PromptSet(NamedTuple):
    """A question, with one job for each window of its evidence that a model has to read."""

    question: Question
    variant: Variant = "clean"
    windows: tuple[Window, ...] = ()
    jobs: tuple[Job, ...] = ()
    screened: Screened = ()
    has_evidence: bool = True


class Assessor(ABC):
    """Answers a question in two steps, so that the jobs of all seats can run together between them."""

    spec: ModelSpec | None = None
    """The model that it asks, if it asks one."""
    fingerprint: str | None = None
    """Names that model and how it is asked, which is what a calibration is fitted for."""
    recording_hash: bytes | None = None
    """Names what it answers from, where the roster does not."""

    def __init__(self, config: AssessorConfig) -> None:
        self.config = config

    def prepare(self, question: Question, variant: Variant, screened: Screened) -> PromptSet:
        """The jobs that the answer needs. By default it needs none."""
        return PromptSet(question, variant)

    @abstractmethod
    def conclude(self, prompts: PromptSet, judgments: Sequence[TimedJudgment | str]) -> Assessment:
        """The uncalibrated answer. Each job has a judgment, or a string that says why its engine failed."""

    def pinned(self) -> AssessorConfig:
        """Its entry with a commit for a revision and whole paths, so that it means the same in any folder."""
        return self.config
