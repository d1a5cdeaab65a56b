"""What a person's rulings come to, and the labelled rows that they make."""

import csv
import shutil
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import pytest
import tomli_w

from farm.config.policies import load_policy
from farm.inputs.reading import read_claims
from farm.runs import rulings
from farm.runs.folder import Run
from farm.runs.writing import _put_aside
from farm.training.examples import SOUND, UNKNOWN, UNSUPPORTED, example_of
from tests.support.cli import astral, recorded_committee, write_committee, write_lines
from tests.support.reading import gold
from tests.support.sentences import sentence_committee

ANSWERS = {"open": "𝒳 is right. Y is moot. Z is moot.", "flawed": "X is right. Y is wrong.", "sound": "X is right."}
EVIDENCE = [{"text": "E.", "title": "T", "url": "a.pdf, page 1"}, {"price": 9.5, "stock": {"red": 0}}]


@pytest.fixture
def verify(monkeypatch):
    def verify(answers=ANSWERS, **more):
        rows = [{"id": i, "claim": it, "question": f"{i}?", "evidence": EVIDENCE, **more} for i, it in answers.items()]
        claims = write_lines("claims.jsonl", [*rows, rows[0]])
        return astral("verify", claims, "--committee", sentence_committee(monkeypatch), "--out", "run", "--json").rows

    return verify


def rule(claim_id, steps):
    """A step is an action, and may end with the number of a sentence."""
    for step in steps.split():
        action, _, sentence = step.partition(":")
        result = astral("rule", "run", claim_id, action, *(["--sentence", sentence] if sentence else []))
        assert result.status == 0, result.err
    return result.out


def test_each_row_and_sentence_has_one_decision(verify):
    rows = verify(decision="theirs")
    assert [row["decision"] for row in rows] == ["review", "rejected", "accepted", "invalid"]
    assert [each["decision"] for each in rows[0]["sentences"]] == ["accepted", "review", "review"]
    assert rows[0]["input_decision"] == "theirs"
    assert "1 of 4 claims are for review." in astral("show", "run", "--outcome", "review").out
    assert "1 of 4 claims are rejected." in astral("show", "run", "--outcome", "rejected").out


@pytest.mark.parametrize(
    ("claim_id", "steps", "label", "faults"),
    [
        ("open", "accept:2", None, None),
        ("open", "accept:2 accept:3", "supported", []),
        ("open", "reject", "unsupported", []),
        ("open", "reject:2 accept", "supported", []),
        ("open", "accept reject:1", "unsupported", ["𝒳 is right."]),
        ("open", "reject accept:1 accept:2 accept:3", "supported", []),
        ("open", "accept reject:3 undo", "supported", []),
        ("open", "accept undo", None, None),
        ("flawed", "accept:2", "supported", []),
        ("flawed", "reject:1", "unsupported", ["X is right.", "Y is wrong."]),
        ("sound", "accept reject:1", "unsupported", ["X is right."]),
    ],
)
def test_the_latest_ruling_holds(verify, claim_id, steps, label, faults):
    verify()
    Path("run/report.html").unlink()
    rule(claim_id, steps)
    exported = astral("export", "run", "--labelled").rows
    found = [(row["label"], [row["claim"][it["start"] : it["end"]] for it in row["spans"]]) for row in exported]
    assert found == ([(label, faults)] if label else [])


def test_a_certified_verdict_is_marked_wrong_and_stays_as_it_was(verify):
    verify({"sound": "X is right."})
    assert "the certified verdict is marked wrong" in rule("sound", "reject")
    sheet = csv.DictReader(astral("export", "run", "--csv").out.splitlines())
    assert [(row["decision"], row["ruled"]) for row in sheet] == [("accepted", "rejected"), ("invalid", "")]
    assert "Audit passed: 1 certified" in astral("audit", "run", "--roster", "run/roster.json").out


