"""Whatever a reader is given, it gives rows or a clear refusal, and never a crash."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.errors import InputError
from farm.inputs.files import opening as files
from farm.inputs.reading import given_claims, read_claims
from farm.inputs.rows import case_of
from tests.committee.test_audit import STABLE
from tests.support.fuzzing import altered, damaged, fuzzing

TOOL = {"module": "quote", "input": "0 1", "page": {"text": "E"}}
ROWS = [
    {"id": "1", "claim": "C.", "label": "true", "evidence": [{"text": "E", "title": "T", "url": "u", "tool": TOOL}]},
    {
        "claim": "C.",
        "label": "Supported",
        "questions": [{"question": "Q?", "answers": [{"answer": "A", "source_url": "u"}]}],
    },
    {"claim_id": "1", "claim": "C.", "claim_label": "SUPPORTS", "evidences": [{"article": "A", "evidence": "E"}]},
    {"id": "1", "claim": "C.", "label": "SUPPORTS", "verifiable": "VERIFIABLE", "evidence": [["Page", "0", "E"]]},
    {"id": 1, "claim": "C.", "cited_doc_ids": [7], "evidence": {"7": [{"label": "SUPPORT", "sentences": [0]}]}},
]
SHEETS = [
    b'id,claim,evidence\n1,"C, so.","[""E"", {""text"": ""F""}]"\n2,D,"two\nlines"\n',
    b'claim_id\tclaim\tmain_text\tlabel\n1\tC\t"E\ttrue\n2\tD\tF\tfalse\n',
]


def read_and_check(path):
    with suppress(InputError):
        for row in read_claims(path).rows:
            assert (row.content is None) != (row.problem is None)
            assert f"{row.id}{row.problem}".encode()
            if (case := case_of(row, STABLE.policy)) is not None:
                case.defect(STABLE.policy.hash)


@settings(fuzzing, max_examples=500)
@given(altered(ROWS))
def test_rows_of_every_format(row):
    Path("corpus.jsonl").write_text('{"doc_id": 7, "title": "T", "abstract": ["E"]}')
    Path("c.jsonl").write_text(json.dumps(row))
    read_and_check(Path("c.jsonl"))
    assert len(given_claims([row]).rows) == 1


@fuzzing
@given(damaged(SHEETS), st.sampled_from(["c.csv", "c.tsv", "c.json", "c.parquet"]))
def test_sheets(data, name):
    Path(name).write_bytes(data)
    read_and_check(Path(name))


def test_a_file_past_the_limit_is_refused_unread():
    with Path("huge.jsonl").open("wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="more than 4,294,967,296 bytes"):
        read_claims(Path("huge.jsonl"))
