"""Judgments questions with models: from the cache where it can, and on the cluster where it must."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from committee.events import Question
from committee.statements import Span
from farm.cluster.connection import Cluster
from farm.cluster.pool import ActorPool, Judgments
from farm.config.policies import Inference
from farm.engines.jobs import Job
from farm.home import astral_home
from farm.judging.assessment import ENGINE_FAILED, Assessment
from farm.judging.cache import JudgmentCache
from farm.judging.endpoints import HostedModel, ask_endpoints
from farm.judging.models import Model
from farm.judging.prompting import Prompter, PromptSet
from farm.judging.screen import Screen
from farm.progress import Reporter

CLAIMS_A_PART = 512


def _one_ahead(
    prepare: Callable[[list[int]], dict[int, PromptSet]], parts: list[list[int]]
) -> Iterator[dict[int, PromptSet]]:
    """The next part is tokenised while the models work on this one."""
    with ThreadPoolExecutor(1) as thread:
        ready = prepare(parts[0])
        for part in parts[1:]:
            coming = thread.submit(prepare, part)
            yield ready
            ready = coming.result()
        yield ready


class ModelRunner:
    def __init__(
        self, models: Mapping[int, Model | HostedModel], inference: Inference, cluster: Cluster, reporter: Reporter
    ) -> None:
        """`models` is by seat. Seats that share a model share its actor and its judgments."""
        self._prompters = {seat: Prompter(model, inference) for seat, model in models.items()}
        self._cache = JudgmentCache(astral_home())
        self._reporter = reporter
        self.screen = None if inference.screen is None else Screen(inference.screen, cluster.devices)
        self._engines = {model.spec: model.engine for model in models.values() if isinstance(model, HostedModel)}
        hosted = [m for m in models.values() if isinstance(m, Model)] + ([self.screen.model] if self.screen else [])
        self.pool = ActorPool(cluster, [model.footprint for model in hosted], reporter)
        self.failures: dict[bytes, str] = {}
        self.inferred = 0

    def answer(self, asked: Sequence[tuple[int, Question]]) -> list[Assessment]:
        """Every member screens alike, so the members that share this process share that work too."""
        snapshots = {question.case.snapshot.root: question.case.snapshot for _, question in asked}
        screened: dict[bytes, tuple[Span, ...] | str] = dict.fromkeys(snapshots, ())
        if self.screen is not None:
            screened = self.screen.set_aside(snapshots.values(), self.infer)

        def prepare(part: list[int]) -> dict[int, PromptSet]:
            spans_of = ((at, screened[asked[at][1].case.snapshot.root]) for at in part)
            usable = ((at, *asked[at], spans) for at, spans in spans_of if not isinstance(spans, str))
            return {at: self._prompters[seat].ask(question, spans) for at, seat, question, spans in usable}

        assessments: dict[int, Assessment] = {}
        for prompt_sets in _one_ahead(prepare, self._parts(asked)):
            answers = self.infer(job for prompt_set in prompt_sets.values() for job in prompt_set.jobs)
            for at, prompt_set in prompt_sets.items():
                assessments[at] = self._prompters[asked[at][0]].conclude(
                    prompt_set, [answers[j.key] for j in prompt_set.jobs]
                )
        return [
            assessments.get(at) or Assessment.silent(f"{ENGINE_FAILED}: {screened[question.case.snapshot.root]}")
            for at, (_, question) in enumerate(asked)
        ]

    def _parts(self, asked: Sequence[tuple[int, Question]]) -> list[list[int]]:
        """Positions in `asked`. Models that take turns get it all at once, or they would load again for each part."""
        by_claim: dict[str, list[int]] = {}
        for at, (_, question) in enumerate(asked):
            by_claim.setdefault(question.case.id, []).append(at)
        claims = list(by_claim.values())
        if len(claims) <= CLAIMS_A_PART or self.pool.takes_turns:
            return [list(range(len(asked)))]
        return [list(chain(*claims[start : start + CLAIMS_A_PART])) for start in range(0, len(claims), CLAIMS_A_PART)]

    def infer(self, wanted: Iterable[Job]) -> Judgments:
        jobs = {job.key: job for job in wanted}
        answers: Judgments = {
            **{key: self.failures[key] for key in jobs.keys() & self.failures},
            **self._cache.get(jobs),
        }
        missing = [job for key, job in jobs.items() if key not in answers]
        for model, count in Counter(job.spec.model for job in missing).items():
            self._reporter.expect(model, count)
        here = self.pool.run([job for job in missing if job.spec not in self._engines])
        for spec, arrived in chain(here, ask_endpoints(self._engines, [j for j in missing if j.spec in self._engines])):
            # A failure holds for this command only, so that another run tries again.
            self.failures |= {key: answer for key, answer in arrived.items() if isinstance(answer, str)}
            self._cache.put({key: answer for key, answer in arrived.items() if not isinstance(answer, str)})
            answers.update(arrived)
            self._reporter.advance(spec.model, len(arrived))
        self.inferred += len(missing)
        return answers

    def close(self) -> None:
        self._cache.close()
