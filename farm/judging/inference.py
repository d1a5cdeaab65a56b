"""Answers questions with models: from the cache where it can, and on the cluster where it must."""

from collections import Counter
from collections.abc import Iterable, Sequence

from committee.events import Question
from committee.statements import Span
from farm.cluster.pool import Answers, Pool
from farm.cluster.session import Cluster
from farm.config.policies import Inference
from farm.home import astral_home
from farm.judging.cache import JudgmentCache
from farm.judging.findings import ENGINE_FAILED, Finding
from farm.judging.jobs import Job
from farm.judging.models import Model
from farm.judging.prompting import Prompter
from farm.reporting import Reporter
from farm.screening.screen import Screen


class ModelJudges:
    def __init__(self, models: dict[int, Model], inference: Inference, cluster: Cluster, reporter: Reporter) -> None:
        """`models` is by seat. Seats that share a model share its actor and its judgments."""
        self._prompters = {
            seat: Prompter(model.spec, model.profile, model.tokenizer, inference) for seat, model in models.items()
        }
        self._cache = JudgmentCache(astral_home())
        self._reporter = reporter
        self.screen = None if inference.screen is None else Screen(inference.screen, cluster.devices)
        hosted = [*models.values(), *([self.screen.model] if self.screen else [])]
        self.pool = Pool(cluster, [model.footprint for model in hosted], reporter)
        self._failures: dict[bytes, str] = {}
        self.inferred = 0

    def answer(self, asked: Sequence[tuple[int, Question]]) -> list[Finding]:
        """Every member screens alike, so the members that share this process share that work too."""
        snapshots = {question.case.snapshot.root: question.case.snapshot for _, question in asked}
        screened: dict[bytes, tuple[Span, ...] | str] = dict.fromkeys(snapshots, ())
        if self.screen is not None:
            screened = self.screen.set_aside(snapshots.values(), self.infer)
        inquiries = [
            spans if isinstance(spans := screened[q.case.snapshot.root], str) else self._prompters[seat].ask(q, spans)
            for seat, q in asked
        ]
        answers = self.infer(job for inquiry in inquiries if not isinstance(inquiry, str) for job in inquiry.jobs)
        return [
            Finding.silent(f"{ENGINE_FAILED}: {inquiry}")
            if isinstance(inquiry, str)
            else self._prompters[seat].conclude(inquiry, [answers[job.key] for job in inquiry.jobs])
            for (seat, _), inquiry in zip(asked, inquiries, strict=True)
        ]

    def infer(self, wanted: Iterable[Job]) -> Answers:
        jobs = {job.key: job for job in wanted}
        answers: Answers = {**self._failures, **self._cache.get(jobs)}
        missing = [job for key, job in jobs.items() if key not in answers]
        for model, count in Counter(job.spec.model for job in missing).items():
            self._reporter.expect(model, count)
        for spec, arrived in self.pool.run(missing):
            # A failure holds for this command only, so that another run tries again.
            self._failures |= {key: answer for key, answer in arrived.items() if isinstance(answer, str)}
            self._cache.put({key: answer for key, answer in arrived.items() if not isinstance(answer, str)})
            answers.update(arrived)
            self._reporter.advance(spec.model, len(arrived))
        self.inferred += len(missing)
        return answers

    def close(self) -> None:
        self._cache.close()
