"""`astral compare`, and verdicts and scores as tables."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest

from farm.report.intervals import clopper_pearson, clusters, paired
from farm.runs.sheet import write_sheet
from farm.scoring.intervals import Bootstrap, Rate
from tests.support.cli import astral, astral_process, bare_policy, labelled_file, recorded_committee, score, write_lines

IDS = [f"{label}{n}" for label in "TF" for n in range(20)]
RIGHT = {i: [0.9 if i[0] == "T" else 0.1] * 4 for i in IDS}


def verify(out, *options, source="claims.jsonl"):
    result = astral("verify", source, "--committee", "committee.toml", "--out", out, *options)
    assert result.status == 0, result.err


def compared(*runs):
    result = astral("compare", *runs, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def sheet(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_compare_gives_the_differences_the_figures_and_the_claims():
    labelled_file(IDS)
    recorded_committee(RIGHT)
    score(out="before")
    recorded_committee({i: [0.1] * 5 if i in IDS[:10] else [RIGHT[i][0]] * 5 for i in IDS})
    labelled_file(IDS[:-1])
    score(*bare_policy(), out="after")
    found = compared("before", "after")
    assert [(each["id"], each["first"]["outcome"], each["second"]["outcome"]) for each in found["changed"]] == [
        (i, "stable", "rejected") for i in IDS[:10]
    ]
    assert "m4" in [each["what"] for each in found["committee"]]
    assert {"what": "inference.calibrated", "first": True, "second": False} in found["policy"]
    assert found["input"]["shared"] == 39
    assert found["input"]["only_first"] == ["F19"]
    fell, level = (found["figures"][f"{kind} claims accepted"] for kind in ("supported", "unsupported"))
    assert fell["change"] == -0.5
    assert fell["interval"][0] < -0.5 < fell["interval"][1] < 0
    assert level["change"] == 0
    assert level["interval"][0] < 0 < level["interval"][1]
    assert found["figures"]["supported claims accepted under attack"]["change"] < 0
    said = astral("compare", "before", "after").out
    assert "m4 is only in the second run" in said
    assert "10 of the 39 shared claims changed" in said


def test_a_committee_that_withstands_fewer_liars_gains_nothing_under_attack():
    labelled_file(IDS[15:25])
    recorded_committee(RIGHT)
    score("--attacks", "A2", out="before")
    score("--attacks", "A2", "--drop", "m3", out="after")
    found = compared("before", "after")
    assert {"what": "f", "first": 1, "second": 0} in found["committee"]
    assert [name for name in found["figures"] if "attack" in name] == []
    assert "f fell from 1 to 0" in astral("compare", "before", "after").out


def test_claims_pair_by_their_text_whatever_their_order_and_ids():
    recorded_committee(RIGHT)
    verify("first", source=labelled_file(["T0", "T1", "F0"]))
    renamed = {"T5": "T1", "F5": "F0", "T0": "T9"}
    rows = ({"id": i, "claim": f"Claim {was}.", "evidence": [f"On {was}.", "More."]} for i, was in renamed.items())
    verify("second", source=write_lines("other.jsonl", rows))
    found = compared("first", "second")
    assert found["changed"] == []
    assert found["input"]["only_first"] == ["T0"]
    assert found["input"]["only_second"] == ["T0"]
    assert astral("compare", "first", "nowhere").status == 2


def test_no_text_in_a_sheet_is_a_formula_and_all_of_it_is_kept():
    texts = ["=1+1", "+1", "-2 is small", "@SUM(A1)", " =A1", "\uff1d1", 'Two\nlines, "quoted", é 中']
    recorded_committee({f"={n}": [0.9] * 4 for n in range(len(texts))})
    rows = ({"id": f"={n}", "claim": text, "evidence": text, "=note": text, "n": -3} for n, text in enumerate(texts))
    verify("run", source=write_lines("claims.jsonl", rows))
    exported = astral_process("export", "run", "--csv", env={"PYTHONIOENCODING": "ascii"}, encoding="utf-8")
    assert exported.out.startswith("\ufeffid,decision,"), exported.err
    Path("sheet.csv").write_text(exported.out, encoding="utf-8")
    found = sheet("sheet.csv")
    assert [row["'=note"] for row in found] == [f"'{text}" for text in texts[:-1]] + texts[-1:]
    assert {(row["id"][:2], row["n"], row["decision"]) for row in found} == {("'=", "-3", "accepted")}


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_is_a_formula_whatever_a_spreadsheet_splits_on(delimiter):
    texts = ["a;=1+1;b", 'a;"=1+1";b', "a; @SUM(A1)", "a\t=1+1", "a\n=1+1;b", "a\r-1+1", "a;;+1", "a,=1+1"]
    write_sheet(written := io.StringIO(newline=""), [["id", text] for text in texts])
    cells = [cell for row in csv.reader(written.getvalue().splitlines(), delimiter=delimiter) for cell in row]
    assert [cell for cell in cells if cell.lstrip('" ').startswith(tuple("=+-@"))] == []


def test_no_text_reads_as_a_command_in_the_log_of_a_ci_service(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    ids = ["::error::x", "##[error]x", "a ##vso[task.complete]"]
    recorded_committee({i: [0.9, 0.9, 0.6, 0.6] for i in ids})
    rows = ({"id": i, "claim": "Some words. " * 2 + "\n ::add-mask::words " * 5, "evidence": "::stop::"} for i in ids)
    command = "verify", write_lines("claims.jsonl", rows), "--committee", "committee.toml", "--out", "run"
    commands = [command, (*command, "--json"), ("export", "run", "--csv"), ("show", "run", "--outcome", "review")]
    printed = [astral(*each).out for each in (*commands, *((it, "run", i) for it in ("show", "export") for i in ids))]
    assert [found for text in printed for found in re.findall(r"(?m)^\s*::|##\w*\[", text)] == []
    assert "error::x" in printed[0]
    assert [json.loads(line)["id"] for line in printed[1].splitlines()] == ids


def test_scores_come_as_csv_and_latex():
    recorded_committee(RIGHT | {"T0": [0.1] * 4})
    ours = score(sources=[labelled_file(IDS, "50%_of&.jsonl")])["methods"]["astral"]
    rows = {(row["method"], row["figure"], row["attack"]): row for row in sheet("run/scores.csv")}
    row = rows["astral", "true_accept", ""]
    assert float(row["low"]) < float(row["share"]) == ours["true_accept"] == 0.95 < float(row["high"])
    assert float(rows["astral", "asr", "pooled"]["share"]) == ours["asr"]["pooled"]
    latex = Path("run/scores.tex").read_text()
    assert latex.count(r"\begin{tabular}") == 3
    assert "95.0" in latex
    assert "%" not in latex.replace(r"\%", "")


def test_a_claim_counts_once_however_often_it_was_tried():
    hits = np.arange(40) < 8
    bootstrap = Bootstrap([str(n) for n in range(40)], seed=1)
    assert bootstrap.exact(Rate(np.tile(hits, (4, 1)), np.full(40, True))) == clopper_pearson(8, 40)
    ((low, high),) = bootstrap.intervals([Rate(np.full(40, False), hits)])
    assert low == 0
    assert high == pytest.approx(0.369, abs=0.001)


@pytest.mark.parametrize(("gains", "losses"), [(0, 0), (0.02, 0), (0.2, 0.1)])
def test_a_paired_interval_holds_the_true_difference(gains, losses):
    draw, everything = np.random.default_rng(7), [(np.full(120, True), 1)]
    # Each claim comes twice, as in FEVER.
    samples = draw.choice([1, -1, 0], (400, 60), p=[gains, losses, 1 - gains - losses]).repeat(2, axis=1)
    found = [paired(each, clusters([n // 2 for n in range(120)]), everything) for each in samples]
    assert np.mean([low <= gains - losses <= high for _, low, high in found]) > 0.92
    assert all(low < high for _, low, high in found)


def test_the_report_says_when_it_scores_the_claims_of_the_calibration():
    recorded_committee(RIGHT | {"T99": RIGHT["T0"], "F99": RIGHT["F0"]})
    assert astral("calibrate", labelled_file(IDS), "--committee", "committee.toml", "--out", "fit.toml").status == 0
    for ids, is_said in ((IDS, True), (["T99", "F99"], False)):
        report = score("--attacks", "none", sources=[labelled_file(ids)], committee="fit.toml", out=ids[0])
        assert any("fitted on" in caveat for caveat in report["caveats"]) == is_said
