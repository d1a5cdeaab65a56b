import csv
import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evidence_store.snapshot import Passage
from farm.errors import InputError
from farm.inputs.files import opening as files
from farm.inputs.formats import Format
from farm.inputs.reading import read_claims, sample
from tests.support.cli import claims_file, write_lines
from tests.support.reading import gold

ROWS = [
    {"id": "007", "claim": 'She said "no"; twice, in Zürich.', "evidence": ["One,\ntwo.", "Three."], "label": "true"},
    {"id": "b", "claim": "NA", "evidence": ["[1] A passage."], "label": "false"},
]
EXPECTED = [("007", ROWS[0]["claim"], ["One,\ntwo.", "Three."], True), ("b", "NA", ["[1] A passage."], False)]


def read(path):
    rows = read_claims(Path(path)).rows
    return [(r.id, r.content.claim, [p.text for p in r.content.snapshot.passages], gold(r)) for r in rows]


def problems(path):
    return [row.problem for row in read_claims(Path(path)).rows]


def write_sheet(path, header=("id", "claim", "evidence", "label"), above="", encoding="utf-8", **dialect):
    with Path(path).open("w", newline="", encoding=encoding) as file:
        file.write(above)
        first, second = ROWS
        cells = [(first | {"evidence": json.dumps(first["evidence"])}).values(), ["", ""]]
        csv.writer(file, **dialect).writerows([header, *cells, (second | {"evidence": "[1] A passage."}).values()])
    return path


def test_every_container_gives_the_same_rows():
    Path("list.json").write_text(json.dumps(ROWS))
    Path("wrapped.json").write_text(json.dumps({"claims": ROWS}))
    pq.write_table(pa.Table.from_pylist(ROWS), "rows.parquet")
    sheets = [
        write_sheet("plain.csv"),
        write_sheet("tabs.tsv", delimiter="\t", lineterminator="\n"),
        write_sheet("excel.CSV", (" ID", "Claim ", "EVIDENCE", "Label"), encoding="utf-8-sig", delimiter=";"),
        write_sheet("titled.csv", above="Claims to check,,,\n\n"),
    ]
    for path in [write_lines("rows.jsonl", ROWS), "list.json", "wrapped.json", "rows.parquet", *sheets]:
        assert read(path) == EXPECTED, path


