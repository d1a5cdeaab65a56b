"""Files as pandas, Hugging Face, LangChain, Spark, Excel, ragas and deepeval write them."""

import gzip
import io
import json
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evidence_store.snapshot import Passage
from farm.errors import InputError
from farm.inputs.detection import Hints
from farm.inputs.reading import given_claims, read_claims
from tests.support.cli import astral, recorded_committee, score, write_lines
from tests.support.reading import gold

ROWS = [
    {"id": "a", "claim": "Café “Lu” opens.", "evidence": ["It's open.", 'Daily, "always".'], "label": "entailment"},
    {"id": "b", "claim": "B is timber.", "evidence": ["B is steel."], "label": "contradiction"},
]
EXPECTED = [(row["id"], row["claim"], row["evidence"], row["id"] == "a") for row in ROWS]


def read(path, **hints):
    rows = read_claims(Path(path), Hints(**hints)).rows
    return [(r.id, r.content.claim, [p.text for p in r.content.snapshot.passages], gold(r)) for r in rows]


@pytest.mark.parametrize("as_arrays", [False, True])
@pytest.mark.parametrize(
    ("name", "method", "options"),
    [
        *(("c.json", "to_json", {"orient": each}) for each in ("columns", "records", "index", "split", "table")),
        ("c.json", "to_json", {"orient": "records", "lines": True}),
        ("c.jsonl.gz", "to_json", {"orient": "records", "lines": True}),
        ("c.csv", "to_csv", {}),
        ("c.csv.gz", "to_csv", {"sep": ";"}),
        ("c.xlsx", "to_excel", {"startrow": 2}),
        ("c.parquet", "to_parquet", {}),
    ],
)
def test_whatever_pandas_writes_gives_the_same_rows(name, method, options, as_arrays, monkeypatch):
    frame = pd.DataFrame(ROWS)
    frame["evidence"] = frame["evidence"].map(np.array if as_arrays else list)
    getattr(frame, method)(name, **options)
    assert read(name) == EXPECTED
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(name).read_bytes())))
    assert read("-") == EXPECTED


@pytest.mark.parametrize(
    "columns",
    [
        ("response", "retrieved_contexts", "user_input"),
        ("answer", "contexts", "question"),
        ("actual_output", "retrieval_context", "input"),
        ("actualOutput", "retrievalContext", "input"),
        ("claim", "doc", "question"),
    ],
)
def test_the_files_of_other_checkers_are_read_as_they_are(columns):
    frame = pd.DataFrame([dict(zip(columns, ("A. B.", ["E.", "F."], "Q?"), strict=True)) | {"context": None}])
    frame.to_csv("c.csv")
    Path("columns.json").write_text(json.dumps(frame.to_dict("list")))
    for path in ("c.csv", "columns.json", write_lines("c.jsonl", frame.to_dict("records"))):
        [row] = read_claims(Path(path)).rows
        assert row.content.claim == "A. B."
        assert row.content.question == "Q?"
        assert len(row.content.snapshot.passages) == 2


def test_class_labels_take_their_names_from_the_file_and_minus_one_is_no_label():
    features = {"label": {"names": ["SUPPORTS", "REFUTES"], "_type": "ClassLabel"}}
    table = pa.table({"claim": ["C."] * 3, "evidence": ['["E."]', "[]", "F."], "label": [0, 1, -1]})
    pq.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), "c.parquet"
    )
    assert [row[2:] for row in read("c.parquet")] == [(["E."], True), ([], False), (["F."], None)]


@pytest.mark.parametrize(
    "evidence",
    [
        [{"Title": "T", "URL": "https://example.org", "Content": "E."}],
        [{"page_content": "E.", "metadata": {"title": "T", "source": "https://example.org"}}],
        [{"lc": 1, "kwargs": {"page_content": "E.", "metadata": {"title": "T", "source": "https://example.org"}}}],
        {"text": ["E."], "title": ["T"], "url": ["https://example.org"]},
        np.array([{"text": "E.", "title": "T", "url": "https://example.org", "pin": float("nan")}]),
    ],
)
def test_a_given_text_is_never_dropped_for_its_url(evidence):
    [row] = given_claims([{"claim": "C.", "evidence": evidence}]).rows
    assert row.content.snapshot.passages == (Passage("E.", "T", "https://example.org"),)


@dataclass
class Order:
    placed: date
    paid: bool


@pytest.mark.parametrize(
    ("evidence", "lines"),
    [
        ({"Status": "sent", "eta": None, "tags": ["a", "b"]}, ["Status: sent", "eta: null", "tags: a; b"]),
        ('{"shop": {"fee": 9.50}}', ["shop > fee: 9.50"]),
        ({"role": "tool", "tool_call_id": "c1", "content": '{"fee": 9}'}, ["fee: 9"]),
        ({"tool": "fees", "content": "It is due.", "score": 0.8, "fee": 9}, ["It is due.", "fee: 9"]),
        ({"url": "https://example.org", "extract": "So."}, ["url: https://example.org", "extract: So."]),
        ([{"a": 1, "b": 2}, {"a": 3, "b": ""}], ["a: 1 | b: 2", "a: 3 | b: (empty)"]),
        ({"rows": [[1, 2], [3, 4]], "columns": ["a", "b"]}, ["rows 1 > a: 1 | b: 2", "rows 2 > a: 3 | b: 4"]),
        (pd.DataFrame({"a": [1, 3], "b": [2, 4]}), ["a: 1 | b: 2", "a: 3 | b: 4"]),
        (pd.DataFrame({"a": [1, 3], "b": [2, 4]}).to_json(), ["a: 1 | b: 2", "a: 3 | b: 4"]),
        (Order(date(2026, 5, 4), False), ["placed: 2026-05-04", "paid: false"]),
        (
            {"orders": [{"id": 7, "to": {"city": "Porto"}}]},
            ["orders 1 (id 7) > id: 7", "orders 1 (id 7) > to > city: Porto"],
        ),
    ],
)
def test_a_record_is_read_with_each_line_naming_its_field(evidence, lines):
    [row] = given_claims([{"claim": "C.", "evidence": evidence}]).rows
    assert [passage.text.split("\n") for passage in row.content.snapshot.passages] == [lines]


