"""The `default` policy's own path, with its models in this process."""

from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from committee.events import Question
from evidence_store.snapshot import Passage, Snapshot
from farm.cluster.batches import assignments_in, batch_of_tasks
from farm.config.committees import AssessorConfig, CommitteeConfig
from farm.config.policies import load_policy
from farm.engines.base import DeviceBudget
from farm.engines.jobs import Routine, TimedJudgment
from farm.engines.prompts.reading import load_text_engine
from farm.engines.prompts.tokenizing import Tokenizer
from farm.engines.steps import finish
from farm.inputs.rows import Content, Row
from farm.judging.assessors import Assessors
from farm.judging.base import SeatQuestion
from farm.judging.models import resolve_model
from farm.judging.runner import ModelRunner
from tests.support.cli import Notes
from tests.support.twins import CPU

INFERENCE = load_policy("default").inference.model_copy(update={"screen": None})

# Loading them would take most of each test's time.
_tokenizer = cache(Tokenizer)


@cache
def _engine(spec):
    return load_text_engine(spec, DeviceBudget())


def really(job):
    return _engine(job.spec).run([job.prompt], job.readout)[0]


class _Failure(Exception):
    pass


class InProcess:
    """Takes the place of the actors. It ends one job at each wait, so that other work can be seen to be in flight."""

    inferred = loads = 0
    load_groups = ()

    def __init__(self, runner):
        self._runner, self._recent, self._routines = runner, {}, {}
        self.waiting = []

    def submit(self, jobs, rank):
        self.waiting += ((rank, job) for job in jobs)
        self.waiting.sort(key=lambda each: each[0])

    def keep_only(self, keys):
        self.waiting = [(rank, job) for rank, job in self.waiting if job.key in keys]

    def collect(self, *, waits):
        if not waits:
            return []
        _, job = self.waiting.pop(0)
        try:
            return [(job.spec, {job.key: self._answer(job)})]
        except _Failure as failure:
            return [(job.spec, {job.key: str(failure)})]

    def _answer(self, job):
        if not isinstance(job.readout, Routine):
            return self._infer([job])[job.key]
        if (read := self._routines.get((job.spec, job.readout))) is None:
            tokenizer = self._runner.models[job.spec].tokenizer
            read = self._routines[job.spec, job.readout] = job.readout.start(job.spec, tokenizer)
        return finish(read(assignments_in(batch_of_tasks([job.prompt]))), self._infer)[0]

    def _infer(self, jobs):
        runner = self._runner
        runner.batches.append(jobs)
        for job in (job for job in jobs if job.key not in self._recent):
            runner.jobs.append(job)
            if isinstance(found := really(job) if runner.models[job.spec].is_helper else runner.answer(job), str):
                raise _Failure(found)
            self._recent[job.key] = TimedJudgment(found, 0.0)
        return {job.key: self._recent[job.key] for job in jobs}


class _Cache(dict):
    def get(self, keys):
        return {key: self[key] for key in keys if key in self}

    def put(self, answers, **_):
        self.update(answers)


class Runner(ModelRunner):
    """`answer` gives each member's prompt its judgment. The helpers' models are the real ones."""

    def __init__(self, answer):
        super().__init__(Path(), SimpleNamespace(devices=CPU), Notes())
        self._cache = _Cache()
        self.answer, self.jobs, self.batches, self.actors = answer, [], [], InProcess(self)

    def asked(self, readout):
        return [job.prompt for job in self.jobs if isinstance(job.readout, readout)]


def seated(*entries, answer=really, inference=INFERENCE):
    committee = CommitteeConfig("test", tuple(AssessorConfig(**each) for each in entries), Path.cwd())
    with mock.patch(
        "farm.judging.seats.local_assessor.resolve_model", partial(resolve_model, load_tokenizer=_tokenizer)
    ):
        return Assessors(committee, inference, Runner(answer))


def cases_of(assessors, text, *passages, question="", checks_all=False):
    content = Content(text, Snapshot(tuple(map(Passage, passages))), None, question, checks_all)
    return assessors.cases_of(Row("1", "", content), b"")


def assess(assessors, text, *passages, cited=None, **row):
    """Every seat's assessment of the first sentence, then of the second, and so on."""
    cases, seats = cases_of(assessors, text, *passages, **row), range(len(assessors.seats))
    return assessors.assess([SeatQuestion(seat, Question(case, cited)) for case in cases for seat in seats])


def quote_of(assessment, passages):
    at, start, end = assessment.opinion.grounds.quote
    return passages[at][start:end]
