"""The benchmarks run and compare like with like. How fast anything is, no test says."""

import json
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from farm.errors import RunError
from scripts.benchmarks.serving import check_verdicts
from tests.support.cli import REPOSITORY, astral, claims_file, recorded_committee, write_committee, write_lines


def benchmark(*options):
    command = [sys.executable, "-m", "scripts.benchmarks", Path(claims_file("ab")).absolute(), *options]
    printed = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, check=True).stdout
    return list(map(json.loads, printed.splitlines()))


@pytest.mark.slow
def test_the_benchmarks_without_models_give_ratios_and_leave_the_home_alone(home):
    options = "--only", "protocol,scale,start-up", "--recorded", "60", "--json"
    protocol, scale, *starts = benchmark(*options)
    assert all(outcome in protocol["note"] for outcome in ("stable", "rejected", "disputed"))
    assert scale["what"] == "verify, 600 claims in .jsonl"
    assert scale["against"] == "60"
    assert scale["ratio"] == scale["ours"] / scale["theirs"]
    assert [row["what"] for row in starts] == ["astral --help", "astral audit BUNDLE"]
    assert list(home.iterdir()) == []


@pytest.mark.slow
def test_the_memory_benchmark_measures_each_command_in_a_process_of_its_own():
    rows = benchmark("--only", "memory", "--recorded", "3", "--json")
    assert [row["what"].split()[3] for row in rows] == ["verify,", "audit,", "show,", "export,"]
    assert len({row["ours"] for row in rows}) == 4


@pytest.mark.slow
def test_each_interface_is_timed_on_few_rows_and_on_many():
    rows = benchmark("--only", "interfaces", "--recorded", "400", "--json")
    assert {row["what"].split()[0] for row in rows} == {"astral", "Python:", "POST"}
    assert {(row["what"].rpartition(", ")[2], row["against"]) for row in rows} == {("100 rows", "40 rows")}


@pytest.mark.slow
def test_a_model_is_timed_beside_transformers_with_its_labels_compared(twins):
    write_committee([twins.seat("t5")])
    write_lines("c.jsonl", [{"claim": f"It is {at}.", "evidence": f"It is {at * at}."} for at in range(3)])
    [engine] = astral("bench", "c.jsonl", "--committee", "committee.toml", "--only", "engine", "--json").rows
    assert engine["note"].startswith("3 of 3 votes kept")


def test_an_unknown_benchmark_and_a_committee_without_models_are_refused():
    assert "--only takes score, votes" in astral("bench", "--only", "x").err
    committee = recorded_committee({"a": [0.9] * 4})
    assert "no model that runs on this machine" in astral("bench", claims_file("a"), "--committee", committee).err


@pytest.mark.slow
def test_the_load_benchmark_gives_figures_only_for_right_verdicts():
    rows = benchmark("--only", "serving", "--recorded", "60", "--json")
    assert [row["against"] for row in rows] == ["one Ed25519 verification", "idle", "idle", "idle"]
    for outcomes in ([], ["invalid"], ["rejected"]):
        reply = httpx.Response(200, json={"verdicts": [{"id": "0", "outcome": each} for each in outcomes]})
        with pytest.raises(RunError, match="lost or wrong"):
            check_verdicts([{"id": "0", "claim": "It is truthful"}], reply)


def run_without(modules, code):
    script = f"import sys; sys.modules.update(dict.fromkeys({modules.split()!r}))\n{code}"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


@pytest.mark.slow
def test_the_engines_benchmark_needs_only_torch_and_transformers():
    path = str(REPOSITORY / "scripts/benchmarks/engine.py")
    arguments = ["", "--toy", "--rows", "2", "--models", "smollm3", "qwen2.5-3b"]
    code = f"import runpy; sys.argv = {arguments!r}; runpy.run_path({path!r}, run_name='__main__')"
    done = run_without("ray vllm blake3 cbor2 pyarrow nacl psutil", code)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("gap to the CPU") == 2, done.stderr


def test_help_imports_nothing_heavy():
    done = run_without(
        "torch ray pyarrow numpy pydantic", "from farm.cli.app import main; sys.argv[1:] = ['--help']; main()"
    )
    assert done.returncode == 0, done.stderr
    assert "bench" in done.stdout, done.stderr
