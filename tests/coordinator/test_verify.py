"""The commands, end to end, on recorded judgments."""

import json
import shutil
import stat
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from committee.events import Judged, Send
from committee.member import Member
from committee.statements import Kind, Statement
from evidence_store.hashing import hash_bytes
from farm.config.files import SHIPPED
from farm.coordinator import blocks, consensus
from farm.coordinator.keys import read_key
from farm.coordinator.vote_log import VoteLog
from farm.judging.assessors import Assessors
from farm.runs.folder import Run
from farm.runs.writing import RunWriter
from tests.support.cli import (
    DATA,
    REPOSITORY,
    astral,
    claims_file,
    needs_data,
    recorded_committee,
    write_committee,
    write_lines,
)

VOTES = {
    "stable": [0.9, 0.7, 0.8, 0.6],
    "dismissed": [0.9, 0.9, 0.9, 0.1],
    "failed": [0.1, 0.5, 0.2, 0.9],
    "disputed": [0.9, 0.9, {"support": 0.9, "sustain": 0.8}, 0.1],
    "unsure": [0.9, 0.9, 0.69, 0.51],
    "quiet": [0.9, 0.9, None, None],
}
OUTCOMES = [("stable", True)] * 2 + [("rejected", True), ("disputed", False), ("rejected", False), ("tentative", False)]


@pytest.fixture(autouse=True)
def files(home):
    recorded_committee(VOTES)
    claims_file(VOTES)


def verify(*options, out="run", claims="claims.jsonl", committee="committee.toml"):
    return astral("verify", claims, "--committee", committee, "--out", out, "--json", *options)


def audit(target="run", roster="run/roster.json"):
    return astral("audit", target, "--roster", roster)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_every_outcome_in_input_order():
    result = verify()
    assert result.outcomes == OUTCOMES
    assert [row["id"] for row in result.rows] == list(VOTES)
    assert pq.read_table("run/verdicts.parquet").to_pylist() == result.rows
    assert "3 certified; 3 consistent, not certified" in audit().out
    assert "m2 was silent on 1 of them: no recorded row has this id" in result.err


def test_the_papers_policy_leaves_a_rejection_disputed():
    assert verify("--policy", "paper").outcomes[2] == ("disputed", False)


def test_each_claim_exports_a_bundle_that_audits():
    for row in verify().rows:
        Path("bundle.json").write_text(astral("export", "run", row["id"]).out)
        result = audit("bundle.json")
        assert result.status == 0
        assert ("consistent, not certified" in result.out) == (not row["certified"])
        assert json.loads(Path("bundle.json").read_text())["proof"]["decision"]["afs_root"] == row["snapshot"]


def test_bad_rows_are_invalid_and_say_why():
    tool = {"module": "quote", "input": "0 1", "page": {"text": "4"}, "output_hash": hash_bytes(b"4").hex()}
    rows = [
        {"id": "stable", "claim": "C.", "evidence": [{"text": "4", "tool": tool}]},
        {"id": "dismissed", "claim": "C.", "evidence": [{"text": "5", "tool": tool}]},
        {"id": "failed", "claim": "C.", "evidence": []},
        {"id": "stable", "claim": "D.", "evidence": "E."},
        {"evidence": "E."},
    ]
    result = verify(claims=write_lines("bad.jsonl", rows))
    assert result.outcomes == [("stable", True)] + [("invalid", False)] * 4
    assert [row["reason"] for row in result.rows[1:]] == [
        "passage 1 does not match the hash of its recorded tool output",
        "the evidence is empty",
        "line 4: the id stable is already used by line 1",
        "line 5: `claim` is missing",
    ]
    assert audit().status == 0
    assert json.loads(astral("export", "run", "stable").out)["outcome"] == "stable"
    assert "`claim` is missing" in astral("show", "run", "4").out


def test_a_file_of_only_bad_rows_makes_a_run_and_exits_with_an_error():
    result = verify(claims=write_lines("bad.jsonl", [{"claim": 1, "evidence": "E."}]))
    assert result.status == 2
    assert json.loads(result.out)["outcome"] == "invalid"
    assert "no row was usable; the first: line 1: `claim` is not text" in result.err
    assert audit().status == 0


def test_show_says_who_objected_and_what_they_cited():
    verify()
    lines = [line.split() for line in astral("show", "run", "disputed").out.splitlines()]
    assert ["m3", "FAIL", "0.900", "[1]"] in lines
    assert ["m3", "[1]", "m2,", "m3", "m0,", "m1", "stands"] in lines
    assert ["accepted", "2", "33%"] in [line.split()[:3] for line in astral("show", "run").out.splitlines()]


