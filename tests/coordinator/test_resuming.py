"""Faults of the machine, with recorded members. Those of Ray and the models are in tests/cluster/test_actors.py."""

import json
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from farm.coordinator.vote_log import VoteLog
from farm.engines.base import Judgment
from farm.engines.jobs import TimedJudgment
from farm.errors import RunError
from farm.judging.cache import JudgmentCache
from tests.support.cli import ASTRAL, astral, astral_process, claims_file, recorded_committee
from tests.support.network import Network
from tests.support.servers import wait_for

VOTES = {f"c{at}": [0.9, 0.9, 0.9 - at % 3 * 0.4, 0.9 - at % 2 * 0.8] for at in range(1500)}
COMMAND = "verify", "claims.jsonl", "--committee", "committee.toml", "--json", "--out"


@pytest.fixture
def expected(home):
    recorded_committee(VOTES)
    claims_file(VOTES)
    return astral(*COMMAND, "whole").rows


def started(out, stdout=subprocess.PIPE):
    return subprocess.Popen([ASTRAL, *COMMAND, out], stdout=stdout, stderr=subprocess.PIPE, text=True)


def finishes_as(expected):
    assert astral(*COMMAND, "run").rows == expected
    assert astral("audit", "run", "--roster", "run/roster.json").status == 0


@pytest.mark.parametrize("ending", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)])
def test_a_run_that_is_ended_at_one_stage_after_another_resumes_to_the_same_verdicts(expected, ending):
    for stage in (
        "manifest.json",
        "evidence/*.arrow",
        "judgments-so-far/*.parquet",
        "blocks/*.cbor",
        "verdicts.parquet",
    ):
        with started("run", subprocess.DEVNULL) as process:
            wait_for(lambda: any(Path("run").glob(stage)))  # noqa: B023
            process.send_signal(ending)
            assert "Traceback" not in process.communicate()[1]
    finishes_as(expected)


def test_a_disk_that_fills_up_is_a_clear_error_and_the_run_resumes_once_there_is_room(expected):
    """The kernel refuses every write past this size, as it does on a full disk."""
    for room in (1000, 100_000, 300_000):
        limits = resource.RLIMIT_FSIZE, (room, room)
        result = astral_process(*COMMAND, "run", preexec_fn=lambda limits=limits: resource.setrlimit(*limits))
        assert result.status == 1, result.err
        assert result.out == "", result.err
        assert result.err.splitlines()[-1][:13] == "Error: cannot", result.err
    finishes_as(expected)


def test_runs_at_once_share_a_new_home_but_never_a_folder(expected, monkeypatch):
    monkeypatch.setenv("ASTRAL_HOME", "new-home")
    processes = [started(out) for out in ("run", "other", "run")]
    results = [process.communicate() for process in processes]
    for process, (out, err) in zip(processes, results, strict=True):
        if process.returncode:
            assert process.returncode == 2, err
            assert "another command is working on run" in err, err
        else:
            assert [json.loads(line) for line in out.splitlines()] == expected
    assert astral("audit", "other", "--roster", "run/roster.json").status == 0


def flips(path):
    data = path.read_bytes()
    for at in (at for at in range(len(data)) if at % 4096 < 120 or (data[at] and at % 7 == 0)):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        yield


def test_a_flipped_byte_in_the_cache_is_a_miss_or_names_the_file_and_is_never_another_judgment(tmp_path):
    answers = {bytes([at]) * 32: TimedJudgment(Judgment((-at / 7,)), 0.5) for at in range(20)}
    JudgmentCache(tmp_path).put(answers)
    seen = set()
    for _ in flips(tmp_path / "judgments.sqlite"):
        try:
            found = JudgmentCache(tmp_path).get(answers)
            assert found.items() <= answers.items()
            seen.add(len(found) == len(answers))
        except RunError as error:
            seen.add("judgments.sqlite" in str(error) and "named")
    assert seen == {True, False, "named"}


def test_a_flipped_byte_in_a_vote_log_never_makes_a_member_forget(tmp_path):
    logs = dict(enumerate(Network("pass fail").run().logs))
    VoteLog(tmp_path / "log").append([(seat, entry) for seat, log in logs.items() for entry in log])
    refused = 0
    for _ in flips(tmp_path / "log"):
        try:
            assert VoteLog(tmp_path / "log").entries() == logs
        except RunError:
            refused += 1
    assert refused > 100
