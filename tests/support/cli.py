"""Runs `astral` as a user would, and writes the files that it reads."""

import contextlib
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
import tomli_w

from farm.cli.app import main
from farm.config.policies import load_policy

REPOSITORY = Path(__file__).parents[2]
DATA = REPOSITORY.parent / "shared" / "data"
RETIRED_POLICY = str(REPOSITORY / "tests/runs/formats/1-8191c04/policy.toml")
ASTRAL = str(Path(sys.executable).with_name("astral"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the benchmark files are not beside the checkout")


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def outcomes(self):
        return [(row["outcome"], row["certified"]) for row in self.rows]


def astral(*arguments):
    """In this process, which is quick."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["astral", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return Result(ended.value.code or 0, out.getvalue(), err.getvalue())


def astral_process(*arguments, **options):
    done = subprocess.run([ASTRAL, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    return Result(done.returncode, done.stdout, done.stderr)


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(path)


def write_committee(assessors, path="committee.toml"):
    tables = ("".join(f"{key} = {json.dumps(value)}\n" for key, value in each.items()) for each in assessors)
    Path(path).write_text("".join(f"[[assessor]]\n{table}" for table in tables))
    return Path(path)


def bare_policy(name="default", path="bare.toml"):
    """A policy without its screen and calibration, which would slow tests of other things."""
    policy = load_policy(name).model_dump(exclude_none=True)
    policy["inference"]["calibrated"] = False
    del policy["inference"]["screen"]
    Path(path).write_text(tomli_w.dumps(policy))
    return "--policy", path


def recorded_committee(votes, path="committee.toml", families=None):
    """`votes` maps a claim's id to each member's support: a number, a row, a list of rows, or None."""
    assessors = []
    for seat in range(len(next(iter(votes.values())))):
        rows = []
        for claim_id, each in votes.items():
            said = each[seat] if isinstance(each[seat], list) else [each[seat]]
            said = [row if isinstance(row, dict) else {"support": row} for row in said if row is not None]
            rows += [{"id": claim_id} | row for row in said]
        recording = write_lines(f"{Path(path).stem}-{seat}.jsonl", rows)
        family = families[seat] if families else f"family-{seat}"
        assessors.append({"name": f"m{seat}", "family": family, "engine": "recorded", "path": recording.name})
    return write_committee(assessors, path)


def claims_file(ids, path="claims.jsonl"):
    return write_lines(path, ({"id": i, "claim": f"Claim {i}.", "evidence": [f"On {i}.", "More."]} for i in ids))


def labelled_file(ids, path="claims.jsonl"):
    """Claims whose id starts with T are supported."""
    rows = ({"id": i, "claim": f"Claim {i}.", "evidence": [f"On {i}.", "More."], "label": i[0] == "T"} for i in ids)
    return write_lines(path, rows)


def score(*options, sources=("claims.jsonl",), committee="committee.toml", out="run"):
    result = astral("score", *sources, "--committee", committee, "--out", out, *options)
    assert result.status == 0, result.err
    return json.loads(Path(out, "report.json").read_text())


class Notes:
    """A reporter that keeps its notes."""

    def __init__(self):
        self.notes = []

    def note(self, message):
        self.notes.append(message)

    def expect(self, task, amount):
        pass

    def advance(self, task, amount):
        pass
