"""The benchmarks that run a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from statistics import fmean

from committee.events import Question
from evidence_store.snapshot import Passage, Snapshot
from farm.bench.peers import on_engine, on_transformers
from farm.bench.ratios import Ratio, alone, cold_home, timed
from farm.claims.reading import Claims
from farm.claims.rows import Content, Row, case_of
from farm.cluster.connection import Cluster
from farm.cluster.placement import plan
from farm.config.committees import AssessorConfig, CommitteeConfig
from farm.config.policies import load_policy
from farm.coordinator.verifier import open_verifier
from farm.engines.base import DeviceBudget, Judgment, Prompt, Readout, Text
from farm.engines.jobs import Job, TimedJudgment
from farm.engines.registry import REFERENCE
from farm.judging.asking import askings
from farm.judging.grounding import GroundedReader
from farm.judging.languages import ANY
from farm.judging.models import LocalModel, resolve_model
from farm.judging.prompting import Prompter
from farm.judging.segments import segments_of
from farm.progress import Reporter

_RATE, _VLLM = "claims a second", "vllm"
_WINDOW_CHARACTERS = 2600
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
        return self._model.spec.kind != "nli" and self._model.card is None and self._model.own_prompt is None

    @property
    def suits_vllm(self) -> bool:
        return self._model.spec.kind == "chat" and self._model.card is None and _VLLM in self._devices[0].engines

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
        asked, budget = _encoded(model, self._attestations(model)), self._budget(model)
        expected, theirs = alone(on_transformers, model.spec, budget, *asked)
        found, ours = alone(on_engine, model.spec, budget, *asked)
        labels = zip(*(self._labels(model, judgments) for judgments in (expected, found)), strict=True)
        note = f"{sum(one == other for one, other in labels)} of {len(found)} labels kept"
        yield self._rates(f"torch engine, {model.spec.precision}", "plain transformers", ours, theirs, note)

    def against_vllm(self) -> Iterator[Ratio]:
        on_torch, on_vllm = self._resolved(REFERENCE), self._resolved(_VLLM)
        asked = _encoded(on_vllm, self._attestations(on_vllm))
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

    def _attestations(self, model: LocalModel) -> list[Job]:
        """The prompts that the `default` policy puts first. Of long evidence, they have only the start."""
        reader = GroundedReader(model, self._default.inference, [ANY])
        jobs: list[Job] = []
        for case in self._cases:
            segments = segments_of(case.snapshot, ())
            ends = accumulate(len(segment.text) for segment in segments)
            window = tuple(segment for segment, end in zip(segments, ends, strict=True) if end <= _WINDOW_CHARACTERS)
            jobs += reader.ask(Question(case), [window] if window else []).jobs
        return jobs

    def _labels(self, model: LocalModel, judgments: Sequence[Judgment]) -> list[bool]:
        """Whether each prompt's answer is for the claim: by the member's calibration, if it has one."""
        asking, _ = askings(model, self._default.inference)
        scores = (asking.read(TimedJudgment(each, 0))[0] for each in judgments)
        place = float if self._assessor.calibration is None else self._assessor.calibration.support
        return [place(score.probability or 0) > 0.5 for score in scores]

    def _farm_seconds(self, assessor: AssessorConfig, *, screens: bool) -> tuple[float, float]:
        """All of `astral verify` after its start, and the part of that which the assessor's engine took."""
        changes = {"calibrated": False} | ({} if screens else {"screen": None})
        policy = self._default.model_copy(update={"inference": self._default.inference.model_copy(update=changes)})
        committee = replace(self._committee, assessors=(assessor,))
        with cold_home() as home, open_verifier(committee, policy, None, self._reporter) as verifier:
            verifier.verify(replace(self._claims, rows=(_WARM_UP,)), home / "warm")
            run, seconds = timed(lambda: verifier.verify(self._claims, home / "run"))
            return seconds, sum(window.seconds for row in run.judgments() for window in row.windows)


def _encoded(model: LocalModel, jobs: Sequence[Job]) -> tuple[list[Prompt], Readout]:
    return model.tokenizer.encode([job.prompt for job in jobs if isinstance(job.prompt, Text)]), jobs[0].readout
