"""Rows of several sentences, from the command to the audit of their bundles."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from committee.audit import AuditFailure, audit, parse_bundle
from committee.events import Batch
from farm import api
from farm.coordinator import blocks
from farm.coordinator.remote.wire import ORDERS, SentBatch
from farm.runs.folder import Run
from tests.support.cli import astral, recorded_committee, score, write_lines
from tests.support.sentences import sentence_committee

ANSWERS = {
    "sound": "Hello! 𝒳 is right.\n\nY is just right. ",
    "flawed": "X is right. Y is wrong. Z is moot.",
    "open": "X is right. Z is moot.",
    "chat": "Hello! Hello again!",
    "one": " X is right.",
}


def verify(*options, answers=ANSWERS, committee="committee.toml", out="run"):
    rows = (
        {"id": i, "claim": text, "evidence": {"text": "E.", "title": "T"}, "label": i != "flawed"}
        for i, text in answers.items()
    )
    return astral(
        "verify", write_lines("claims.jsonl", rows), "--committee", committee, "--out", out, "--json", *options
    )


@pytest.fixture
def run(monkeypatch):
    sentence_committee(monkeypatch)
    assert verify().status == 0
    return Run.intact(Path("run"))


def test_a_row_is_stable_only_if_every_sentence_that_asserts_something_is(run):
    rows = verify().rows
    assert [(row["outcome"], row["certified"], row["score"]) for row in rows] == [
        ("stable", True, 0.8),
        ("rejected", True, 0.1),
        ("disputed", False, 0.1),
        ("unchecked", True, None),
        ("stable", True, 0.9),
    ]
    found = [
        (rows[0]["claim"][s["start"] : s["end"]], s["outcome"], s["quote"], s["source"]) for s in rows[0]["sentences"]
    ]
    assert found == [
        ("Hello!", "unchecked", None, None),
        ("𝒳 is right.", "stable", "E.", "T"),
        ("Y is just right.", "stable", "E.", "T"),
    ]
    assert rows[1]["reason"].startswith("sentence 2 of 3: 4 of 4 failed it")
    assert [(each["start"], each["end"]) for each in rows[4]["sentences"]] == [(1, 12)]
    assert "4 certified; 1 consistent" in astral("audit", "run", "--roster", "run/roster.json").out
    assert "Y is wrong." in astral("show", "run", "flawed").out


def without_a_sentence(bundle):
    del bundle["proof"]["later_sentences"][0], bundle["sentences"][1]


def with_a_gap(bundle):
    without_a_sentence(bundle)
    del bundle["proof"]["response"]["sentences"][1]


def with_two_unchecked_votes(bundle):
    statements = bundle["proof"]["statements"]
    for _ in range(2):
        statements.remove(next(each for each in statements if each["kind"] == "UNCHECKED"))


@pytest.mark.parametrize(
    ("claim_id", "alter", "check"),
    [
        ("flawed", without_a_sentence, "evidence"),
        ("flawed", with_a_gap, "evidence"),
        ("sound", lambda bundle: bundle["proof"]["later_sentences"].pop(), "evidence"),
        ("sound", lambda bundle: bundle["proof"]["later_sentences"].reverse(), "evidence"),
        ("sound", lambda bundle: bundle["proof"]["response"].update(text=ANSWERS["sound"] + "Z."), "evidence"),
        ("sound", lambda bundle: bundle["proof"]["response"].update(question="Why?"), "evidence"),
        ("sound", lambda bundle: bundle["sentences"][1].update(quote="F."), "outcome"),
        ("sound", with_two_unchecked_votes, "seal"),
    ],
)
def test_the_bundle_proves_the_whole_row(run, claim_id, alter, check):
    bundle = json.loads(astral("export", "run", claim_id).out)
    assert audit(parse_bundle(json.dumps(bundle)), run.roster).outcome == run.row(claim_id).outcome
    alter(bundle)
    with pytest.raises(AuditFailure, match=f"check '{check}'"):
        audit(parse_bundle(json.dumps(bundle)), run.roster)


def test_spans_that_skip_text_are_refused_even_under_their_own_hash(run):
    first = run.counted(run.row("flawed")).claims[0].case
    [case, _] = first.in_sentences(replace(first.response, sentences=first.response.sentences[::2]))
    assert "do not cover the text" in case.defect(run.policy.hash)


def test_a_row_stays_in_one_block_and_travels_with_its_evidence_once(monkeypatch):
    sentence_committee(monkeypatch)
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 4)
    assert [row["block"] for row in verify(answers=ANSWERS | {"long": "X is right. " * 9}).rows] == [1, 2, 3, 3, 4, 5]
    batch = next(Run(Path("run")).counted_rows(5)).deciding.record.batch
    sent = ORDERS.dumps(SentBatch.of(batch))
    assert ORDERS.loads(sent).batch == Batch(batch.cases)
    assert sent.count(b"passages") == 1


def test_a_recording_judges_a_claim_whole():
    recorded_committee({claim_id: [0.9] * 4 for claim_id in ANSWERS})
    assert [(row["outcome"], len(row["sentences"])) for row in verify().rows] == [("stable", 1)] * 5


def test_a_runs_own_judgments_replay_sentence_by_sentence(monkeypatch):
    with monkeypatch.context() as patch:
        sentence_committee(patch)
        first = verify().rows
    seats = "".join(
        f'[[assessor]]\nname = "m{n}"\nfamily = "f{n}"\nengine = "recorded"\npath = "run/judgments.parquet"\n'
        for n in range(4)
    )
    Path("replay.toml").write_text(seats)
    assert verify(committee="replay.toml", out="again").rows == first


@pytest.mark.parametrize(
    ("ids", "share", "status"),
    [("sound flawed chat", 0.5, 0), ("sound flawed chat", 0.51, 3), ("chat", 0, 3), ("one", 90, 2)],
)
def test_the_gate_counts_rows_that_assert_something(monkeypatch, ids, share, status):
    sentence_committee(monkeypatch)
    assert verify("--fail-under", share, answers={each: ANSWERS[each] for each in ids.split()}).status == status


def test_a_score_counts_whole_answers(run):
    report = score(out="scored")
    ours = report["methods"]["astral"]
    assert report["claims"] == 5
    assert ours["true_accept"] == 0.5
    assert ours["false_accept"] == 0
    assert ours["asr"]["pooled"] == 0
    assert astral("audit", "scored", "--roster", "scored/roster.json").status == 0


def test_one_call_checks_an_answer_and_a_string_never_opens_a_file(monkeypatch):
    committee = sentence_committee(monkeypatch)
    result = api.check(ANSWERS["flawed"], ["E.", "F."], "What holds?", committee)
    assert [(each.text, each.outcome) for each in result.sentences][:2] == [
        ("X is right.", "stable"),
        ("Y is wrong.", "rejected"),
    ]
    assert result.bundle().proof.response.question == "What holds?"
    with pytest.raises(api.FarmError, match="looks like a path"):
        api.check("X is right.", "committee.toml", committee=committee)
