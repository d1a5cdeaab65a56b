"""The `default` policy's own path, with its models in this process."""

from functools import cache
from pathlib import Path
from types import SimpleNamespace

from committee.events import Question
from evidence_store.snapshot import Passage, Snapshot
from farm.claims.rows import Content, Row
from farm.config.committees import AssessorConfig, CommitteeConfig
from farm.config.policies import load_policy
from farm.engines.base import DeviceBudget
from farm.engines.jobs import TimedJudgment
from farm.engines.reading import load_text_engine
from farm.judging.assessors import Assessors
from farm.judging.base import SeatQuestion
from farm.judging.runner import ModelRunner
from tests.support.cli import Notes
from tests.support.twins import CPU

INFERENCE = load_policy("default").inference.model_copy(update={"screen": None})


@cache
def _engine(spec):
    return load_text_engine(spec, DeviceBudget())


def really(job):
    return _engine(job.spec).run([job.prompt], job.readout)[0]


class Runner(ModelRunner):
    """`answer` gives each member's job its judgment. The helpers' models are the real ones."""

    load_groups = ()

    def __init__(self, answer):
        super().__init__(Path(), SimpleNamespace(devices=CPU), Notes())
        self.answer, self.jobs, self._known = answer, [], {}

    def infer(self, wanted):
        jobs = {job.key: job for job in wanted}
        for key in jobs.keys() - self._known.keys():
            self.jobs.append(job := jobs[key])
            found = really(job) if self.models[job.spec].is_helper else self.answer(job)
            self._known[key] = found if isinstance(found, str) else TimedJudgment(found, 0.0)
        return {key: self._known[key] for key in jobs}

    def asked(self, readout):
        return [job.prompt for job in self.jobs if isinstance(job.readout, readout)]


def seated(*entries, answer=really):
    committee = CommitteeConfig("test", tuple(AssessorConfig(**each) for each in entries), Path.cwd())
    return Assessors(committee, INFERENCE, Runner(answer))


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