def test_a_record_that_holds_itself_is_refused():
    record = {}
    record["self"] = record
    [row] = given_claims([{"claim": "C.", "evidence": record}]).rows
    assert "nested too deeply" in row.problem


@pytest.mark.parametrize(
    ("cell", "passages"),
    [
        ("[Document(metadata={'title': 'T'}, page_content='E.')]", ["T: E."]),
        ("{'title': 'T', 'text': 'E.'}", ["T: E."]),
        ("[['T', 'E.']]", ["T: E."]),
        ("('E.', 'F.')", ["E.", "F."]),
        ('{"text": "hi", "price": 5}', ["hi\nprice: 5"]),
        ("[{'order': 1}]", ["order: 1"]),
        ('["sic"] he said.', ['["sic"] he said.']),
    ],
)
def test_a_cell_is_a_list_of_passages_or_else_text(cell, passages):
    pd.DataFrame({"claim": ["C."], "evidence": [cell]}).to_csv("c.csv", index=False)
    [row] = read_claims(Path("c.csv")).rows
    assert [each.titled for each in row.content.snapshot.passages] == passages


def test_other_headers_are_named_and_given_ids_win():
    Path("c.csv").write_text("Key,Statement,Source text\n,A.,E.\n0,B.,F.\n")
    found = read("c.csv", columns={"id": "key", "claim": "statement", "evidence": "source text"})
    assert [row[:3] for row in found] == [("row-0", "A.", ["E."]), ("0", "B.", ["F."])]
    assert "--column claim=NAME" in astral("verify", "c.csv").err
    assert (
        "no `text` field" in astral("verify", "c.csv", "--column", "claim=Statement", "--column", "evidence=text").err
    )


def test_shards_are_one_split_and_splits_are_not_mixed():
    Path("spark").mkdir()
    for name, rows in (
        ("part-00010.json", ROWS[1:]),
        ("part-00002.json", ROWS[:1]),
        ("part-00003.json", []),
        ("_SUCCESS", []),
    ):
        write_lines(f"spark/{name}", rows)
    assert read("spark") == EXPECTED
    recorded_committee({"a": [0.9] * 4, "b": [0.1] * 4})
    assert score(sources=sorted(Path("spark").glob("part*")))["claims"] == 2
    for name in ("train", "test"):
        Path(f"spark/{name}.jsonl.gz").write_bytes(gzip.compress(b"{}"))
    with pytest.raises(InputError, match=r"several splits \(test, train\)"):
        read("spark")


def test_one_id_never_serves_two_claims():
    for folder in ("easy", "hard"):
        Path(folder).mkdir()
        write_lines(f"{folder}/test.jsonl", [{"claim": f"{folder}.", "evidence": "E.", "label": True}])
    recorded_committee({"easy-test/0": [0.9] * 4, "hard-test/0": [0.1] * 4})
    splits = score(sources=(sources := ["easy/test.jsonl", "hard/test.jsonl"]))["splits"]
    assert {name: its["methods"]["astral"]["true_accept"] for name, its in splits.items()} == {
        "easy-test": 1,
        "hard-test": 0,
    }
    for path in sources:
        write_lines(path, [{"id": 1, "claim": path, "evidence": "E.", "label": True}])
    assert "give the id 1 to different claims" in astral("score", *sources, "--committee", "committee.toml").err


def test_other_columns_come_back_beside_the_verdicts():
    extras = [{"Trace ID": 7, "score": 0.5, "tags": ["x"]}, {"Trace ID": 8, "score": None, "tags": "y"}]
    write_lines("c.jsonl", [ROWS[0] | extras[0], {"claim": 1} | extras[1]])
    command = "verify", "c.jsonl", "--committee", recorded_committee({"a": [0.9] * 4}), "--out", "run", "--json"
    for rows in (astral(*command).rows, astral(*command).rows):
        assert [(r["Trace ID"], r["input_score"], r["score"], r["tags"]) for r in rows] == [
            (7, 0.5, 0.9, ["x"]),
            (8, None, None, "y"),
        ]
    assert pq.read_table("run/verdicts.parquet")["Trace ID"].to_pylist() == [7, 8]
    assert astral("audit", "run", "--roster", "run/roster.json").status == 0


def test_the_publishers_files_of_ragtruth_vitaminc_and_wice():
    source = {"source_id": "9", "source_info": {"question": "Why?", "passages": "passage 1:E.\n\npassage 2:F.\n\n"}}
    write_lines("source_info.jsonl", [source])
    files = {
        "ragtruth": {"id": "1", "source_id": "9", "response": "C.", "labels": [{"label_type": "Evident Conflict"}]},
        "vitaminc": {
            "unique_id": "1",
            "case_id": "c",
            "claim": "C.",
            "evidence": "E.",
            "page": "P",
            "label": "REFUTES",
        },
        "wice": {
            "id": "1",
            "claim": "C.",
            "evidence": ["E.", "F."],
            "supporting_sentences": [],
            "meta": {},
            "label": "partially_supported",
        },
    }
    for (name, row), passages in zip(files.items(), (2, 1, 1), strict=True):
        claims = read_claims(write_lines("c.jsonl", [row]))
        [found] = claims.rows
        assert claims.format == name
        assert found.id == "1"
        assert not gold(found)
        assert len(found.content.snapshot.passages) == passages
