"""`astral train`, with a tiny model in a real Ray actor, and its parts on made-up states."""

import shutil
from pathlib import Path

import pytest
import tomli_w
import torch

from evidence_store.snapshot import Passage, Snapshot
from farm.config.committees import load_committee
from farm.config.policies import load_policy
from farm.errors import InputError
from farm.inputs.reading import read_claims
from farm.inputs.rows import Content, Row
from farm.training import examples
from farm.training.examples import Example, example_of, weights_of
from farm.training.fitting import Layer
from farm.training.public import composing
from farm.training.validation import folds_of, validate
from tests.support.cli import astral, write_committee, write_lines

GOOD, BAD = "The mill is sound.", "The mill is doubtful."
FOREIGN = {"claim": "Die Mühle ist am Sonntag geschlossen.", "evidence": ["The mill stands."], "label": False}
CONTRADICTED, SILENT = (0, 1, 0, 0), (0, 0, 1, 0)


def answers(numbers):
    """A head can learn that an answer is unsupported if any sentence of it is the doubtful one."""
    for n in numbers:
        claim = " ".join([[GOOD], [BAD], [GOOD, GOOD], [GOOD, BAD], [GOOD], [BAD, GOOD]][n % 6])
        spans = [{"start": claim.index(BAD), "end": claim.index(BAD) + len(BAD)}] if BAD in claim else []
        yield {"id": str(n), "claim": claim, "evidence": [f"Mill {n} stands."], "label": not spans, "spans": spans}


