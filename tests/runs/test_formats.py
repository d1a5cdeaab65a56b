"""formats/N holds what a release with format version N stored. Every later release must open it. Never rewrite it.

make_formats.py makes the folder of the version that is being written, with the product's own commands and recorded
members. Run it again only while that version is unreleased.
"""

import json
import re
import shutil
import sqlite3
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from evidence_store.store import EvidenceStore
from farm.coordinator.vote_log import VoteLog
from farm.runs.folder import Run
from farm.scoring.pages import score_notes
from farm.serving.tokens import Tokens
from tests.committee.second_auditor import Failed
from tests.runs.second_run_auditor import audit_run
from tests.support.cli import astral
from tests.support.servers import Server, running

OUTCOMES = ["stable", "rejected", "disputed", "stable", "fraud", "stable", "invalid"]
DECISIONS = ["accepted", "rejected", "review", "accepted", "rejected", "accepted", "invalid"]
VERIFY = "verify", "claims.jsonl", "--committee", "committee.toml", "--policy", "policy.toml", "--json", "--out"


@pytest.fixture(autouse=True, params=sorted(Path(__file__).with_name("formats").iterdir()), ids=lambda path: path.name)
def stored(request, home):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)


def audit(target):
    return astral("audit", target, "--roster", "run/roster.json")


@pytest.mark.parametrize("target", ["run", "bundle.json", "fraud.json", "misbehaviour.json", "merge"])
def test_it_still_audits(target):
    assert "Audit passed" in audit(target).out


def test_a_run_shows_and_exports_as_it_did_and_its_store_is_whole():
    assert "m3 objected, citing [1] On disputed." in astral("show", "run", "--outcome", "disputed").out
    assert json.loads(astral("export", "run", "stable").out) == json.loads(Path("bundle.json").read_text())
    root = bytes.fromhex(pq.read_table("run/verdicts.parquet")["snapshot"][5].as_py())
    assert EvidenceStore(Path("run/evidence")).snapshot(root).pages[0].raw == b"A pinned page."


def is_of_version_1():
    return json.loads(Path("unfinished/manifest.json").read_text())["version"] == 1


def test_an_unfinished_run_resumes_with_its_keys_pins_and_vote_log_or_if_of_version_1_is_started_again():
    [log] = map(VoteLog, Path("home/votes").iterdir())
    signed = {
        entry.signature.hex() for entries in log.entries().values() for entry in entries if hasattr(entry, "signer")
    }
    result = astral(*VERIFY, "unfinished")
    if is_of_version_1():
        assert "start it again with another --out" in result.err
        assert [row["outcome"] for row in astral(*VERIFY, "again").rows] == OUTCOMES
        assert audit("again").status == 0
        return
    assert [row["outcome"] for row in result.rows] == OUTCOMES
    assert "Resuming" in result.err
    assert audit("unfinished").status == 0
    bundle = json.loads(astral("export", "unfinished", "stable").out)
    assert signed & {statement["signature"] for statement in bundle["proof"]["statements"]}


def test_a_scored_run_audits_and_is_studied_and_scored_again_to_the_same_report():
    if not Path("scored").exists():
        pytest.skip("these fixtures have no scored run")
    before = json.loads(Path("scored/report.json").read_text())
    assert "Audit passed" in audit("scored").out
    assert astral("diversity", "scored").status == 0
    Path("scored/scored.json").unlink(missing_ok=True)
    worked_out = score_notes(Path("scored")).attacked
    again = astral("score", "labelled.jsonl", *VERIFY[2:], "scored")
    assert worked_out == json.loads(Path("scored/scored.json").read_text())["attacked"] != {}
    assert "already holds this run" in again.err
    after = json.loads(Path("scored/report.json").read_text())["methods"]
    for name, figures in before["methods"].items():
        assert after[name] | {"intervals": None} == figures | {"intervals": None}


def test_its_rows_have_decisions_and_take_rulings():
    assert [row.decision for row in Run(Path("run")).verdicts()] == DECISIONS
    assert astral("rule", "run", "stable", "reject").status == 0
    assert astral("export", "run", "--labelled").rows[0]["label"] == "unsupported"
    assert "Audit passed" in audit("run").out


def test_a_server_keeps_its_clients_and_its_opinions():
    assert Tokens(Path("home")).client_of(Path("client-token").read_text().strip()).partition(".")[0] == "client"
    with running(Server("home", "committee.toml", "policy.toml").start().ready()) as [server]:
        asking = {"assessor": "m0", "id": "failed", "claim": "Remembered.", "evidence": "Once."}
        assert server.client().post("/v1/assess", json=asking).json()["judgment"]["label"] == "SUPPORT"


@pytest.mark.parametrize("name", ["bundle.json", "misbehaviour.json", "merge/merge.json", "run/manifest.json"])
def test_a_newer_document_is_refused(name):
    Path(name).write_text(re.sub(r'"version": \d', '"version": 99', Path(name).read_text(), count=1))
    result = audit(name.removesuffix("/manifest.json"))
    assert result.status == 1
    assert "version 99; this release reads version" in result.out


def test_a_newer_vote_log_is_refused_and_left_as_it_is():
    if is_of_version_1():
        pytest.skip("its unfinished run is not resumed")
    [log] = Path("home/votes").iterdir()
    sqlite3.connect(log).execute("PRAGMA user_version = 99")
    before, result = log.read_bytes(), astral(*VERIFY, "unfinished")
    assert result.status == 1
    assert "format version 99" in result.err
    assert log.read_bytes() == before


def test_a_run_on_incomplete_evidence_keeps_its_sentences_and_what_was_unread():
    if not Path("incomplete").exists():
        pytest.skip("version 3 was the first to have one")
    assert "Audit passed: 0 certified; 1 consistent" in audit("incomplete").out
    assert "Not read: prices.pdf, page 2: it is a scan" in astral("show", "incomplete").out
    assert astral("export", "incomplete", "--labelled").rows[0]["spans"] == [{"start": 18, "end": 34}]
    assert "may support it; no member read all of the evidence" in astral("show", "incomplete", "hours").out


def test_an_auditor_that_follows_the_docs_passes_whole_runs_and_sees_a_changed_manifest():
    if not Path("incomplete").exists():
        pytest.skip("the docs give the layout of version 3")
    roster, manifest = json.loads(Path("run/roster.json").read_text()), Path("incomplete/manifest.json")
    for folder in ("run", "scored", "incomplete"):
        audit_run(Path(folder), roster)
    manifest.write_text(manifest.read_text().replace("a scan", "empty"))
    with pytest.raises(Failed, match="closing"):
        audit_run(manifest.parent, roster)


def test_answers_with_their_sentences_documents_and_rulings_open():
    if not Path("answers").exists():
        pytest.skip("only version 2 has this run")
    assert "Audit passed: 3 certified" in astral("audit", "answers", "--roster", "answers/roster.json").out
    assert "(handbook.pdf, page 3)" in astral("show", "answers", "warranty").out
    assert "Accepted by tester (a person" in audit("run").out
