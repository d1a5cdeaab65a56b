"""The public sets' rows, from made-up files in each publisher's layout on a loopback server."""

import hashlib
import json
import shutil
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from farm.errors import RunError
from farm.inputs.downloads import BENCHMARKS, fetch, hash_of_contents
from farm.training.examples import example_of
from farm.training.public import composing, sets
from farm.training.public.composing import public_rows
from tests.support.cli import Notes
from tests.support.reading import gold
from tests.support.web import serving

OLD, NEW, PAGE = "The mill is old.", "The mill is new.", "It was built in 1790."
FAULT = {"start": 12, "end": 15, "label_type": "Evident Conflict"}


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def revision(label):
    return {"claim": OLD, "evidence": PAGE, "page": "Mill", "label": label}


PUBLISHED = {
    "ragtruth": {
        "response.jsonl": lines(
            {"source_id": "7", "model": "a", "response": OLD, "labels": []},
            {"source_id": "7", "model": "b", "response": NEW, "labels": [FAULT]},
        ),
        "source_info.jsonl": lines(
            {"source_id": "7", "task_type": "QA", "source_info": {"question": "Age?", "passages": PAGE}}
        ),
    },
    "infotabs": {
        "infotabs-0/data/maindata/infotabs_train.tsv": f"table_id\thypothesis\tlabel\nT1\t{OLD}\tE\nT2\t{OLD}\tE\n",
        "infotabs-0/data/tables/json/T1.json": json.dumps({"Built ": ["1790", " 1802"]}),
        "infotabs-0/data/tables/json/T2.json": json.dumps({"Built ": ["1790", " 1802"]}),
    },
    "summedits": {
        "summedits_news.json": json.dumps(
            [{"doc": PAGE, "summary": f"It stands. {NEW}", "original_summary": f"It stands. {OLD}", "label": 0}]
        )
    },
    "vitaminc": {"vitaminc_real/test.jsonl": lines(revision("NOT ENOUGH INFO"), revision("REFUTES"))},
    "vitaminc-synthetic": {"vitaminc_synthetic/test.jsonl": lines(revision("SUPPORTS"))},
    "scifact": {
        "data/claims_dev.jsonl": "",
        "data/claims_train.jsonl": lines({"id": 5, "claim": OLD, "cited_doc_ids": [9], "evidence": {}}),
        "data/corpus.jsonl": lines({"doc_id": 9, "title": "Mills", "abstract": [PAGE]}),
    },
    "cg2c": {"CG2C_doc.json": lines({"text_a": PAGE, "text_b": [OLD], "orig_label": 1})},
    "wice": {
        "dev.jsonl": lines(
            {"claim": OLD, "evidence": [PAGE], "label": "partially_supported", "meta": {"claim_title": "Mill"}}
        )
    },
}
SELECTED = {"ragtruth": ["7-b"], "vitaminc": [2, 1], "scifact": [5], "summedits": [0], "cg2c": [0], "wice": [0]}


def publish(name):
    """The set, pinned to its made-up files."""
    real, folder = sets.SETS[name], Path("served", name)
    for file, text in PUBLISHED[name].items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text)
    if real.git_blobs:
        blobs = subprocess.check_output(["git", "hash-object", *PUBLISHED[name]], cwd=folder, text=True).split()
        return replace(real, git_blobs=dict(zip(PUBLISHED[name], blobs, strict=True)))
    if not (path := folder / real.url.rpartition("/")[2]).exists():
        [top] = folder.iterdir()
        Path(shutil.make_archive("packed", "zip" if path.suffix == ".zip" else "gztar", folder, top.name)).rename(path)
    return replace(real, sha256=hash_of_contents(path) if real.is_repacked else sha256(path))


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setattr(sets, "SETS", {name: publish(name) for name in sets.SETS})
    monkeypatch.setattr(sets, "SELECTED", SELECTED)
    with serving(lambda request: (200, {}, Path(f"served{request.path}").read_bytes())) as server:
        monkeypatch.setenv("ASTRAL_DATA_MIRROR", server.url)
        yield server


def test_the_selected_rows_of_each_set_are_composed_with_the_written_ones(mirror, home):
    # `astral score` has unpacked another split of the same archive.
    fetch(replace(sets.SETS["scifact"], members=BENCHMARKS["scifact"].members), home / "data/scifact", "")
    rows = list(public_rows(home, notes := Notes()).rows)
    kinds = Counter(example_of(row, gold(row), "").kind for row in rows)
    assert kinds["written"] == 1058
    assert kinds["pairs"] == 490
    assert kinds["corrections"] == 4
    assert [
        (kind, row.content.label, row.extra.get("spans"))
        for row in rows
        if (kind := row.extra["kind"]) not in ("written", "pairs", "corrections", "infotabs")
    ] == [
        ("vitaminc", "supported", None),
        ("vitaminc", "refuted", None),
        ("summedits", "unsupported", [{"start": 11, "end": 27}]),
        ("scifact", "NOT ENOUGH INFO", None),
        ("cg2c", "supported", None),
        ("wice", "unsupported", None),
        ("QA", "refuted", [FAULT]),
    ]
    tables = {row.content.snapshot.passages[0].text for row in rows if row.extra["kind"] == "infotabs"}
    assert tables == {"Built: 1790, 1802"}
    assert rows[-1].content.question == "Age?"
    assert {it.credit for it in sets.SETS.values()} <= set(notes.notes)


def test_an_archive_may_be_packed_another_way_and_is_downloaded_once(mirror, home):
    with ZipFile(next(Path("served/infotabs").glob("*.zip")), "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, text in reversed(PUBLISHED["infotabs"].items()):
            archive.writestr(name, text)
    assert sets.download_sets(home, Notes()) == sets.download_sets(home, Notes())
    assert len(mirror.requests) == len(dict(mirror.requests))


@pytest.mark.parametrize(("name", "is_archive"), [("infotabs", True), ("infotabs", False), ("summedits", False)])
def test_a_file_that_is_not_the_publishers_is_refused_and_not_kept(mirror, home, name, is_archive):
    [served] = Path("served", name).glob("*.*")
    if is_archive:
        with ZipFile(served, "a") as archive:
            archive.writestr("more", "")
    else:
        served.write_text("Not found")
    with pytest.raises(RunError, match=f"cannot get {name} .* not the publisher's file"):
        sets.download_sets(home, Notes())
    assert list((home / "data" / name).iterdir()) == []


def test_a_line_with_both_wordings_gives_a_faulty_answer_and_a_sound_one(monkeypatch):
    text = ["Notes.", "", "> It is red.", "Is it? || It is «blue¦red».", "It is red‹ and new¦›.", "It is «green»."]  # noqa: RUF001
    monkeypatch.setattr(composing, "lines", lambda _: text)
    assert [
        (row["claim"], row["label"], [it["start"] for it in row["spans"]]) for row in composing.written("pairs")
    ] == [
        ("It is blue.", "refuted", [6]),
        ("It is red.", "supported", []),
        ("It is red and new.", "not enough evidence", [9]),
        ("It is red.", "supported", []),
        ("It is green.", "refuted", [6]),
    ]
