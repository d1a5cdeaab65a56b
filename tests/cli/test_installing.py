"""Installs as a user would, into new environments, and works outside the checkout."""

import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.cli import REPOSITORY, recorded_committee

FIXTURES = REPOSITORY / "tests/runs/formats/1"


def run(*command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def install(*arguments):
    if not Path("venv").exists():
        run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--quiet", "--no-compile", *arguments)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, REPOSITORY)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_verifies_with_what_it_ships(wheel, source):
    if source == "git" and not (REPOSITORY / ".git").exists():
        pytest.skip("this copy is no git checkout")
    install("--no-deps", wheel if source == "wheel" else f"git+{REPOSITORY.as_uri()}")
    # The libraries are borrowed from this environment. Its link to the checkout is not followed.
    [site] = Path("venv").glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    committee = recorded_committee({"honest": [0.9] * 4, "doctored": [0.9] * 4})
    for policy in ("default", "paper"):
        options = "--committee", committee, "--policy", policy, "--json"
        said = run("venv/bin/astral", "verify", REPOSITORY / "examples/fraud/claims.jsonl", *options)
        assert [json.loads(line)["outcome"] for line in said.splitlines()] == ["stable", "fraud"]
    script = (
        "from farm.config.committees import load_committee as load; print(load('small').folder, load('paper').name)"
    )
    assert run("venv/bin/python", "-c", script) == f"{site.absolute()}/farm/configs/committees paper\n"
    tracked = {path.name for folder in ("farm", "configs") for path in (REPOSITORY / folder).rglob("*.*")}
    assert {name for name in tracked if not name.endswith((".py", ".pyc"))} <= {path.name for path in site.rglob("*")}


def test_an_auditor_needs_only_the_libraries_that_the_docs_name(wheel):
    page = (REPOSITORY / "docs/guides/auditing.md").read_text()
    [libraries] = re.findall(r"^pip install --no-deps \. && pip install (.*)$", page, re.MULTILINE)
    install("--no-deps", wheel)
    install(*libraries.split())
    for name in ("bundle.json", "fraud.json", "misbehaviour.json", "run"):
        assert "Audit passed" in run(
            "venv/bin/astral", "audit", FIXTURES / name, "--roster", FIXTURES / "run/roster.json"
        )
    assert "Audit passed" in run(
        "venv/bin/astral", "audit", FIXTURES / "merge", "--roster", FIXTURES / "run/roster.json"
    )
    assert not [path for path in Path("venv").glob("lib/*/site-packages/*") if path.name in ("torch", "ray")]
