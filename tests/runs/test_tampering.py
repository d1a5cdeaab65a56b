"""Whatever is edited in a run, and however its manifest is mended, the audit fails or lists it as unchecked."""

import json
import shutil
import tomllib
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from nacl.signing import SigningKey

from committee.signing import Signer
from committee.statements import Kind
from farm.cli import inspect
from farm.coordinator.keys import read_key
from farm.runs.folder import Run
from farm.runs.rulings import Ruling
from tests.support.cli import astral, labelled_file, recorded_committee, score, write_committee

VOTES = {
    "T": [0.9] * 4,
    "F": [0.1] * 4,
    "Td": [0.9, 0.9, {"support": 0.9, "sustain": 0.9}, 0.1],
    "Ts": [0.9] * 3 + [None],
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("made")), pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASTRAL_HOME", str(folder / "home"))
        recorded_committee(VOTES)
        score("--attacks", "none", sources=[labelled_file(VOTES)])
    return folder


@pytest.fixture(autouse=True)
def copied(made, home):
    shutil.copytree(made, ".", dirs_exist_ok=True)


def audited():
    run = Run(Path("run"))
    Path("run/manifest.json").write_text(run.manifest.model_copy(update={"files": run.file_hashes()}).to_json())
    return astral("audit", "run", "--roster", "run/roster.json")


def edit(name, change):
    table = pq.read_table(name)
    pq.write_table(pa.Table.from_pylist(change(table.to_pylist()), table.schema), name)


def changing(where, **values):
    return lambda rows: [row | values if where.items() <= row.items() else row for row in rows]


def test_tables_that_are_only_written_again_pass():
    for name in ("verdicts", "judgments"):
        edit(f"run/{name}.parquet", list)
    assert audited().status == 0


def test_files_that_nobody_signed_are_listed_as_unchecked():
    Path("run/blocks/extra.cbor").touch()
    [line] = (line for line in audited().out.splitlines() if "these files" in line)
    assert line.endswith(
        "unchecked: blocks/extra.cbor, committee.toml, paper.html, report.html, report.json, scored.json, "
        "scores.csv, scores.tex."
    )


@pytest.mark.parametrize(
    ("name", "column", "kind"),
    [
        ("verdicts", "certified", pa.string()),
        ("verdicts", "block", pa.float64()),
        ("judgments", "confidence", pa.string()),
    ],
)
def test_a_column_of_another_type_fails(name, column, kind):
    table = pq.read_table(path := f"run/{name}.parquet")
    pq.write_table(table.set_column(table.column_names.index(column), column, table[column].cast(kind)), path)
    assert f"has the column {column} as" in audited().out


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: [rows[0] | {"label": "REJECT", "confidence": 0.5}, *rows],
        lambda rows: [*rows, rows[0] | {"label": None, "silence": "it was asleep"}],
        lambda rows: [*rows, rows[0] | {"label": "REJECT", "confidence": 0.5, "variant": "Clean"}],
        lambda rows: [*rows, rows[0] | {"id": "nowhere"}],
        lambda rows: [*rows, rows[0] | {"assessor": "nobody"}],
        lambda rows: [*rows, rows[0] | {"sentence": 3}],
        lambda rows: [row for row in rows if (row["id"], row["assessor"]) != ("T", "m0")],
        changing({"id": "Td", "label": "SUSTAIN"}, label="DISMISS"),
        changing({"id": "F"}, label="PERHAPS"),
        changing({"id": "T"}, label="SUSTAIN"),
        changing({"id": "T"}, claim_hash="00"),
        changing({"id": "Ts", "assessor": "m3"}, label="SUPPORT", confidence=0.9, cited_passage=0),
    ],
)
def test_judgments_that_contradict_what_was_signed_fail(change):
    edit("run/judgments.parquet", change)
    assert "Audit FAILED" in audited().out


@pytest.mark.parametrize("key", ["source", "committee", "started"])
def test_the_manifest_is_signed(key):
    manifest = json.loads(Path("run/manifest.json").read_text())
    Path("run/manifest.json").write_text(json.dumps(manifest | {key: "another"}))
    assert "check 'closing' failed" in audited().out
    assert astral("show", "run").status == 1


