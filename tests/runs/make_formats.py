"""Makes tests/runs/formats/N for a version that is not released yet: python -m tests.runs.make_formats"""

import json
import os
import shutil
from contextlib import chdir, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from committee.codec import VERSION
from committee.events import Opinion
from committee.misbehaviour import Accusation, MisbehaviourProof, Offence
from committee.signing import Signer
from committee.statements import Finding, Grounds, Kind, Span, Statement
from evidence_store.unread import Gap, Unread
from farm.config.policies import load_policy
from farm.coordinator.verifier import open_verifier
from farm.inputs.reading import given_claims
from farm.judging.assessment import Assessment
from farm.judging.base import Judge
from farm.runs.folder import Run
from farm.serving.tokens import Tokens
from tests.committee.vectors import retrieved
from tests.support.cli import REPOSITORY, Notes, astral, write_lines
from tests.support.servers import Server, running

FORMATS = Path(__file__).with_name("formats")
OPTIONS = "--committee", "committee.toml", "--policy", "policy.toml", "--out"
UNREAD = (Unread("prices.pdf, page 2", "it is a scan"),)


class Scripted(Judge):
    """It supports a first sentence and finds the evidence silent on any other, and reads one passage of two."""

    def assess(self, asked):
        read = Span(0, 0, 30)
        findings = [(Finding.SUPPORTED, Finding.SILENT)[each.question.case.position] for each in asked]
        return [
            Assessment(Opinion(it is Finding.SUPPORTED, 900_000, 0, (), Grounds(it, read, (read,)))) for it in findings
        ]


def run(*arguments):
    result = astral(*arguments)
    assert result.status == 0, result.err
    return result.out


def runs():
    run("verify", "claims.jsonl", *OPTIONS, "run")
    run("rule", "run", "disputed", "accept", "--reason", "I read it.", "--name", "tester")
    run("rule", "run", "stable", "reject", "--name", "tester")
    run("rule", "run", "stable", "undo", "--name", "tester")
    for name, claim_id in {"bundle.json": "stable", "fraud.json": "doctored"}.items():
        Path(name).write_text(run("export", "run", claim_id))
    rows = [json.loads(line) for line in Path("claims.jsonl").read_text().splitlines()]
    write_lines("labelled.jsonl", (row | {"label": row["id"] in ("stable", "honest", "pinned")} for row in rows))
    run("score", "labelled.jsonl", *OPTIONS, "scored")
    example = REPOSITORY / "examples/merge/honest"
    for seat in range(4):
        shutil.copy(example / "votes.jsonl", f"merge-{seat}.jsonl")
    Path("merge.toml").write_text(Path("committee.toml").read_text().replace('"committee-', '"merge-'))
    options = "--committee", "merge.toml", *OPTIONS[2:], "merge"
    run("merge", "--task", example / "task.json", *sorted(example.glob("partials/*")), *options)
    shutil.rmtree("home/votes")
    with mock.patch.object(Run, "write_block", side_effect=OSError("stopped")), suppress(OSError):
        astral("verify", "claims.jsonl", *OPTIONS, "unfinished")


def incomplete_run_and_misbehaviour():
    claims = given_claims([{"id": "hours", "claim": "It opens at nine. It costs little.", "evidence": "Any."}])
    [row] = claims.rows
    row = replace(row, content=replace(row.content, snapshot=replace(retrieved(), gaps=(Gap.of(UNREAD),))))
    with open_verifier("committee.toml", load_policy("policy.toml"), None, Notes()) as verifier:
        with mock.patch("farm.judging.seats.recorded._Votes.reads_sentences", return_value=True):
            claims = replace(claims, rows=[row], unread=UNREAD)
            made = verifier.verify_once(claims, Path("incomplete"), lambda _: None, Scripted())
        signer = Signer(verifier.keys[0], made.scope)
    run("rule", "incomplete", "hours", "reject", "--sentence", "2", "--name", "tester")
    votes = (signer.sign(1, 1, [Statement(kind, bytes(32), None, 0, 900_000)]) for kind in (Kind.PASS, Kind.FAIL))
    accusation = Accusation(Offence.SEMANTIC_EQUIVOCATION, tuple(each.excerpt(0) for each in votes))
    Path("misbehaviour.json").write_text(MisbehaviourProof.of(accusation, made.scope).to_json())


def served():
    Path("client-token").write_text(Tokens(Path("home")).add("client"))
    with running(Server("home", "committee.toml", "policy.toml").start().ready()) as [server]:
        asking = {"assessor": "m0", "id": "stable", "claim": "Remembered.", "evidence": "Once."}
        server.client().post("/v1/assess", json=asking).raise_for_status()
        server.process.terminate()
        server.process.wait()


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        os.environ["ASTRAL_HOME"] = "home"
        for path in (*FORMATS.glob("2/committee*"), FORMATS / "2/claims.jsonl"):
            shutil.copy(path, ".")
        shutil.copytree(FORMATS / "2/home/pins", "home/pins")
        shutil.copy(REPOSITORY / "configs/policies/default.toml", "policy.toml")
        policy = Path("policy.toml")
        policy.write_text(policy.read_text().replace("calibrated = true", "calibrated = false"))
        runs()
        incomplete_run_and_misbehaviour()
        served()
        shutil.rmtree(FORMATS / str(VERSION), ignore_errors=True)
        leftovers = shutil.ignore_patterns("locks", "*.log", "*.html", "scores.*", "merge-*", "merge.toml", ".git*")
        shutil.copytree(".", FORMATS / str(VERSION), ignore=leftovers)
