"""The benchmarks that run a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from committee.events import Question
from committee.policy import millionths
from committee.statements import attestation_of
from evidence_store.response import Response
from evidence_store.snapshot import Passage, Snapshot
from farm.bench.peers import on_engine, on_transformers
from farm.bench.ratios import Ratio, alone, cold_home, timed
from farm.claims.reading import Claims
from farm.claims.rows import Content, Row, case_of
from farm.claims.splitting import spans_of
from farm.cluster.connection import Cluster
from farm.cluster.placement import plan
from farm.config.committees import AssessorConfig, CommitteeConfig
from farm.config.policies import load_policy
from farm.coordinator.verifier import open_verifier
from farm.engines.base import DeviceBudget, Judgment, Prompt, Readout
from farm.engines.jobs import Job, Routine, TimedJudgment
from farm.engines.registry import REFERENCE
from farm.errors import InputError
from farm.judging.assessment import Assessment
from farm.judging.base import PromptSet
from farm.judging.grounding import GroundedReader
from farm.judging.languages import ANY
from farm.judging.models import LocalModel, resolve_model
from farm.judging.prompting import Prompter
from farm.judging.segments import segments_of
from farm.judging.task import Task
from farm.progress import Reporter

_RATE, _VLLM = "claims a second", "vllm"
_WARM_UP = Row("warm-up", "", Content("The kettle is hot.", Snapshot((Passage("The kettle has just boiled."),))))


class ModelBench:
    """One assessor's model, on attestations. A committee's members run one after another, so its time is their sum."""

    def __init__(
        self, assessor: AssessorConfig, committee: CommitteeConfig, claims: Claims, reporter: Reporter
    ) -> None:
        self._assessor, self._committee, self._claims, self._reporter = assessor, committee, claims, reporter
        self._default = load_policy("default")
        self._cases = [case for row in claims.rows if (case := case_of(row, b""))]
        with cold_home() as home:
            self._devices = Cluster(home).devices[:1]
        self._model = self._resolved(assessor.engine)

    @property
    def generates(self) -> bool:
        return self._model.spec.kind != "nli" and self._model.head is None and self._model.own_prompt is None

    @property
    def suits_vllm(self) -> bool:
        return self._model.spec.kind == "chat" and _VLLM in self._devices[0].engines

    def against_generation(self) -> Iterator[Ratio]:
        prompter = Prompter(self._model, load_policy("paper").inference)
        jobs = [job for case in self._cases for job in prompter.ask(Question(case)).jobs]
        replies, seconds = alone(
            on_transformers, self._model.spec, self._budget(self._model), *_encoded(self._model, jobs)
        )
        note = f"its replies average {fmean(len(reply.reply_ids) for reply in replies):.0f} tokens"
        ours, _ = self._farm_seconds(self._assessor, screens=True)
        yield self._rates(f"the farm, `default` policy, {self._model.spec.precision}", "generate", ours, seconds, note)

    def against_transformers(self) -> Iterator[Ratio]:
        model = self._resolved(REFERENCE)
        (reader, asked), budget = self._attestations(model), self._budget(model)
        expected, theirs = alone(on_transformers, model.spec, budget, *_encoded(model, _jobs(asked)))
        found, ours = alone(on_engine, model.spec, budget, *_encoded(model, _jobs(asked)))
        pairs = list(zip(asked, *(self._assessments(reader, asked, it) for it in (expected, found)), strict=True))
        kept = sum(self._vote(it.question, one) == self._vote(it.question, other) for it, one, other in pairs)
        gap = max(
            abs((one.support or 0) - (other.support or 0)) for _, one, other in pairs if one.opinion and other.opinion
        )
        note = f"{kept} of {len(pairs)} votes kept, and a probability moved by {gap:.3f} at most"
        yield self._rates(f"torch engine, {model.spec.precision}", "plain transformers", ours, theirs, note)

    def against_vllm(self) -> Iterator[Ratio]:
        on_torch, on_vllm = self._resolved(REFERENCE), self._resolved(_VLLM)
        asked = _encoded(on_vllm, _jobs(self._attestations(on_vllm)[1]))
        _, bare = alone(on_engine, on_vllm.spec, self._budget(on_vllm), *asked)
        _, ours = alone(on_engine, on_torch.spec, self._budget(on_torch), *asked)
        yield self._rates(f"torch engine, {on_torch.spec.precision}", f"vLLM, {on_vllm.spec.precision}", ours, bare)
        for screens, note in ((False, "the same prompts"), (True, "with the screen's model as well")):
            farm, inside = self._farm_seconds(self._assessor.model_copy(update={"engine": _VLLM}), screens=screens)
            # Unlike the ratio, this share does not move with the machine's speed between the two timings.
            share = f"{note}; {inside / farm:.1%} of its time is in vLLM"
            yield self._rates("the farm on vLLM", "bare LLM.generate", farm, bare, share)

    def _rates(self, what: str, against: str, ours: float, theirs: float, note: str = "") -> Ratio:
        claims = len(self._claims.rows)
        return Ratio(f"{self._assessor.name}: {what}", against, claims / ours, claims / theirs, _RATE, note)

    def _resolved(self, engine: str) -> LocalModel:
        return resolve_model(
            self._assessor.model_copy(update={"engine": engine}), self._committee.folder, self._devices
        )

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

    def _farm_seconds(self, assessor: AssessorConfig, *, screens: bool) -> tuple[float, float]:
        """All of `astral verify` after its start, and the part of that which the assessor's engine took."""
        changes = {"calibrated": False} | ({} if screens else {"screen": None})
        policy = self._default.model_copy(update={"inference": self._default.inference.model_copy(update=changes)})
        committee = replace(self._committee, assessors=(assessor,))
        with cold_home() as home, open_verifier(committee, policy, None, self._reporter) as verifier:
            verifier.verify(replace(self._claims, rows=(_WARM_UP,)), home / "warm")
            run, seconds = timed(lambda: verifier.verify(self._claims, home / "run"))
            return seconds, sum(window.seconds for row in run.judgments() for window in row.windows)


def _jobs(asked: Sequence[PromptSet]) -> list[Job]:
    return list({job.key: job for each in asked for job in each.jobs}.values())


def _encoded(model: LocalModel, jobs: Sequence[Job]) -> tuple[list[Prompt], Readout]:
    readout = jobs[0].readout
    assert not isinstance(readout, Routine)
    return model.tokenizer.prompts([job.prompt for job in jobs], with_cuts=True), readout