def test_neither_a_clock_that_ran_ahead_nor_a_copied_file_changes_what_holds(verify):
    verify()
    with mock.patch.object(rulings, "datetime", wraps=datetime) as clock:
        clock.now.return_value = datetime(2999, 1, 1, tzinfo=UTC)
        rule("open", "reject")
    rule("open", "accept reject undo")
    for path in list(Path("run/rulings").iterdir()):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    assert rulings.rulings_of(Run(Path("run")))["open"].decision == "accepted"


def test_training_reads_the_labelled_rows_as_they_were_judged(verify):
    [judged, *_] = verify()
    rule("open", "accept:2 reject:3")
    exported = astral("export", "run", "--labelled")
    assert list(exported.rows[0]) == ["id", "claim", "question", "evidence", "label", "spans"]
    Path("labelled.jsonl").write_text(exported.out)
    [row] = read_claims(Path("labelled.jsonl")).rows
    assert row.content.snapshot.root.hex() == judged["snapshot"]
    assert row.content.question == "open?"
    assert example_of(row, False, "file").sentences == [SOUND, SOUND, UNSUPPORTED]


def taught():
    Path("labelled.jsonl").write_text(astral("export", "run", "--labelled").out)
    return [example_of(row, gold(row), "file").sentences for row in read_claims(Path("labelled.jsonl")).rows]


def test_neither_an_undecided_sentence_nor_a_refusal_is_taught_as_supported(verify):
    verify({"open": ANSWERS["open"], "refusal": "Hello there."})
    rule("open", "reject:3")
    rule("refusal", "accept")
    assert taught() == [[SOUND, UNKNOWN, UNSUPPORTED], [UNKNOWN]]


def test_an_answer_that_was_judged_whole_is_not_taught_as_faulty_throughout():
    claims = write_lines("claims.jsonl", [{"id": "a", "claim": ANSWERS["flawed"], "evidence": "E."}])
    astral("verify", claims, "--committee", recorded_committee({"a": [0.9] * 4}), "--policy", "paper", "--out", "run")
    rule("a", "reject")
    assert taught() == [[UNKNOWN, UNKNOWN]]


def test_a_ruling_that_would_not_do_what_was_typed_is_refused(verify):
    verify()
    rule("open", "reject:1")
    assert "not on sentence 2" in astral("rule", "run", "open", "undo", "--sentence", 2).err
    assert "--reason" in astral("rule", "run", "open", "note").err
    assert "No ruling decides it" in rule("open", "undo:1")


def test_rulings_that_were_put_aside_with_their_run_are_named(verify):
    verify()
    rule("open", "accept")
    _put_aside(Path("run"))
    verify()
    assert "stay with that run, in run/earlier/1" in astral("show", "run").out
    assert len(astral("export", "run/earlier/1", "--labelled").rows) == 1


def test_rows_with_the_same_evidence_are_held_out_by_their_question(verify):
    verify({name: f"{name} is moot." for name in "abcde"})
    for name in "abcde":
        rule(name, "accept")
    assert [row["group"] for row in astral("export", "run", "--labelled").rows] == [f"{name}?" for name in "abcde"]


@pytest.mark.slow
def test_a_tiny_model_learns_from_the_rulings(verify, twins):
    good, bad = "The mill is sound.", "The mill is doubtful."
    answers = {f"{n}": f"{good} {bad if n % 2 else good}" for n in range(40)}
    verify(answers)
    Path("run/report.html").unlink()
    for name in answers:
        rule(name, "reject:2" if int(name) % 2 else "accept")
    Path("labelled.jsonl").write_text(astral("export", "run", "--labelled").out)
    policy = load_policy("default").model_dump(exclude_none=True)
    del policy["inference"]["screen"]
    Path("policy.toml").write_text(tomli_w.dumps(policy))
    options = "--policy", "policy.toml", "--committee"
    trained = astral("train", "labelled.jsonl", "--out", "trained", *options, write_committee([twins.seat("llama")]))
    assert trained.status == 0, trained.err
    verdicts = astral("verify", "labelled.jsonl", "--json", *options, "trained/committee.toml").rows
    assert [row["decision"] == "accepted" for row in verdicts] == [True, False] * 20
