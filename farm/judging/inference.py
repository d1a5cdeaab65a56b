"""Answers questions with models: from the cache where it can, and on the cluster where it must."""

from collections import Counter
from collections.abc import Sequence

from committee.events import Question
from farm.cluster.pool import Answers, Pool
from farm.cluster.session import Cluster
from farm.config.policies import Inference
from farm.home import astral_home
from farm.judging.cache import JudgmentCache
from farm.judging.findings import Finding
from farm.judging.models import Model
from farm.judging.prompting import Prompter
from farm.reporting import Reporter


class ModelJudges:
    def __init__(self, models: dict[int, Model], inference: Inference, cluster: Cluster, reporter: Reporter) -> None:
        """`models` is by seat. Seats that share a model share its actor and its judgments."""
        self._prompters = {
            seat: Prompter(model.spec, model.profile, model.tokenizer, inference) for seat, model in models.items()
        }
        self._cache = JudgmentCache(astral_home())
        self._reporter = reporter
        self.pool = Pool(cluster, [model.footprint for model in models.values()], reporter)
        self._failures: dict[bytes, str] = {}
        self.inferred = 0

    def answer(self, asked: Sequence[tuple[int, Question]]) -> list[Finding]:
        inquiries = [self._prompters[seat].ask(question) for seat, question in asked]
        jobs = {job.key: job for inquiry in inquiries for job in inquiry.jobs}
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
        return [
            self._prompters[seat].conclude(inquiry, [answers[job.key] for job in inquiry.jobs])
            for (seat, _), inquiry in zip(asked, inquiries, strict=True)
        ]

    def close(self) -> None:
        self._cache.close()
