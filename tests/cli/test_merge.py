import json
from pathlib import Path

import pytest

from farm.api import open_committee, read_task
from tests.support.cli import REPOSITORY, astral

EXAMPLES = REPOSITORY / "examples/merge"


def merge(name, *options, order=sorted, task=None):
    folder = EXAMPLES / name
    given = "--task", task or folder / "task.json", "--committee", folder / "committee.toml"
    return astral("merge", *order(sorted(folder.glob("partials/*.json"))), *given, *options)


def test_the_honest_example_commits_the_same_bytes_in_any_order_and_its_record_replays():
    Path("junk.json").write_text("{")
    first, again = merge("honest", "--out", "run"), merge("honest", "junk.json", order=lambda files: files[::-1] * 2)
    assert first.status == 0
    assert first.out == again.out
    assert json.loads(first.out)["fields"] == {"departure": "07:40", "fare": 12}
    assert "f.json: rejected" in first.err
    assert "Discarded junk.json" in again.err
    assert all(
        "the merge committed" in astral("audit", each, "--roster", "run/roster.json").out
        for each in ("run", "run/merge.json")
    )
    Path("run/merge.json").write_text(Path("run/merge.json").read_text().replace('\\"fare\\":12', '\\"fare\\":120'))
    assert "check 'merge' failed" in astral("audit", "run", "--roster", "run/roster.json").out


def test_the_poisoned_example_is_refused_with_its_condition_field_and_partials():
    result = merge("poisoned", "--out", "run")
    assert result.status == 1
    assert result.out == ""
    assert "Refused under condition 4 at trace/0" in result.err
    assert f"Behind it: {EXAMPLES}/poisoned/partials/g.json" in result.err
    assert "refused under condition 4" in astral("audit", "run/merge.json", "--roster", "run/roster.json").out


def test_python_commits_what_the_command_does():
    task = read_task(EXAMPLES / "honest/task.json")
    with open_committee(EXAMPLES / "honest/committee.toml") as committee:
        record = committee.merge(task, [path.read_bytes() for path in EXAMPLES.glob("honest/partials/*")])
    assert f"{record.merged.artifact}\n" == merge("honest").out
    assert f"{task.hash.hex()}\n" == merge("honest", "--hash").out


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"invariant": {}}, "invariant: unknown key"),
        ({"invariants": {"type": "thing"}}, "no JSON Schema"),
        ({"evidence": []}, "the evidence is empty"),
        ({"branches": {"a": "zz"}}, "not in hex"),
        ({"branches": {"a": "ab" * 32, "b": "ab" * 32}}, "share a key"),
        ({"assigned_fields": {"fare": "z"}}, "z, which is no branch"),
        ({"wording": {"fare": "It is cheap."}}, "must use $value"),
    ],
)
def test_a_bad_task_is_refused_with_the_cause(change, cause):
    Path("task.json").write_text(json.dumps(json.loads((EXAMPLES / "honest/task.json").read_text()) | change))
    result = merge("honest", task="task.json")
    assert result.status == 2, result.err
    assert cause in result.err, result.err
