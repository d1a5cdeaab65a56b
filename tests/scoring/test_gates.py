"""`verify --max-false-accept` and `compare --fail-if-worse`."""

import json

import pytest

from farm.runs.decision import Decision
from farm.scoring.comparing.pairing import ComparedRow, regressions
from tests.support.cli import astral, write_lines
from tests.support.sentences import sentence_committee


@pytest.fixture
def verify(monkeypatch):
    committee = sentence_committee(monkeypatch)

    def run(rows, *options, out="run"):
        file = write_lines("rows.jsonl", ({"evidence": "It is so."} | row for row in rows))
        return astral("verify", file, "--committee", committee, "--out", out, *options)

    return run


LABELLED = [
    {"id": "slipped", "claim": "It slipped through.", "label": "hallucinated"},
    {"id": "caught", "claim": "It is wrong.", "label": 0},
    {"id": "doubted", "claim": "It is moot.", "label": False},
    {"id": "refused", "claim": "Hello there.", "label": "unsupported"},
    {"id": "unusable", "claim": "", "label": "unsupported"},
    {"id": "sound", "claim": "It is so.", "label": "supported"},
    {"id": "unlabelled", "claim": "It is too."},
]


def test_false_accepts_over_the_limit_fail_and_are_named(verify):
    assert verify(LABELLED, "--max-false-accept", 0.25).status == 0
    failed = verify(LABELLED, "--max-false-accept", 0.24, "--fail-under", 0.9, "--json")
    assert failed.status == 3
    assert (
        "1 of 4 rows that are labelled unsupported are accepted, which is over 0.24.\n- slipped (accepted)"
        in failed.err
    )
    assert "- doubted (review) It is moot." in failed.err
    assert len(failed.out.splitlines()) == len(LABELLED)


@pytest.mark.parametrize(
    ("label", "options", "cause"),
    [
        (None, [0], "has none"),
        (1, [0], "has none"),
        ("meh", [0], "--supported meh"),
        ("meh", [0, "--supported", "mhe"], "which no row has"),
        (0, [5], "0 to 1"),
    ],
)
def test_a_limit_that_could_not_fail_is_refused_before_the_run(verify, tmp_path, label, options, cause):
    result = verify([{"claim": "It is.", "label": label}], "--max-false-accept", *options)
    assert result.status == 2
    assert cause in result.err
    assert not (tmp_path / "run").exists()


def test_labels_of_ones_own_reach_the_gate_the_report_and_the_comparison(verify, tmp_path):
    def labelled(answer):
        claims = {"ok": "It is so.", "n/a": "It is too.", "bad": answer}
        return [{"id": label, "claim": claim, "label": label} for label, claim in claims.items()]

    gate = "--supported", "OK", "--max-false-accept", 0
    assert verify(labelled("It is wrong."), *gate, out="old").status == 0
    assert "1 of 1 rows that are labelled unsupported" in verify(labelled("It slipped."), *gate, out="new").err
    astral("rule", "new", "bad", "reject")
    assert "How good is this committee" in (tmp_path / "new/report.html").read_text()
    assert "Audit passed" in astral("audit", "new", "--roster", "new/roster.json").out
    assert "- bad (rejected, then accepted)" in astral("compare", "old", "new", "--fail-if-worse").err
    verify(labelled("It slipped."), out="new")
    assert "“ok” have no known meaning" in astral("compare", "old", "new", "--json").err


def test_a_release_that_words_its_answers_anew_is_held_against_the_last(verify):
    for out, answers in {
        "old": ("So.", "Thus."),
        "new": ("Hello.", "It is wrong."),
        "shy": ("Hello.", "Just so."),
    }.items():
        verify([{"question": f"Why {at}?", "claim": each} for at, each in enumerate(answers)], out=out)
    failed = astral("compare", "old", "new", "--fail-if-worse", "--json")
    assert failed.status == 3
    assert "- 1 (accepted, then rejected) It is wrong." in failed.err
    assert [each["id"] for each in json.loads(failed.out)["worse"]["no_longer_accepted"]] == ["1"]
    assert astral("compare", "old", "new").status == 0
    assert astral("compare", "old", "shy", "--fail-if-worse").status == 0


def rows(text):
    """Each word is an id, a decision, and optionally + or - for its label, a claim and a question."""
    for word in text.split():
        name, decision, label, claim, question = [*word.split(":"), "", "", ""][:5]
        claim, gold = None if decision == "invalid" else claim or name, {"+": True, "-": False}.get(label)
        yield ComparedRow(name, Decision(decision), "", True, claim, question or None, None, label, gold, None)


@pytest.mark.parametrize(
    ("first", "second", "worse"),
    [
        ("a:accepted:+", "a:review:+", "a"),
        ("a:review:-", "a:accepted:-", "a"),
        ("a:accepted:+", "a:invalid", "a"),
        ("a:accepted:+ b:rejected:+", "a:rejected:+ b:accepted:+", "a"),
        ("a:rejected:-", "a:review:-", ""),
        ("a:accepted:-", "a:rejected:-", ""),
        ("a:accepted:+", "a:unchecked:+:other", ""),
        ("a:accepted:+ b:accepted:+", "a:accepted:+", ""),
        ("a:accepted:+", "b:rejected:+", "a"),
        ("0:accepted:+:x 1:rejected:-:y", "0:rejected:-:y 1:accepted:+:x", ""),
        ("a:accepted b:accepted", "a:accepted b:review", "b"),
        ("a:accepted b:accepted", "a:accepted", "b"),
        ("a:accepted b:rejected", "a:rejected b:accepted", ""),
        ("a:accepted", "a:unchecked::other", ""),
        ("0:accepted::x:p 1:rejected::y:q", "0:rejected::z:q 1:unchecked::w:p", ""),
        ("0:accepted::x:p", "0:unchecked::y:q", "0"),
        ("a:accepted:+ b:accepted", "a:accepted:+ b:rejected", "b"),
    ],
)
def test_which_rows_make_a_run_worse(first, second, worse):
    found = regressions(list(rows(first)), list(rows(second)))
    assert [one.id for one, _ in found.newly_wrong + found.no_longer_accepted] == worse.split()