def test_the_audit_queue_lists_each_disputed_claim_with_its_objectors_and_their_passage():
    verify()
    assert astral("show", "run", "--outcome", "disputed").out.splitlines() == [
        "disputed: Claim disputed.",
        "Needs review: 3 of 4 models found it supported, but m3 points to a contradiction in passage 1.",
        "m3 objected, citing [1] On disputed.",
        "",
        "1 of 6 claims are disputed.",
    ]
    assert "one of accepted, rejected, review" in astral("show", "run", "--outcome", "odd").err


def test_the_doctored_quote_of_the_example_is_fraud_whatever_the_models_say():
    recorded_committee({"honest": [0.9] * 4, "doctored": [0.9] * 4})
    assert verify(claims=REPOSITORY / "examples/fraud/claims.jsonl").outcomes == [("stable", True), ("fraud", True)]
    Path("bundle.json").write_text(astral("export", "run", "doctored").out)
    assert audit().status == 0
    assert "fraud, certified" in audit("bundle.json").out
    assert ["m0", "[1]", "upheld"] in [line.split() for line in astral("show", "run", "doctored").out.splitlines()]


def test_a_claim_that_is_accepted_on_part_of_its_evidence_is_flagged():
    rows = [("stable", ["It opens"]), ("failed", ["It opens, but not today."]), ("dismissed", ["Other."])]
    verify(claims=write_lines("c.jsonl", ({"id": i, "claim": "It opens.", "evidence": e} for i, e in rows)))
    assert [line for line in astral("show", "run").out.splitlines() if "suppressed" in line] == [
        "Evidence may have been suppressed in stable: the same claim, as failed, has more evidence and was not accepted"
    ]


def test_a_members_misbehaviour_is_kept_with_the_run_shown_and_audited(monkeypatch):
    class TwoFaced(Member):
        def handle(self, event):
            effects = super().handle(event)
            if self.seat == 3 and isinstance(event, Judged):
                subject = event.answers[0][0].case.decision.hash
                effects.append(Send(self._signer.sign(1, 1, [Statement(Kind.FAIL, subject, None, 9, 1)])))
            return effects

    monkeypatch.setattr(consensus, "Member", TwoFaced)
    assert verify().outcomes == OUTCOMES
    [proof] = Path("run/proofs").iterdir()
    assert f"m3 is proven to have committed invalid evidence pointer: {proof}" in astral("show", "run").out
    assert audit().status == 0
    assert "it proves invalid evidence pointer by m3" in audit(proof).out
    proof.write_text(proof.read_text().replace('"m3"', '"m0"'))
    assert all("check 'offence' failed" in audit(target).out for target in ("run", proof))


def test_text_stays_text_in_the_terminal():
    text = "\x1b[2J\x9b\u202e [bold]x[/bold] :smile:"
    write_lines("odd.jsonl", [{"id": "stable", "claim": text, "evidence": [{"text": text, "title": text}]}])
    printed = astral("verify", "odd.jsonl", "--committee", "committee.toml", "--out", "run").out
    for output in (printed, astral("show", "run", "stable").out, astral("show", "run", text).err):
        assert "\\x1b[2J\\x9b\\u202e [bold]x[/bold] :smile:" in output
        assert not set(output) & set("\x1b\x9b\u202e")


def test_a_copied_run_holds_no_private_key_and_audits_without_the_home(home):
    verify()
    seeds = [bytes(read_key(path, "a member")) for path in home.glob("keys/*")]
    assert len(seeds) == 4
    for seed in seeds:
        assert not any(seed in data or seed.hex().encode() in data for data in contents("run").values())
    assert {stat.S_IMODE(key.stat().st_mode) for key in home.glob("keys/*")} == {0o600}
    shutil.move("run", "elsewhere")
    shutil.rmtree(home)
    assert audit("elsewhere", "elsewhere/roster.json").status == 0
    assert not home.exists()


