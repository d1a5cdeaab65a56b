"""The questions that members ask, and the interfaces of what answers them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from committee.events import Question
from committee.statements import Finding, Span
from evidence_store.decision import Case
from farm.config.committees import AssessorConfig
from farm.engines.base import ModelSpec
from farm.engines.jobs import Job
from farm.engines.steps import Steps, at_once
from farm.inputs.rows import Row
from farm.judging.assessment import Assessment, Variant
from farm.judging.reading.scorers import Look, Scores
from farm.judging.reading.task import Task
from farm.judging.table import JudgmentRow
from farm.text.windows import Window

Screened = tuple[Span, ...] | str
"""What the screen set aside in a snapshot, or why it failed."""


class SeatQuestion(NamedTuple):
    seat: int
    question: Question
    variant: Variant = "clean"


class PromptSet(NamedTuple):
    """A question, with one job for each window of its evidence that a model has to read."""

    question: Question
    windows: tuple[Window, ...] = ()
    jobs: tuple[Job, ...] = ()
    has_evidence: bool = True
    task: Task | None = None
    looks: tuple[Look, ...] = ()
    """Under a policy with grounding, these take the place of `windows`."""
    unreadable: Finding | None = None
    scored: tuple[Scores, ...] = ()
    """Of the first looks, where they are known."""


class Judge:
    """Answers the questions of a run's members. One that needs the runner's models has its own `asking`."""

    def assess(self, asked: Sequence[SeatQuestion]) -> list[Assessment]:
        raise NotImplementedError

    def asking(self, asked: Sequence[SeatQuestion]) -> Steps[list[Assessment]]:
        return at_once(self.assess(asked))

    def work_in(self, rows: Iterable[Row]) -> float:
        """What the jobs for these rows will count for in the progress."""
        return 0

    def other_judgments(self) -> Iterable[JudgmentRow]:
        """What the run should keep beside the answers that its members asked for."""
        return ()


class Assessor:
    """What stands behind one seat: a model, a recording or a server."""

    spec: ModelSpec | None = None
    """The model that it asks, if it asks one."""
    fingerprint: str | None = None
    """Names that model and how it is asked, which is what a calibration is fitted for."""
    recording_hash: bytes | None = None
    """Names what it answers from, where the roster does not."""

    goes_by_id = False
    """It finds its answer by the claim's id alone."""

    def __init__(self, config: AssessorConfig) -> None:
        self.config = config

    def reads_sentences(self, first: Case | None) -> bool:
        """Whether it can judge the response with this first sentence a sentence at a time; or with None, any."""
        return True

    def was_trained_on(self, claim_text: str) -> bool:
        """Whether it is known to have learnt from this claim, so that a score on it would flatter it."""
        return False

    def recall(self, question: Question, variant: Variant) -> Assessment:
        """The uncalibrated answer of one that has no model."""
        raise NotImplementedError

    def pinned(self) -> AssessorConfig:
        """Its entry with a commit for a revision and whole paths, so that it means the same in any folder."""
        return self.config
