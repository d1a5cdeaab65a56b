import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

from farm.api import AuditFailure, FarmError, audit, open_committee
from farm.coordinator.verify import rare_collections
from tests.support.cli import REPOSITORY, recorded_committee


def test_the_five_lines_of_the_readme_run(capsys):
    """With recorded members in place of `small`, whose models take minutes."""
    lines = (REPOSITORY / "README.md").read_text().split("```python\n")[1].split("```")[0]
    exec(lines.replace('"small"', repr(str(recorded_committee({"0": [0.9] * 4})))), {})
    assert (len(list(filter(None, lines.splitlines()))), capsys.readouterr().out) == (5, "stable True\n")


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


def test_runs_that_overlap_on_threads_leave_the_garbage_collector_as_it_was():
    usual, first, second = gc.get_threshold(), rare_collections(), rare_collections()
    with ThreadPoolExecutor(1) as thread:
        for step in (first.__enter__, second.__enter__):
            thread.submit(step).result()
        for step in (first.__exit__, second.__exit__):
            thread.submit(step, None, None, None).result()
    assert gc.get_threshold() == usual