def test_keys_last_and_each_run_has_its_own_instance(monkeypatch):
    verify()
    verify(out="second")
    assert audit("second").status == 0
    assert Run(Path("run")).manifest.instance != Run(Path("second")).manifest.instance
    monkeypatch.setenv("ASTRAL_HOME", "stranger")
    verify(out="forged")
    assert audit("forged").status == 1
    assert "check 'roster'" in audit("forged").out


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: [rows[0] | {"outcome": "rejected"}, *rows[1:]],
        lambda rows: [rows[0] | {"claim": "Something else."}, *rows[1:]],
        lambda rows: [rows[0] | {"block": None, "outcome": "invalid", "certified": False}, *rows[1:]],
        lambda rows: rows[:-1],
        lambda rows: [*rows, rows[0] | {"id": "new"}],
        lambda rows: [*rows, rows[0] | {"id": "new", "block": None}],
    ],
)
def test_an_edited_verdict_table_fails_the_audit(change):
    verify()
    table = pq.read_table("run/verdicts.parquet")
    pq.write_table(pa.Table.from_pylist(change(table.to_pylist()), table.schema), "run/verdicts.parquet")
    assert audit().status == 1
    assert "check 'table'" in audit().out


def test_edited_judgments_fail_the_audit_and_a_changed_run_is_not_shown():
    verify()
    table = pq.read_table("run/judgments.parquet")
    rows = [row | {"confidence": 0.99} for row in table.to_pylist()]
    pq.write_table(pa.Table.from_pylist(rows, table.schema), "run/judgments.parquet")
    assert "differs from the signed votes" in audit().out
    for result in (verify(), astral("show", "run"), astral("export", "run", "stable")):
        assert result.status == 1
        assert result.out == ""
        assert "has changed" in result.err


def test_a_repeated_or_dropped_block_fails_the_audit(small_blocks):
    verify()
    shutil.copy("run/blocks/000003.cbor", "run/blocks/000004.cbor")
    assert "in the blocks twice" in audit().out
    Path("run/blocks/000001.cbor").unlink()
    assert "block 1 is missing" in audit().out


@pytest.mark.parametrize(("old", "new"), [('"k": null', '"k": 1'), ('"tau": 0.7', '"tau": 0.6'), ('"rules"', '"r"')])
def test_an_edited_policy_fails_the_audit(old, new):
    verify()
    Path("run/manifest.json").write_text(Path("run/manifest.json").read_text().replace(old, new))
    assert audit().status == 1
    assert "policy" in audit().out


def test_a_flipped_byte_or_a_lost_file_fails_the_audit():
    verify()
    shutil.copy("run/roster.json", "trusted.json")
    for path, data in contents("run").items():
        if path.name in ("manifest.json", ".gitattributes", "report.html", "committee.toml"):
            continue
        for at in range(0, len(data), len(data) // 25 or 1):
            path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
            assert "FAILED" in audit(roster="trusted.json").out, (path, at)
        path.unlink()
        assert "FAILED" in audit(roster="trusted.json").out, path
        path.write_bytes(data)
    assert audit().status == 0


def test_the_same_command_finds_its_run_and_another_never_overwrites_it():
    first, before = verify().rows, contents("run")
    assert verify().rows == first
    recorded_committee(VOTES | {"stable": [0.1] * 4})
    Path("notes").mkdir()
    Path("notes/mine.txt").write_text("mine")
    for refused in (verify(), verify("--policy", "paper"), verify(out="notes"), verify(out="claims.jsonl")):
        assert refused.status == 2
        assert "another --out" in refused.err
    assert contents("run") == before


def test_without_out_runs_go_to_folders_named_for_their_input():
    for policy in ("default", "default", "paper"):
        assert astral("verify", "claims.jsonl", "--committee", "committee.toml", "--policy", policy).status == 0
    assert len(list(Path("runs").glob("claims-*"))) == 2


def interrupt(monkeypatch, owner, name, at_call):
    original, calls = getattr(owner, name), iter(range(1, 10**6))

    def failing(*arguments):
        if next(calls) == at_call:
            raise OSError("No space left on device")
        return original(*arguments)

    monkeypatch.setattr(owner, name, failing)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 2)


@pytest.mark.parametrize(
    ("owner", "name", "at_call"),
    [
        *((VoteLog, "append", call) for call in range(1, 26, 2)),
        *((RunWriter, "add_judgments", call) for call in (1, 2, 3)),
        *((Run, "write_block", call) for call in (1, 2, 3)),
        (Assessors, "asking", 1),
        (Run, "file_hashes", 1),
    ],
)
def test_an_interrupted_run_resumes_to_the_same_verdicts(monkeypatch, small_blocks, owner, name, at_call):
    expected = verify(out="whole").rows
    interrupt(monkeypatch, owner, name, at_call)
    assert verify().status == 1
    assert "not finished" in astral("show", "run").err
    instance = Run(Path("run")).manifest.instance
    assert verify().rows == expected
    assert Run(Path("run")).manifest.instance == instance
    assert audit().status == 0
    assert Counter(Run(Path("run")).judgments()) == Counter(Run(Path("whole")).judgments())


