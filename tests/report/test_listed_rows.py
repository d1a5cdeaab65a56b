"""Which rows a page lists when it cannot hold them all."""

import json
import re
from pathlib import Path

import pytest

from farm.report import page
from farm.runs.folder import Run
from tests.support.cli import astral, write_lines
from tests.support.sentences import sentence_committee


@pytest.fixture(autouse=True)
def run(monkeypatch):
    rows = ({"claim": f"It is {'moot' if n >= 9 else 'fine'}.", "evidence": f"{n} " * 2000} for n in range(12))
    astral("verify", write_lines("claims.jsonl", rows), "--committee", sentence_committee(monkeypatch), "--out", "run")


def listed():
    page.write_run_page(Run(Path("run")))
    pieces = re.findall(r'class="entries"[^>]*>([^<]*)', Path("run/report.html").read_text())
    return [int(entry[0]) for piece in pieces for entry in json.loads(piece)]


def test_undecided_rows_are_the_last_to_be_left_out_and_then_ruled_ones(monkeypatch):
    monkeypatch.setattr(page, "MOST_LISTED", 2)
    assert listed() == [9, 10]
    assert "Another 1 need review" in Path("run/report.html").read_text()
    astral("rule", "run", "9", "accept")
    assert listed() == [10, 11]
    astral("rule", "run", "5", "reject")
    monkeypatch.setattr(page, "MOST_LISTED", 5)
    assert listed() == [0, 5, 9, 10, 11]


def test_they_are_listed_too_where_the_size_is_the_limit(monkeypatch):
    monkeypatch.setattr(page, "_ROWS_A_PIECE", 1)
    monkeypatch.setattr(page, "_MOST_CHARACTERS", 28_000)
    found = listed()
    assert found[-3:] == [9, 10, 11]
    assert 3 < len(found) < 9
