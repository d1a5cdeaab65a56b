"""What a run and its audit promise, against a coordinator that has the run's files and no key."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from committee.audit import AuditFailure, audit
from committee.statements import Kind
from evidence_store.hashing import hash_bytes
from farm.runs.folder import Run
from tests.support.cli import REPOSITORY, astral, claims_file, labelled_file, recorded_committee, score, write_lines
from tests.support.network import Network

SUSTAINING = {"support": 0.9, "sustain": 0.9}
VOTES = {"a": [0.9] * 4, "b": [0.9, 0.9, SUSTAINING, 0.1], "c": [0.9, 0.9, 0.9, 0.1]}


def verify(votes=VOTES, out="run", claims=None):
    options = "--committee", recorded_committee(votes), "--json", "--out", out
    return astral("verify", claims or claims_file(votes), *options)


def audited(target="run"):
    return astral("audit", target, "--roster", "run/roster.json")


def test_a_sustained_counter_is_never_forgotten_and_whoever_is_not_heard_is_named():
    assert verify().outcomes[1] == ("disputed", False)
    claims = write_lines("again.jsonl", [{"id": "x", "claim": "Claim b. ", "evidence": ["On b.", "More."]}])
    [row] = verify({"x": [0.9, 0.9, 0.9, None]}, "again", claims).rows
    assert row["outcome"] == "disputed"
    assert row["unheard"] == ["m3"]
    assert "3 saw a counter to it sustained" in row["reason"]
    Path("bundle.json").write_text(astral("export", "again", "x").out)
    assert all("Not proved: m3 was not heard" in audited(target).out for target in ("again", "bundle.json"))


def test_dissent_binds_only_the_roster_that_made_it():
    assert verify().outcomes[1] == ("disputed", False)
    committee = recorded_committee({"b": [0.9] * 4})
    committee.write_text(committee.read_text().replace('"m3"', '"newcomer"'))
    swapped = astral("verify", claims_file("b"), "--committee", committee, "--json", "--out", "swapped")
    assert swapped.outcomes == [("stable", True)]


def test_no_statement_can_be_removed_from_a_bundle():
    verify()
    bundle = json.loads(astral("export", "run", "c").out)
    for at in range(len(statements := bundle["proof"]["statements"])):
        fewer = bundle["proof"] | {"statements": statements[:at] + statements[at + 1 :]}
        Path("bundle.json").write_text(json.dumps(bundle | {"proof": fewer}))
        assert "check 'seal' failed" in audited("bundle.json").out


@pytest.mark.parametrize("kept", [[1, 3], [1, 2], [2, 1, 3]])
def test_dropping_or_moving_a_block_fails_the_audit_even_with_a_fresh_manifest(monkeypatch, kept):
    monkeypatch.setattr("farm.coordinator.blocks.BLOCK_SIZE", 1)
    verify()
    blocks, table = (
        [path.read_bytes() for path in sorted(Path("run/blocks").iterdir())],
        pq.read_table("run/verdicts.parquet"),
    )
    shutil.rmtree("run/blocks")
    Path("run/blocks").mkdir()
    for number, old in enumerate(kept, 1):
        Path(f"run/blocks/{number:06}.cbor").write_bytes(blocks[old - 1])
    rows = [table.to_pylist()[old - 1] | {"block": number} for number, old in enumerate(kept, 1)]
    pq.write_table(table.from_pylist(rows, table.schema), "run/verdicts.parquet")
    judged = pq.read_table("run/judgments.parquet", filters=[("id", "in", [row["id"] for row in rows])])
    pq.write_table(judged, "run/judgments.parquet")
    run = Run(Path("run"))
    Path("run/manifest.json").write_text(run.manifest.model_copy(update={"files": run.file_hashes()}).to_json())
    assert "check 'closing' failed" in audited().out


def test_a_new_run_cannot_pass_as_an_old_one_and_an_old_one_says_what_it_does_not_prove():
    verify()
    manifest = json.loads(Path("run/manifest.json").read_text())
    Path("run/manifest.json").write_text(
        json.dumps({k: v for k, v in manifest.items() if k != "closing"} | {"version": 1})
    )
    assert audited().status == 1
    old = REPOSITORY / "tests/runs/formats/1/run"
    assert "Not proved: It is of version 1" in astral("audit", old, "--roster", old / "roster.json").out


def test_contradictory_certificates_are_equivocation():
    network = Network("pass pass pass pass")
    for seat in range(3):
        network.forge(seat, (Kind.FAIL, None, 0, 900_000), after_ms=1)
    bundle = network.run().bundle()
    assert network.outcome == "disputed"
    assert "equivocation" in audit(bundle, network.roster).reason
    with pytest.raises(AuditFailure, match=r"'equivocation' failed.*A, B, C"):
        audit(bundle.model_copy(update={"outcome": "stable", "certified": True}), network.roster)


def test_a_run_audits_after_a_copy_through_macos_or_git():
    verify()
    for path in [path for path in Path("run").rglob("*") if path.is_file()]:
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
        if path.suffix in (".json", ".toml"):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert audited().status == 0
    assert astral("show", "run").status == 0


def test_a_scored_run_with_a_fraud_in_it_audits():
    recorded_committee({"honest": [0.9] * 4, "doctored": [0.9] * 4})
    score(sources=[REPOSITORY / "examples/fraud/claims.jsonl"])
    assert audited().status == 0


ECHO = """(module (memory (export "memory") 1) (global $free (mut i32) (i32.const 0))
  (func (export "alloc") (param i32) (result i32)
    (global.get $free) (global.set $free (i32.add (global.get $free) (local.get 0))))
  (func (export "run") (param i32 i32 i32 i32) (result i64) (i64.extend_i32_u (local.get 1))))"""


def test_a_quote_has_its_pages_title_and_url_and_show_names_the_module_and_what_was_cut_off():
    Path("echo.wat").write_text(ECHO)
    assert astral("pin", "echo.wat").status == 0
    page = {"text": "The drug is not approved for children.", "url": "https://example.org"}
    quote = {"text": "approved for children.", "tool": {"module": "quote", "input": "16 38", "page": page}}
    echo = {
        "text": "It is safe.",
        "tool": {"module": hash_bytes(ECHO.encode()).hex(), "input": "It is safe.", "page": page},
    }
    passages = [
        quote | {"url": page["url"]},
        quote | {"title": "The drug is"},
        quote | {"url": "https://example.com"},
        echo,
    ]
    claims = write_lines("c.jsonl", ({"id": at, "claim": "C.", "evidence": [it]} for at, it in enumerate(passages)))
    rows = verify({str(at): [0.9] * 4 for at in range(4)}, claims=claims).rows
    assert [row["outcome"] for row in rows] == ["stable", *["invalid"] * 3]
    assert "by the module quote: The drug is not […]" in astral("show", "run", "0").out
    assert audited().status == 0


def test_a_missing_key_is_an_error_and_another_operator_under_an_old_name_gets_another_key(home):
    def first_key():
        result = astral("roster", "--committee", "committee.toml")
        return json.loads(result.out)["members"][0]["public_key"], result.err

    written = recorded_committee(VOTES).read_text()
    own, _ = first_key()
    Path("committee.toml").write_text(written.replace('"m0"', '"m0"\noperator = "another"'))
    other, said = first_key()
    assert other != own
    assert "m0 has changed since it last sat here: operator" in said
    Path("committee.toml").write_text(written)
    assert first_key()[0] == own
    shutil.rmtree(home / "keys")
    assert "the key of m0, is missing" in verify().err


def test_a_ruling_is_a_persons_and_changes_no_verdict():
    verify()
    bundle = astral("export", "run", "b").out
    assert astral("rule", "run", "b", "accept", "--reason", "I read it.", "--name", "A reader").status == 0
    for said in (astral("show", "run", "b").out, audited().out):
        assert "Accepted by A reader (a person" in said
        assert "not certified: I read it." in said
    assert astral("export", "run", "b").out == bundle
    assert "2 certified" in audited().out
    [path] = Path("run/rulings").iterdir()
    assert json.loads(path.read_text())["public_key"] not in Path("run/roster.json").read_text()
    path.write_text(path.read_text().replace("accept", "reject"))
    assert "check 'ruling' failed" in audited().out


def test_a_rerun_says_which_members_it_cannot_run():
    recorded_committee({"T": [0.9] * 4})
    astral("verify", labelled_file(["T"]), "--committee", "committee.toml", "--out", "run")
    assert "m3 was not run again" in astral("audit", "run", "--roster", "run/roster.json", "--rerun").out
