"""One member on the `torch` engine, against plain transformers."""

from collections.abc import Sequence
from pathlib import Path

from committee.events import Question
from committee.policy import millionths
from committee.statements import attestation_of
from evidence_store.response import Response
from farm.bench.peers import on_engine, on_transformers
from farm.bench.ratios import Ratio, alone
from farm.cluster.hardware import Device
from farm.cluster.placement import plan
from farm.config.committees import AssessorConfig
from farm.config.policies import load_policy
from farm.engines.base import DeviceBudget, Judgment, Prompt, Readout
from farm.engines.jobs import Job, Routine, TimedJudgment
from farm.engines.registry import REFERENCE
from farm.errors import InputError
from farm.inputs.reading import Claims
from farm.inputs.rows import case_of
from farm.judging.assessment import Assessment
from farm.judging.base import PromptSet
from farm.judging.models import LocalModel, resolve_model
from farm.judging.reading.grounding import GroundedReader
from farm.judging.reading.segments import segments_of
from farm.judging.reading.task import Task
from farm.text.languages import ANY
from farm.text.splitting import spans_of


class ModelBench:
    """One assessor's model, on attestations."""

    def __init__(self, assessor: AssessorConfig, folder: Path, devices: Sequence[Device], claims: Claims) -> None:
        self._assessor, self._folder, self._devices, self._claims = assessor, folder, devices[:1], claims
        self._default = load_policy("default")

    def against_transformers(self) -> Ratio:
        model = resolve_model(self._assessor.model_copy(update={"engine": REFERENCE}), self._folder, self._devices)
        (reader, asked), budget = self._attestations(model), self._budget(model)
        expected, theirs = alone(on_transformers, model.spec, budget, *_encoded(model, _jobs(asked)))
        found, ours = alone(on_engine, model.spec, budget, *_encoded(model, _jobs(asked)))
        pairs = list(zip(asked, *(self._assessments(reader, asked, it) for it in (expected, found)), strict=True))
        kept = sum(self._vote(it.question, one) == self._vote(it.question, other) for it, one, other in pairs)
        if not (voted := [(one, other) for _, one, other in pairs if one.opinion and other.opinion]):
            raise InputError(f"{self._assessor.name} gave no vote on any row, so there is nothing to compare")
        gap = max(abs((one.support or 0) - (other.support or 0)) for one, other in voted)
        note = f"{kept} of {len(pairs)} votes kept, and a probability moved by {gap:.3f} at most"
        what, rows = f"{self._assessor.name}: torch engine, {model.spec.precision}", len(self._claims.rows)
        return Ratio(what, "plain transformers", rows / ours.elapsed, rows / theirs.elapsed, "rows a second", note)

    def _budget(self, model: LocalModel) -> DeviceBudget:
        return plan([model.footprint], self._devices)[0].slots[0].budget

    def _attestations(self, model: LocalModel) -> tuple[GroundedReader, list[PromptSet]]:
        """What the `default` policy asks first, for the rows that fit the model's context."""
        reader, asked = GroundedReader(model, self._default.inference, [ANY]), list[PromptSet]()
        for row in self._claims.rows:
            if (whole := case_of(row, b"")) and row.content and not whole.defect(b""):
                cases = whole.in_sentences(Response(whole.text, spans_of(whole.text), row.content.question))
                if not reader.is_outgrown_by(task := Task.of(cases[0], segments_of(whole.snapshot, ()))):
                    asked += (reader.ask(Question(case), task) for case in cases[task.first :])
        if not any(each.jobs for each in asked):
            raise InputError(f"no row fits the context of {self._assessor.name}")
        return reader, asked

    def _assessments(
        self, reader: GroundedReader, asked: Sequence[PromptSet], judgments: Sequence[Judgment]
    ) -> list[Assessment]:
        by_key = {job.key: TimedJudgment(it, 0) for job, it in zip(_jobs(asked), judgments, strict=True)}
        return [reader.conclude(each, [by_key[job.key] for job in each.jobs]) for each in asked]

    def _vote(self, question: Question, raw: Assessment) -> object:
        """By the member's calibration, if it has one."""
        placed = raw.calibrated(question.passage, self._assessor.calibration)
        tau = millionths(self._default.rules.tau)
        return placed.unreadable if (it := placed.opinion) is None else attestation_of(it.yes, it.confidence, tau)


def _jobs(asked: Sequence[PromptSet]) -> list[Job]:
    return list({job.key: job for each in asked for job in each.jobs}.values())


def _encoded(model: LocalModel, jobs: Sequence[Job]) -> tuple[list[Prompt], Readout]:
    readout = jobs[0].readout
    assert not isinstance(readout, Routine)
    return model.tokenizer.prompts([job.prompt for job in jobs], with_cuts=True), readout
