"""The assessor of a seat that has a model, wherever that runs."""

from collections.abc import Sequence

from committee.events import Question
from evidence_store.hashing import digest
from farm.config.committees import AssessorConfig
from farm.config.policies import Inference
from farm.engines.base import ModelSpec
from farm.engines.jobs import TimedJudgment
from farm.judging.asking import LanguageModel, finds_contradictions
from farm.judging.assessment import ENGINE_FAILED, Assessment, Variant
from farm.judging.base import Assessor, PromptSet, Screened
from farm.judging.grounding import GroundedReader
from farm.judging.prompting import Prompter
from farm.judging.task import Task


class ModelAssessor(Assessor):
    spec: ModelSpec

    def __init__(self, config: AssessorConfig, model: LanguageModel, inference: Inference) -> None:
        super().__init__(config)
        spec = self.spec = model.spec
        asking = inference.asking(spec.kind) if spec.adapter is None else spec.adapter.hash
        own = [model.own_prompt, config.classes, spec.thinking_tokens]
        self.fingerprint = digest("astral/asking", (spec.revision, asking, *(own if any(own) else ()))).hex()[:16]
        self.triages_on_all_evidence = inference.grounding is not None and not finds_contradictions(model)
        self._reader = (
            GroundedReader(model, inference, config.languages) if inference.grounding else Prompter(model, inference)
        )

    def is_outgrown_by(self, task: Task) -> bool:
        return isinstance(self._reader, GroundedReader) and self._reader.is_outgrown_by(task)

    def prepare(self, question: Question, variant: Variant, screened: Screened, task: Task | None) -> PromptSet:
        if isinstance(screened, str):
            return PromptSet(question, screened=screened)
        if not isinstance(self._reader, GroundedReader):
            return self._reader.ask(question, screened)
        assert task is not None
        if isinstance(task.relevance, str) and self.is_outgrown_by(task):
            return PromptSet(question, screened=task.relevance)
        return self._reader.ask(question, task)._replace(screened=screened)

    def follow_up(self, prompts: PromptSet, judgments: Sequence[TimedJudgment | str]) -> PromptSet:
        return self._reader.look_closer(prompts, judgments) if isinstance(self._reader, GroundedReader) else prompts

    def conclude(self, prompts: PromptSet, judgments: Sequence[TimedJudgment | str]) -> Assessment:
        if isinstance(prompts.screened, str):
            return Assessment.silent(f"{ENGINE_FAILED}: {prompts.screened}")
        assessment = self._reader.conclude(prompts, judgments)
        return assessment.setting_aside(prompts.screened if prompts.question.passage is None else ())
