"""The benchmarks that run a model."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from statistics import fmean

from committee.events import Question
from evidence_store.snapshot import Passage, Snapshot
from farm.bench.peers import on_engine, on_transformers
from farm.bench.ratios import Ratio, alone, cold_home, timed
from farm.claims.reading import Claims
from farm.claims.rows import Content, Row
from farm.cluster.placement import plan
from farm.cluster.session import Cluster
from farm.config.committees import Assessor, Committee
from farm.config.policies import PolicyFile, load_policy
from farm.coordinator.verify import Verification, case_of
from farm.engines.base import Allowance, Judgment
from farm.judging.jobs import Answer, Job
from farm.judging.models import Model, resolve_model
from farm.judging.panel import Panel
from farm.judging.prompting import Inquiry, Prompter
from farm.reporting import Reporter
from farm.runs.judgments import finding_of

_RATE = "claims a second"
_WARM_UP = Row("warm-up", "", Content("The kettle is hot.", Snapshot((Passage("The kettle has just boiled."),))))


class ModelBench:
    """One assessor's model, on attestations. A committee's members run one after another, so its time is their sum."""

    def __init__(self, assessor: Assessor, committee: Committee, claims: Claims, reporter: Reporter) -> None:
        self._assessor, self._committee, self._claims, self._reporter = assessor, committee, claims, reporter
        self._default = load_policy("default")
        with cold_home() as home:
            self._devices = Cluster(home).devices[:1]
        self._model = self._resolved(assessor.engine)

    @property
    def generates(self) -> bool:
        return self._model.spec.kind != "nli"

    @property
    def suits_vllm(self) -> bool:
        return self._model.spec.kind == "chat" and self._devices[0].has_vllm

    def against_generation(self) -> Iterator[Ratio]:
        jobs = _jobs(self._inquiries(self._model, load_policy("paper")))
        replies, seconds = alone(on_transformers, self._model.spec, self._allowance(self._model), jobs)
        note = f"its replies average {fmean(len(reply.reply_ids) for reply in replies):.0f} tokens"
        ours, _ = self._farm_seconds(self._assessor, screens=True)
        yield self._rates(f"the farm, `default` policy, {self._model.spec.precision}", "generate", ours, seconds, note)

    def against_transformers(self) -> Iterator[Ratio]:
        model = self._resolved("torch")
        inquiries, allowance = self._inquiries(model, self._default), self._allowance(model)
        expected, theirs = alone(on_transformers, model.spec, allowance, _jobs(inquiries))
        found, ours = alone(on_engine, model.spec, allowance, _jobs(inquiries))
        labels = zip(*(self._labels(model, inquiries, judgments) for judgments in (expected, found)), strict=True)
        note = f"{sum(one == other for one, other in labels)} of {len(inquiries)} labels kept"
        yield self._rates(f"torch engine, {model.spec.precision}", "plain transformers", ours, theirs, note)

    def against_vllm(self) -> Iterator[Ratio]:
        on_torch, on_vllm = self._resolved("torch"), self._resolved("vllm")
        jobs = _jobs(self._inquiries(on_vllm, self._default))
        _, bare = alone(on_engine, on_vllm.spec, self._allowance(on_vllm), jobs)
        _, ours = alone(on_engine, on_torch.spec, self._allowance(on_torch), jobs)
        yield self._rates(f"torch engine, {on_torch.spec.precision}", f"vLLM, {on_vllm.spec.precision}", ours, bare)
        for screens, note in ((False, "the same prompts"), (True, "with the screen's model as well")):
            farm, inside = self._farm_seconds(self._assessor.model_copy(update={"engine": "vllm"}), screens=screens)
            # Unlike the ratio, this share does not move with the machine's speed between the two timings.
            share = f"{note}; {inside / farm:.1%} of its time is in vLLM"
            yield self._rates("the farm on vLLM", "bare LLM.generate", farm, bare, share)

    def _rates(self, what: str, against: str, ours: float, theirs: float, note: str = "") -> Ratio:
        claims = len(self._claims.rows)
        return Ratio(f"{self._assessor.name}: {what}", against, claims / ours, claims / theirs, _RATE, note)

    def _resolved(self, engine: str) -> Model:
        return resolve_model(
            self._assessor.model_copy(update={"engine": engine}), self._committee.folder, self._devices
        )

    def _allowance(self, model: Model) -> Allowance:
        return plan([model.footprint], self._devices)[0].slots[0].allowance

    def _inquiries(self, model: Model, policy: PolicyFile) -> list[Inquiry]:
        prompter, committed = Prompter(model, policy.inference), policy.committed()
        return [prompter.ask(Question(case)) for row in self._claims.rows if (case := case_of(row, committed))]

    def _labels(self, model: Model, inquiries: Sequence[Inquiry], judgments: Sequence[Judgment]) -> list[bool | None]:
        prompter = Prompter(model, self._default.inference)
        answers, labels = (Answer(judgment, 0) for judgment in judgments), list[bool | None]()
        for inquiry in inquiries:
            finding = prompter.conclude(inquiry, [next(answers) for _ in inquiry.jobs])
            if (calibration := self._assessor.calibration) is not None:
                finding = finding.calibrated(inquiry.question, calibration)
            labels.append(None if finding.opinion is None else finding.opinion.yes)
        return labels

    def _farm_seconds(self, assessor: Assessor, *, screens: bool) -> tuple[float, float]:
        """All of `astral verify` after its start, and the part of that which the assessor's engine took."""
        inference = self._default.inference if screens else self._default.inference.model_copy(update={"screen": None})
        policy = self._default.model_copy(update={"inference": inference}).committed()
        committee = replace(self._committee, assessors=(assessor,))
        with (
            cold_home() as home,
            closing(Cluster(home)) as cluster,
            closing(Panel(committee, inference, cluster, self._reporter)) as panel,
        ):
            Verification(replace(self._claims, rows=(_WARM_UP,)), panel, policy).run(home / "warm", self._reporter)
            run, seconds = timed(lambda: Verification(self._claims, panel, policy).run(home / "run", self._reporter))
            findings = map(finding_of, run.judgments().to_pylist())
            return seconds, sum(reading.seconds for finding in findings for reading in finding.readings)


def _jobs(inquiries: Sequence[Inquiry]) -> list[Job]:
    return [job for inquiry in inquiries for job in inquiry.jobs]