@pytest.mark.parametrize("change", [{"id": "nowhere"}, {"sentence": 1}, {"sentence": -1}])
def test_a_ruling_on_a_row_or_sentence_that_is_absent_fails(change):
    astral("rule", "run", "Td", "accept", "--reason", "I read it.")
    [path], key = Path("run/rulings").iterdir(), SigningKey.generate()
    draft = Ruling.from_json(path.read_bytes()).model_copy(update=change | {"public_key": bytes(key.verify_key)})
    path.write_text(draft.model_copy(update={"signature": key.sign(draft.hash).signature}).to_json())
    assert "check 'ruling' failed" in audited().out


@pytest.mark.parametrize("how", ["in its place", "before it", "after it"])
def test_a_member_cannot_change_or_add_a_vote_after_the_seal(how):
    run = Run(Path("run"))
    record = next(run.counted_rows(1)).deciding.record
    [signer, *_] = (Signer(read_key(path, ""), run.scope) for path in Path("home/keys").iterdir())
    own = next(it for it in record.ballots if it.signer == signer.seat and it.statements[0].kind is Kind.PASS)
    other = own.statements[0]._replace(confidence=999_999)
    whole, alone = (signer.sign(own.height, own.view, its) for its in ([other, *own.statements[1:]], [other]))
    ballots = {
        "in its place": [whole if each is own else each for each in record.ballots],
        "before it": [alone, *record.ballots],
        "after it": [*record.ballots, alone],
    }
    run.write_block(1, replace(record, ballots=tuple(ballots[how])))
    assert "check 'seal' failed" in audited().out


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("options", [[], ["F"], ["--outcome", "stable"]])
def test_show_prints_no_verdict_that_was_not_signed(monkeypatch, options, is_large):
    monkeypatch.setattr(inspect, "_MOST_BLOCKS_AUDITED", 0 if is_large else 1)
    edit("run/verdicts.parquet", changing({"id": "F"}, outcome="stable", claim="A forged claim."))
    audited()
    shown = astral("show", "run", *options)
    assert shown.status == 1
    assert "forged" not in shown.out


def test_show_marks_what_is_only_a_note():
    for options in ([], ["Ts"]):
        assert "no recorded row has this id (an unsigned note)" in astral("show", "run", *options).out


def test_a_runs_committee_names_no_whole_path_and_moves_with_its_files():
    assert tomllib.loads(Path("run/committee.toml").read_text())["assessor"][0]["path"] == "../committee-0.jsonl"
    assert astral("verify", "claims.jsonl", "--committee", "run/committee.toml", "--out", "again").status == 0


def replayed(**values):
    edit("run/judgments.parquet", changing({"id": "T"}, **values))
    seats = [
        {"name": f"m{at}", "family": f"f{at}", "engine": "recorded", "path": "run/judgments.parquet"} for at in range(4)
    ]
    return astral("verify", "claims.jsonl", "--committee", write_committee(seats), "--json", "--out", "replay")


@pytest.mark.parametrize("label", ["ABSTAIN", "support", "SUSTAIN"])
def test_a_recording_with_an_unknown_label_is_refused(label):
    assert f"has the label '{label}'" in replayed(label=label).err


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"finding": "language", "label": None}, "0 of 4 answered; it takes 3; 4 cannot read its language"),
        ({"finding": "language"}, "0 of 4 answered; it takes 3; 4 cannot read its language"),
        ({"finding": "no claim"}, "4 of 4 found that it asserts nothing"),
        ({"finding": "silent"}, "0 of 4 answered; it takes 3"),
        ({"cited_passage": 9}, "0 of 4 answered; it takes 3"),
    ],
)
def test_recorded_abstentions_and_answers_that_do_not_fit_make_a_run_that_passes_its_audit(values, reason):
    assert replayed(**values).rows[0]["reason"] == reason
    assert astral("audit", "replay", "--roster", "replay/roster.json").status == 0
