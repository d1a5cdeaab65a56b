"""The assessor of a seat that has a model, wherever that runs."""

from collections.abc import Collection, Sequence

from evidence_store.hashing import digest
from farm.config.calibration import Calibration
from farm.config.committees import AssessorConfig
from farm.config.policies import Inference
from farm.engines.base import ModelSpec
from farm.engines.jobs import Assignment, Judgments, TimedJudgment
from farm.engines.steps import Steps
from farm.judging.assessment import Assessment
from farm.judging.base import Assessor, PromptSet
from farm.judging.reading.asking import LanguageModel, finds_contradictions
from farm.judging.reading.assignments import questions_of, set_aside_in, task_of
from farm.judging.reading.grounding import GroundedReader
from farm.judging.reading.prompting import Prompter

Weighed = Sequence[Assessment] | str
"""An assessment for each position of an assignment, or why its engine failed.

There are none if the evidence outgrows the model and the retriever has yet to rank it.
"""
# An endpoint's size is unknown, and matters only to the estimate of the time that is left.
_NOMINAL_PARAMETERS = 10**9


class Reader:
    """Puts assignments to one model, and turns its judgments into uncalibrated assessments."""

    def __init__(self, model: LanguageModel, inference: Inference, languages: Collection[str]) -> None:
        self.method = GroundedReader(model, inference, languages) if inference.grounding else Prompter(model, inference)

    def first_prompts(self, assignment: Assignment) -> list[PromptSet]:
        if isinstance(method := self.method, Prompter):
            return [method.ask(question, set_aside_in(assignment)) for question in questions_of(assignment)]
        if (task := task_of(assignment)).relevance is None and method.is_outgrown_by(task):
            return []
        return [method.ask(question, task) for question in questions_of(assignment)]

    def read(self, assignments: Sequence[Assignment], work: float = 0) -> Steps[list[list[Assessment]]]:
        """`work` is shared out between the jobs of the first pass."""
        method, asked = self.method, list(map(self.first_prompts, assignments))
        jobs = {job.key: job for row in asked for prompts in row for job in prompts.jobs}
        for job in jobs.values():
            job.work = work / len(jobs)
        if isinstance(method, Prompter):
            judgments = yield list(jobs.values())
        else:
            foreseen = {job.key: job for row in asked for prompts in row for job in method.foreseen(prompts)}
            judgments = yield list((foreseen | jobs).values())
            asked = [[method.look_closer(it, _answers(it, judgments)) for it in row] for row in asked]
            closer = [job for row in asked for prompts in row for job in prompts.jobs if job.key not in judgments]
            judgments = judgments | (yield closer)
        return [[method.conclude(it, _answers(it, judgments)) for it in row] for row in asked]


def _answers(prompts: PromptSet, judgments: Judgments) -> list[TimedJudgment | str]:
    return [answer for job in prompts.jobs if not isinstance(answer := judgments[job.key], bytes)]


class ModelAssessor(Assessor):
    """It reads in this process, and sends its model the prompts."""

    spec: ModelSpec
    parameters = _NOMINAL_PARAMETERS

    def __init__(self, config: AssessorConfig, model: LanguageModel, inference: Inference) -> None:
        super().__init__(config)
        spec = self.spec = model.spec
        asking = inference.asking(spec.kind) if spec.adapter is None else spec.adapter.hash
        own = [model.own_prompt, config.classes, spec.thinking_tokens]
        self.fingerprint = digest("astral/asking", (spec.revision, asking, *(own if any(own) else ()))).hex()[:16]
        self.triages_on_all_evidence = not finds_contradictions(model)
        """It cannot weigh a cited passage alone, since it cannot tell a contradiction from silence."""
        self.reader = Reader(model, inference, config.languages)

    def weigh(
        self, assignments: Sequence[Assignment], work: Sequence[float], calibration: Calibration | None
    ) -> Steps[Sequence[Weighed]]:
        """`work` is what each assignment counts for in the progress of the whole."""
        rows = yield from self.reader.read(assignments, sum(work))
        return [
            [raw.calibrated(assignment.cited, calibration) for raw in row]
            for assignment, row in zip(assignments, rows, strict=True)
        ]
