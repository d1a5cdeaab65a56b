"""The one interface behind every seat, which local models, endpoints and recordings each implement."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from committee.events import Question
from committee.statements import Finding, Span
from evidence_store.decision import Case
from farm.config.committees import AssessorConfig
from farm.engines.base import ModelSpec
from farm.engines.jobs import Job, TimedJudgment
from farm.judging.assessment import Assessment, Variant
from farm.judging.scorers import Look
from farm.judging.task import Task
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
    task: Task | None = None
    looks: tuple[Look, ...] = ()
    """Under a policy with grounding, these take the place of `windows`."""
    unreadable: Finding | None = None


class Assessor(ABC):
    """Answers a question in steps, so that the jobs of all seats can run together between them."""

    spec: ModelSpec | None = None
    """The model that it asks, if it asks one."""
    fingerprint: str | None = None
    """Names that model and how it is asked, which is what a calibration is fitted for."""
    recording_hash: bytes | None = None
    """Names what it answers from, where the roster does not."""

    triages_on_all_evidence = False
    """It cannot weigh a cited passage alone, since it cannot tell a contradiction from silence."""
    goes_by_id = False
    """It finds its answer by the claim's id alone."""

    def __init__(self, config: AssessorConfig) -> None:
        self.config = config

    def reads_sentences(self, first: Case | None) -> bool:
        """Whether it can judge the response with this first sentence a sentence at a time; or with None, any."""
        return True

    def is_outgrown_by(self, task: Task) -> bool:
        """Whether the retriever has to choose what it reads."""
        return False

    def was_trained_on(self, claim_text: str) -> bool:
        """Whether it is known to have learnt from this claim, so that a score on it would flatter it."""
        return False

    def prepare(self, question: Question, variant: Variant, screened: Screened, task: Task | None) -> PromptSet:
        """The jobs that the answer needs. By default it needs none."""
        return PromptSet(question, variant)

    def follow_up(self, prompts: PromptSet, judgments: Sequence[TimedJudgment | str]) -> PromptSet:
        """The same, with any further jobs that these judgments call for. By default they call for none."""
        return prompts

    @abstractmethod
    def conclude(self, prompts: PromptSet, judgments: Sequence[TimedJudgment | str]) -> Assessment:
        """The uncalibrated answer. Each job has a judgment, or a string that says why its engine failed."""

    def pinned(self) -> AssessorConfig:
        """Its entry with a commit for a revision and whole paths, so that it means the same in any folder."""
        return self.config