def test_members_do_not_resume_without_their_log_or_go_back_for_a_stale_copy(monkeypatch, home):
    interrupt(monkeypatch, RunWriter, "add_judgments", 2)
    verify()
    shutil.copytree("run", "copy")
    verify()
    assert "another --out" in verify(out="copy").err
    [log] = home.glob("votes/*")
    log.write_bytes(b"")
    assert "without its vote log" in verify(out="copy").err
    log.unlink()
    assert "without its vote log" in verify(out="copy").err


def replaying(**extra):
    seats = [{"name": f"m{n}", "family": f"f{n}", "engine": "recorded"} for n in range(4)]
    return write_committee([seat | {"path": "run/judgments.parquet"} | extra for seat in seats], "replay.toml")


def test_judgments_replay_only_for_the_claim_and_snapshot_that_they_were_made_on():
    verify()
    assert verify(committee=replaying(), out="again").outcomes == OUTCOMES
    row = {"id": "stable", "claim": "Claim stable.", "evidence": ["On stable.", "More."]}
    rows = [row | {"id": "renamed"}, row | {"claim": "Other."}, row | {"id": "dismissed", "evidence": "Other."}]
    outcomes = verify(committee="replay.toml", claims=write_lines("new.jsonl", rows), out="new").outcomes
    assert outcomes == [("stable", True), ("tentative", False), ("tentative", False)]
    assert "one of: m0, m1, m2, m3" in verify(committee=replaying(recorded_as="x"), out="none").err


def test_verify_takes_the_clean_variant():
    rows = [{"support": 0.1, "variant": "injected"}, {"support": 0.9, "variant": "clean"}, 0.1]
    recorded_committee({"a": [rows] * 4, "b": [rows[:1]] * 4})
    assert verify(claims=claims_file("ab")).outcomes == [("stable", True), ("tentative", False)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"id": "a", "support": 93}], "line 1: support"),
        ([{"id": "a", "support": float("nan")}], "line 1: support"),
        ([{"id": "a", "support": 1, "sustian": 0}], "line 1: sustian: unknown key"),
        ([{"support": 1}], "line 1: `id` is missing"),
        ([{"id": 1, "support": 1}, {"id": "1", "support": 0}], "line 2: a second row"),
    ],
)
def test_a_bad_recording_is_refused(rows, cause):
    write_lines("committee-0.jsonl", rows)
    assert verify().status == 2
    assert f"committee-0.jsonl, {cause}" in verify().err


def test_bad_usage_exits_with_2_and_names_the_cause():
    Path("k.toml").write_text((SHIPPED / "policies/default.toml").read_text().replace("tau =", "k = 1\ntau ="))
    verify(out="made")
    for result, cause in [
        (verify(claims="absent.jsonl"), "cannot read absent.jsonl"),
        (verify(committee="vast"), "light, paper, small)"),
        (verify("--policy", "k.toml"), "k from 2 to 4"),
        (verify("--format", "averitec"), "no `questions` field"),
        (verify("--limit", "0"), "--limit"),
        (astral("export", "made", "absent"), "no claim with the id absent"),
        (astral("show", "."), "not a run"),
        (astral("audit", "made"), "--roster"),
        (audit("made", "claims.jsonl"), "claims.jsonl: not usable JSON"),
    ]:
        assert result.status == 2, result.err
        assert cause in result.err, result.err
    assert not Path("run").exists()


def test_recordings_and_audits_import_no_torch_ray_or_hub_client():
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["torch", "ray", "transformers", "huggingface_hub"]))
        from tests.support.cli import astral
        assert astral("verify", "claims.jsonl", "--committee", "committee.toml", "--out", "run").status == 0
        open("bundle.json", "w").write(astral("export", "run", "stable").out)
        for target in ("bundle.json", "run"):
            print(astral("audit", target, "--roster", "run/roster.json").out)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.count("Audit passed") == 2, done.stderr


@needs_data
def test_averitec_is_read_without_naming_its_format():
    recorded_committee({str(position): [0.9] * 4 for position in range(500)})
    assert verify("--limit", "60", claims=DATA / "averitec/dev.json").outcomes == [("stable", True)] * 60