def test_a_new_member_gets_a_head_that_a_run_uses_and_fitting_again_loads_no_model(twins, monkeypatch):
    policy = load_policy("default").model_dump(exclude_none=True)
    del policy["inference"]["screen"]
    Path("policy.toml").write_text(tomli_w.dumps(policy))
    write_committee([twins.seat("llama")])
    command = (
        "train",
        write_lines("fit.jsonl", [*answers(range(60)), FOREIGN]),
        "--policy",
        "policy.toml",
        "--out",
        "trained",
    )
    first, again = (astral(*command, "--committee", "committee.toml") for _ in range(2))
    assert first.status == 0, first.err
    assert "Inferred 60 prompts and loaded 1 models" in first.err
    assert "loaded 1 models" not in again.err
    assert again.out == first.out

    [entry] = load_committee("trained/committee.toml").assessors
    kept = astral(*command, "--committee", "trained/committee.toml")
    # The claims of one sentence are too short to be known again.
    assert "31 rows that a head has learnt from are left out" in " ".join(kept.err.split())
    assert "Fitted on 30 claims" in kept.out
    assert "kept" in kept.out
    assert load_committee("trained/committee.toml").assessors[0].adapter_hash == entry.adapter_hash

    learnt = write_lines("learnt.jsonl", (row for row in answers(range(60)) if row["claim"].count(".") > 1))
    assert "learnt from every row" in astral("calibrate", learnt, "--committee", "trained/committee.toml").err

    shutil.move("trained", "moved")
    unseen = list(answers(range(100, 106)))
    options = "--committee", "moved/committee.toml", "--policy", "policy.toml", "--json"
    verdicts = astral("verify", write_lines("new.jsonl", unseen), *options).rows
    assert [each["outcome"] == "stable" for each in verdicts] == [row["label"] for row in unseen]

    # These stand for the public sets, so that their states are at hand. The default policy's screen must not load.
    monkeypatch.setattr(composing, "public_rows", lambda *_: read_claims(Path("fit.jsonl")))
    assert "nothing to learn" in astral("train", "--committee", "moved/committee.toml", "--out", "moved").err
    write_committee([twins.seat("llama", adapter=f"moved/{entry.adapter}"), twins.seat("llama") | {"name": "new"}])
    added = astral("train", "--committee", "committee.toml", "--out", "moved")
    assert "llama keeps its head, which has seen these rows" in added.err
    assert "loaded 1 models" not in added.err
    old, new = load_committee("moved/committee.toml").assessors
    assert old.adapter_hash == entry.adapter_hash
    # Each was calibrated on the held-out scores of heads that started from nothing.
    assert old.calibration.slope == new.calibration.slope


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([row | {"group": "one"} for row in answers(range(12))], [], "takes 5 sources, and these have 1"),
        ([row | {"spans": [{"start": 5, "end": 900}]} for row in answers(range(12))], [], "line 1: `spans` must be"),
        ([row | {"spans": [{"start": 0, "end": 3}]} for row in answers(range(12))], [], "labelled as supported"),
        (list(answers(range(12))), ["--layers", "llama=9"], "has only 2 layers"),
        (list(answers(range(12))), ["--layers", "nobody=1"], "names nobody"),
        (list(answers(range(12))), ["--policy", "paper"], "uses no heads"),
        (list(answers(range(12))), ["--out", "."], "was not written by `astral train`"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_any_model_runs(twins, rows, options, cause):
    committee = write_committee([twins.seat("llama")])
    result = astral("train", write_lines("fit.jsonl", rows), "--committee", committee, "--out", "trained", *options)
    assert result.status == InputError.exit_status
    assert cause in " ".join(result.err.split())


@pytest.mark.parametrize(
    ("claim", "label", "spans", "expected"),
    [
        ("It is red.", "refuted", None, [CONTRADICTED]),
        ("It is red.", "NOT ENOUGH INFO", None, [SILENT]),
        ("It is red.", "unsupported", None, [examples.UNSUPPORTED]),
        ("It is red. It is old.", "refuted", None, [examples.UNKNOWN] * 2),
        ("It is red. It is old.", "refuted", '[{"start": 17, "end": 20}]', [examples.SOUND, examples.UNSUPPORTED]),
        (
            "Hi! It is old.",
            "supported",
            [{"start": 0, "end": 3, "label": "no claim"}],
            [examples.NO_CLAIM, examples.SOUND],
        ),
        ("It is red.", "refuted", [{"start": 6, "end": 9, "label_type": "Evident Baseless Info"}], [SILENT]),
    ],
)
def test_labels_and_spans_say_what_each_sentence_may_be(claim, label, spans, expected):
    row = Row("1", "line 1", Content(claim, Snapshot((Passage("E."),)), label), extra={"spans": spans})
    assert example_of(row, label == "supported", "file").sentences == expected


def made_up(count):
    """The first channel tells the classes apart, a little."""
    torch.manual_seed(0)
    rows = [
        Example(n % 2 == 0, [CONTRADICTED if n % 2 else examples.SUPPORTED], "kind", str(n // 4)) for n in range(count)
    ]
    return rows, [torch.randn(1, 64) + torch.eye(1, 64) * (1 if it.supported else -1) for it in rows]


def test_a_head_that_is_already_right_is_not_replaced_by_one_that_fits_noise():
    weight = torch.zeros(4, 64)
    weight[0, 0] = 0.01
    found = validate(*made_up(40), start := Layer(weight, torch.zeros(4)), is_new=False)
    assert found.after.value < found.before.value
    assert found.layer is start


def test_held_out_scores_are_at_chance_where_the_labels_mean_nothing():
    rows, _ = made_up(200)
    found = validate(rows, list(torch.randn(200, 1, 2048)), Layer(torch.zeros(4, 2048), torch.zeros(4)), is_new=True)
    assert found.after.low < 0.5 < found.after.high


def test_a_source_stays_in_one_fold_and_classes_weigh_alike_within_a_kind():
    rows = made_up(40)[0] + [Example(n == 0, [], "other", "lopsided") for n in range(10)]
    assert len(set(zip((it.source for it in rows), folds_of(rows), strict=True))) == 11
    assert weights_of(rows)[40] == pytest.approx(sum(weights_of(rows)[41:]))