def test_evidence_is_a_string_or_a_list_of_strings_or_objects():
    passage = {"text": "T\u2028.", "title": "Title", "url": "https://example.org", "evidence_label": "SUPPORTS"}
    rows = [{"claim": "C.", "evidence": evidence} for evidence in ('["S."]', ["S.", " ", passage])]
    Path("c.jsonl").write_text("\n".join(json.dumps(row, ensure_ascii=False) for row in rows))
    first, second = read_claims(Path("c.jsonl")).rows
    assert first.id == "0"
    assert first.content.snapshot.passages == (Passage('["S."]'),)
    assert second.content.snapshot.passages == (Passage("S."), Passage("T\u2028.", "Title", "https://example.org"))


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("{broken", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[1]", "not an object"),
        ('{"evidence": "E."}', "`claim` is missing"),
        ('{"claim": 3, "evidence": "E."}', "`claim` is not text"),
        ('{"claim": "C.", "Claim": "D.", "evidence": "E."}', "differ only in case"),
        ('{"claim": "C."}', "`evidence` is missing"),
        ('{"claim": "C.", "evidence": [7]}', "`evidence` must be text"),
        ('{"claim": "C.", "evidence": [{"url": "https://example.org"}]}', "not fetched here"),
        ('{"claim": "C.", "evidence": [{"text": "E.", "tool": {"module": "x"}}]}', "not a BLAKE3 hash"),
        ('{"claim": "\\ud800", "evidence": "E."}', "surrogate"),
        ('{"id": "\\ud800", "claim": "C.", "evidence": "E."}', "surrogate"),
        ('{"id": ["x"], "claim": "C.", "evidence": "E."}', "`id` is neither"),
        ('{"id": "007", "claim": "C.", "evidence": "E."}', "already used by line 1"),
        (json.dumps({"claim": "x" * 10_001, "evidence": "E."}), "longer than 10,000"),
        (json.dumps({"claim": "C.", "evidence": ["E."] * 1001}), "more than 1,000 passages"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_row_is_named_and_the_rest_go_on(line, problem):
    Path("c.jsonl").write_text(f"{json.dumps(ROWS[0])}\n{line}\n{json.dumps(ROWS[1])}\n")
    first, bad, last = problems("c.jsonl")
    assert first is None
    assert last is None
    assert problem in bad


def test_bad_cells_are_named():
    Path("c.csv").write_text('claim,evidence\nOne, two,E.\nC.,"[""E."\nC.,"[\'E.\', ..., \'F.\']"\nC.\nC.,E.,\n')
    found = problems("c.csv")
    for problem, expected in zip(found, ["3 cells under 2", "not one", "cut short", "missing"], strict=False):
        assert expected in problem
    assert found[4] is None


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("c.txt", b"text", "must end in"),
        ("c.jsonl", b"\n", "holds no claims"),
        ("c.jsonl", b'{"statement": "C.", "evidence": "E."}', "no `claim` field.*evidence, statement"),
        ("c.json", b'{"claim": ["C.", "D."], "evidence": ["E."]}', "not all of one length"),
        ("c.jsonl.gz", b"plain", "cannot unpack"),
        ("c.xlsx", b"plain", "cannot read c.xlsx: it is broken"),
        ("c.csv", b"claim,evidence\nC.,E.\nZ\xfcrich,E.", "line 3: this is not UTF-8"),
        ("c.csv", b'claim,evidence\nC.,E.\n"C.,E.\nD.,F.', "line 3: a quoted cell"),
        ("c.csv", b"claim,evidence,Evidence\nC.,E.,F.", "`evidence` appears twice"),
        ("c.csv", b"a,b\n1,2", "no header"),
        ("c.parquet", b"PAR1", "as Parquet"),
    ],
)
def test_an_unreadable_file_is_refused_with_the_cause(name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_claims(Path(name))


def test_a_sample_is_seeded_random_nested_and_in_file_order():
    claims = read_claims(claims_file(range(100)))

    def ids(limit, seed=42):
        return [int(row.id) for row in sample(claims, limit, seed).rows]

    assert ids(10) == ids(10) == sorted(ids(10)) != list(range(10))
    assert set(ids(10)) < set(ids(20))
    assert ids(10) != ids(10, seed=1)
    assert ids(None) == ids(500) == list(range(100))


def test_averitec_answers_keep_their_questions_and_nothing_gives_the_label_away():
    article = "https://facts.example/false-the-moon-is-not-cheese"
    answers = [
        {"answer": "No", "boolean_explanation": "It is rock.", "source_url": "https://moon.example"},
        {"answer": "Basalt.", "source_url": f"https://archive.example/web/2020/{article}/"},
        {"answer": "No answer could be found.", "source_url": "Metadata"},
    ]
    row = {"claim": "C.", "label": "Refuted", "justification": "False.", "fact_checking_article": article}
    Path("dev.json").write_text(json.dumps([row | {"questions": [{"question": "Is it cheese", "answers": answers}]}]))
    claims = read_claims(Path("dev.json"))
    first, *_ = claims.rows
    assert claims.format == Format.AVERITEC
    assert first.id == "0"
    assert not gold(first)
    assert first.content.snapshot.passages == (
        Passage("Is it cheese? No. It is rock.", url="https://moon.example"),
        Passage("Is it cheese? Basalt."),
        Passage("Is it cheese? No answer could be found."),
    )


def test_labels_are_read_as_people_spell_them():
    labels = [True, 1, 1.0, " Supported. ", "\uff34\uff32\uff35\uff25", False, 0, "not supported", "", None]
    rows = read_claims(write_lines("c.jsonl", ({"claim": "C.", "evidence": "E.", "label": x} for x in labels))).rows
    assert [gold(row) for row in rows] == [True] * 5 + [False] * 3 + [None] * 2


def test_quotation_marks_in_an_unquoted_tsv_are_text():
    Path("c.tsv").write_text('claim\tevidence\n"Jaws" is a film\t"Open\n\nB\tE\nC\tshut"\n')
    assert [row[1:3] for row in read("c.tsv")] == [('"Jaws" is a film', ['"Open']), ("B", ["E"]), ("C", ['shut"'])]


def test_extra_columns_change_nothing():
    extra = {"verifiable": ["yes"], "questions": ["Why?"], "seen": pa.array([1], pa.timestamp("ns"))}
    pq.write_table(pa.table({"claim": ["C."], "evidence": ["E."]} | extra), "c.parquet")
    assert read("c.parquet") == [("0", "C.", ["E."], None)]


def test_utf_16_is_read_by_its_byte_order_mark():
    Path("c.jsonl").write_text("\n".join(map(json.dumps, ROWS)), encoding="utf-16")
    assert read("c.jsonl") == EXPECTED
    assert read(write_sheet("c.csv", encoding="utf-16", delimiter="\t")) == EXPECTED


def test_a_line_that_is_too_long_is_an_invalid_row(monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_CHARACTERS", 500)
    write_lines("c.jsonl", [ROWS[0], {"claim": "x" * 5000}, ROWS[1]])
    assert problems("c.jsonl") == [None, files.TOO_LONG, None]


def test_too_many_columns_are_refused():
    Path("c.csv").write_text("claim,evidence," + ",".join(map(str, range(10_000))) + "\nC.,E.")
    with pytest.raises(InputError, match=r"c.csv, line 1 has more than 1,000 columns"):
        read("c.csv")


def test_a_workbook_gives_its_cells_as_they_are_shown():
    sheet = (book := openpyxl.Workbook()).active
    for row in (["id", "claim", "evidence"], [7, 0.075, "E."], [8, "C."]):
        sheet.append(row)
    sheet["A2"].number_format, sheet["B2"].number_format, sheet["XFD5000"] = "000", "0.0%", "stray"
    sheet.merge_cells("C2:C3")
    book.save("c.xlsx")
    assert read("c.xlsx") == [("007", "7.5%", ["E."], None), ("8", "C.", ["E."], None)]
