import asyncio
import gc
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from farm.api import AuditFailure, FarmError, audit, open_committee, read_task
from farm.coordinator import blocks
from tests.support.cli import recorded_committee


def test_results_come_in_order_and_a_changed_bundle_fails():
    with open_committee(recorded_committee({"a": [0.1] * 4})) as committee:
        heard, repeated = committee.verify([{"id": "a", "claim": "C.", "evidence": "E."}] * 2, out="run")
        assert committee.verify([]) == []
    roster = committee.roster.to_json()
    assert [audit(each.bundle().to_json(), roster).outcome for each in (heard, repeated)] == ["rejected", "invalid"]
    with pytest.raises(AuditFailure, match="check 'evidence'"):
        audit(heard.bundle().to_json().replace('"C."', '"D."'), roster)
    with pytest.raises(FarmError, match="neither a file nor"), open_committee("absent"):
        pass


def test_rows_may_have_the_keys_of_ragas_and_the_values_of_pandas(committee):
    row = {"id": "1", "response": "It is.", "retrieved_contexts": np.array(["So.", "Thus."]), "label": pd.NA}
    assert [each.decision for each in committee.verify([row])] == ["accepted"]


def claims(count, prefix=""):
    return [{"id": f"{prefix}{at}", "claim": f"Claim {at}.", "evidence": f"On {at}."} for at in range(count)]


@pytest.fixture
def committee():
    votes = {f"{prefix}{at}": [0.9 if at % 2 else 0.1] * 4 for prefix in ("", *"abcdef") for at in range(6)}
    with open_committee(recorded_committee(votes)) as opened:
        yield opened


def test_one_committee_serves_several_threads_whether_their_claims_differ_or_not(committee):
    usual = gc.get_threshold()
    with ThreadPoolExecutor(8) as threads:
        runs = list(threads.map(committee.verify, (claims(6, prefix) for prefix in "abcdefaa")))
    for results in runs:
        assert [audit(each.bundle(), committee.roster).outcome for each in results] == ["rejected", "stable"] * 3
    assert gc.get_threshold() == usual


def test_it_works_inside_a_running_event_loop(committee):
    async def both_ways():
        return committee.verify(claims(2)) + await asyncio.to_thread(committee.verify, claims(2, "a"))

    assert [each.outcome for each in asyncio.run(both_ways())] == ["rejected", "stable"] * 2


def test_a_bundle_reads_only_its_own_block_and_evidence(committee, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 2)
    *_, last = committee.verify(claims(6), out="run")
    for path in [*Path("run").glob("*.parquet"), *sorted(Path("run/blocks").iterdir())[:-1]]:
        path.unlink()
    assert audit(last.bundle(), committee.roster).outcome == "stable"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda committee: committee.verify("A claim."), "must be a list"),
        (lambda committee: committee.verify(claims(1)[0]), "must be a list"),
        (lambda committee: committee.verify(None), "must be a list"),
        (lambda committee: committee.verify(claims(1), out="committee.toml/run"), "committee.toml"),
        (lambda committee: committee.verify(claims(1), out="a\0"), "NUL"),
        (lambda committee: committee.verify(claims(1), out="a" * 300), "too long"),
        (lambda committee: committee.merge("task.json", []), "read_task"),
        (lambda _: read_task("absent.json"), "absent.json"),
        (lambda _: open_committee(".").__enter__(), "neither a file"),
        (lambda _: open_committee("committee.toml", policy=3).__enter__(), "name or a path"),
        (lambda committee: audit(None, committee.roster), "give a `Bundle`"),
        (lambda committee: audit(b"\xff", committee.roster), "not usable JSON"),
    ],
)
def test_every_failure_from_input_or_files_is_a_farm_error(committee, call, cause):
    with pytest.raises(FarmError, match=cause):
        call(committee)


def test_a_closed_committee_and_a_deleted_run_say_so():
    with open_committee(recorded_committee({"0": [0.9] * 4})) as committee:
        [result] = committee.verify(claims(1), out="run")
    shutil.rmtree("run")
    with pytest.raises(FarmError, match="closed"):
        committee.verify(claims(1))
    with pytest.raises(FarmError, match="cannot read"):
        result.bundle()
