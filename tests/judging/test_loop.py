"""Several pieces of work are in flight at once, each member reads a row as one job, and the progress is honest."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cbor2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from committee.events import Question
from committee.statements import Finding, Grounds, Span
from farm.config.committees import load_committee
from farm.config.policies import load_policy
from farm.coordinator import blocks
from farm.coordinator.verifier import Verifier
from farm.engines.base import QUOTES, Judgment
from farm.errors import RunError
from farm.inputs.reading import given_claims
from farm.judging.assessment import NO_CLAIM, Assessment, Findings, WindowScore
from farm.judging.loop import IN_FLIGHT
from farm.progress import Workload
from tests.judging.test_heads import CONTRADICTION, SUPPORT
from tests.judging.test_prompting import question
from tests.support.cli import Notes, astral
from tests.support.judging import seated

OUTCOMES = {"red": "stable", "blue": "rejected", "moot": "stable"}


class Progress(Notes):
    def __init__(self):
        super().__init__()
        self.steps = []

    def advance(self, task, amount):
        self.steps.append(amount)


@pytest.fixture
def verifier(twins, monkeypatch):
    """Its four members refute "blue". One finds "moot" contradicted, and the others dismiss its counter."""

    def answer(job):
        against = ("blue", "moot") if job.spec.model.endswith("qwen2") else ("blue",)
        shares = (CONTRADICTION if any(word in it for word in against) else SUPPORT for it in job.prompt.answer)
        logprobs = tuple(math.log(share) for its in shares for share in its)
        return Judgment(logprobs, quotes=(0,) * QUOTES * len(job.prompt.answer))

    monkeypatch.setattr(blocks, "BLOCK_SIZE", 2)
    seats = (twins.seat(name, adapter=twins.head(name)) for name in ("llama", "qwen2", "olmo2", "stablelm"))
    return Verifier(seated(*seats, answer=answer), load_policy("default"), Progress())


def answers(words):
    rows = ({"claim": f"Mill {at} is old. It is {word}.", "evidence": f"On {at}."} for at, word in enumerate(words))
    return given_claims(rows)


def outcomes(verifier, words, out="run"):
    return [row.outcome for row in verifier.verify(answers(words), Path(out)).verdicts()]


def test_while_a_block_is_signed_the_models_have_the_next_few_and_no_more(verifier):
    ahead, actors = [], verifier.assessors.runner.actors
    verifier.verify(answers(["red"] * 9), Path("run"), lambda _: ahead.append(len({it for it, _ in actors.waiting})))
    assert ahead == [min(IN_FLIGHT, left) for left in reversed(range(9))]


def test_a_block_has_its_triage_before_any_member_signs(verifier, monkeypatch):
    def refusing(steps, _):
        with pytest.raises(StopIteration) as end:
            next(steps)
        return end.value.value

    monkeypatch.setattr("farm.coordinator.verifier.result_of", refusing)
    run = verifier.verify(answers(OUTCOMES), Path("run"))
    assert [row.outcome for row in run.verdicts()] == list(OUTCOMES.values())
    assert [row.label for row in run.judgments() if row.triaged_passage is not None] == ["DISMISS"] * 3
    assert astral("audit", "run", "--roster", "run/roster.json").status == 0


def test_the_cache_has_one_entry_for_each_member_and_row_and_a_second_run_asks_no_model(verifier):
    runner = verifier.assessors.runner
    first = outcomes(verifier, ["red", "blue", "red"])
    assert len(runner._cache) == 4 * 3
    runner.actors.submit = None
    assert outcomes(verifier, ["red", "blue", "red"], "again") == first


def test_a_run_that_stops_leaves_no_work_behind_and_resumes_to_the_same_verdicts(verifier):
    def full_disk(_):
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        verifier.verify(answers([*OUTCOMES] * 2), Path("run"), full_disk)
    assert verifier.assessors.runner.actors.waiting == []
    assert outcomes(verifier, [*OUTCOMES] * 2) == [*OUTCOMES.values()] * 2
    assert astral("audit", "run", "--roster", "run/roster.json").status == 0


def test_after_a_broken_engine_the_same_committee_works_again(verifier, monkeypatch):
    def broken(*, waits):
        raise RunError("it is broken")

    with monkeypatch.context() as patch, pytest.raises(RunError, match="it is broken"):
        patch.setattr(verifier.assessors.runner.actors, "collect", broken)
        outcomes(verifier, OUTCOMES)
    assert outcomes(verifier, OUTCOMES) == list(OUTCOMES.values())


def test_runs_on_several_threads_share_the_models(verifier):
    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(lambda at: outcomes(verifier, [*OUTCOMES][at:] * 2, f"run-{at}"), range(3)))
    assert found == [[*OUTCOMES.values()][at:] * 2 for at in range(3)]


def test_the_progress_is_of_the_whole_input_and_not_of_the_blocks_in_flight(verifier):
    shown = []
    verifier.verify(answers(["red"] * 10), Path("run"), lambda _: shown.append(sum(verifier.reporter.steps)))
    assert shown == pytest.approx(range(10, 101, 10), abs=1)
    assert sum(verifier.reporter.steps) == 100


def test_work_that_the_cache_spares_does_not_pass_for_speed():
    with Workload(progress := Progress(), 1000) as workload:
        workload.spare(900)
        workload.do(10)
        assert progress.steps == [10]


SHARES, SPAN = st.floats(0, 1), Span(0, 0, 2)
READINGS = st.lists(st.builds(WindowScore, SHARES, st.none() | st.text(max_size=3)), max_size=2).map(tuple)
FINDINGS = st.builds(
    Findings,
    st.just((SPAN,)),
    st.just(SPAN),
    SHARES,
    st.just(SPAN),
    st.none() | st.booleans(),
)


@given(st.data(), st.sampled_from([None, 0]), st.sampled_from([None, load_committee("small").assessors[0].calibration]))
def test_an_assessment_that_was_sent_as_bytes_is_calibrated_as_it_would_have_been(data, cited, calibration):
    asked = Question(question("E.").case, cited)
    kinds = (
        st.builds(Assessment.grounded, SHARES, FINDINGS, READINGS, st.none(), st.none() | SHARES),
        st.builds(Assessment.of, st.just(asked), SHARES, st.just(0), READINGS),
        st.builds(Assessment.silent, st.text(max_size=3), READINGS),
        st.just(Assessment.without_evidence(asked, Grounds(Finding.SILENT))),
        st.just(replace(NO_CLAIM, emptiness=0.25)),
    )
    raw = data.draw(st.one_of(kinds))
    assert Assessment.unpacked(cbor2.loads(cbor2.dumps(raw.packed)), cited, calibration) == raw.calibrated(
        cited, calibration
    )
