"""Whatever a parser of ours is given, it gives a result or a clear refusal, and never a crash."""

import json
from contextlib import suppress
from pathlib import Path

import cbor2
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from committee.audit import AuditFailure, audit, parse_bundle
from committee.codec import FormatError
from committee.merging.partials import Partial
from committee.statements import Ballot, Kind, Statement
from evidence_store.hashing import hash_bytes
from evidence_store.merkle import Inclusion
from farm.claims import tables
from farm.claims.reading import given_claims, read_claims
from farm.claims.sources import Sources
from farm.config.committees import load_committee
from farm.config.files import SHIPPED
from farm.config.policies import load_policy
from farm.coordinator.verify import case_of
from farm.errors import InputError
from farm.judging.replies import parse_reply
from farm.merging import read_task
from farm.remote.wire import MESSAGES, ORDERS
from farm.web.extracting import extract
from tests.protocol.test_audit import STABLE, changed, places
from tests.support.cli import REPOSITORY
from tests.support.network import Network

fuzzing = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
KEYS = "claim evidence id label text title url pin tool module input page output_hash questions answers evidences"
WORDS = st.sampled_from([*KEYS.split(), "", "quote", "0 1", "\ud800", "\0", "ab" * 32]) | st.text(max_size=5)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | WORDS
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3), max_leaves=8
)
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


@st.composite
def damaged(draw, data):
    data = bytearray(draw(st.sampled_from(data)))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, max(0, len(data) - 1)))
        pieces = st.sampled_from([bytes([each]) for each in b'",;\t\r\n\0[{=\xff']) | st.binary(max_size=2)
        data[at : at + draw(st.integers(0, 2))] = draw(pieces)
    return bytes(data)


@st.composite
def altered(draw, documents):
    document = draw(st.sampled_from(documents))
    path, _ = draw(st.sampled_from(list(places(document))))
    return changed(document, path[: draw(st.integers(1, len(path)))], draw(VALUES))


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


@fuzzing
@given(damaged([(SHIPPED / name).read_bytes() for name in ("committees/small.toml", "policies/default.toml")]))
def test_configs(data):
    Path("c.toml").write_bytes(data)
    with pytest.raises(InputError):
        load_committee("c.toml"), load_policy("c.toml")


@fuzzing
@given(altered([json.loads(STABLE.bundle().to_json())]))
def test_bundles(bundle):
    with suppress(AuditFailure):
        assert audit(parse_bundle(json.dumps(bundle)), STABLE.roster) == STABLE.counted_claims[0].verdict


@fuzzing
@given(
    altered(
        [json.loads((REPOSITORY / f"examples/merge/honest/{name}.json").read_text()) for name in ("task", "partials/a")]
    )
)
def test_tasks_and_partials(document):
    with pytest.raises((InputError, FormatError)):
        assert read_task(document, Sources()).hash
        Partial.from_json(json.dumps(document))
    with suppress(FormatError):
        assert Partial.from_json(json.dumps(document)).hash


@settings(fuzzing, max_examples=300)
@given(
    damaged(
        [
            *(MESSAGES.dumps(message) for _, message in Network("pass pass pass fail").run().sent),
            ORDERS.dumps(STABLE.batch),
        ]
    )
)
def test_what_a_served_member_is_sent(data):
    network = Network("pass pass pass fail").run(events=60)
    with suppress(FormatError):
        effects = network.members[1].handle(ORDERS.loads(data))
        assert not network.members[1].misbehaviour.proven, effects


@fuzzing
@given(damaged([b"Label: Yes\nConfidence: 0.85\nPassage: 2", b'{"a": [1, {"b": "\\ud800"}], "c": {}}']))
def test_replies_and_pages(data):
    assert 0 <= (parse_reply(data.decode(errors="replace"), "Yes", "No").confidence or 0) <= 1
    for media_type in ("application/json", "text/plain"):
        with suppress(ValueError):
            assert extract(data, media_type, "utf-8")[1].encode()


def test_a_message_cannot_unpack_to_more_than_it_is():
    ballot = vars(Ballot(0, 1, 1, (Statement(Kind.DA_ACK, b""),) * 2, b""))
    plain = "Relay", {"items": [ballot] * 2}
    assert len(MESSAGES.loads(cbor2.dumps(plain)).items) == 2
    shared = cbor2.dumps(plain[1], value_sharing=True)
    for data in (b"\x82\x65Relay" + shared, cbor2.dumps(("Ballot", ballot | {"view": 2**64}))):
        with pytest.raises(FormatError, match="not CBOR"):
            MESSAGES.loads(data)


def test_a_path_holds_only_hashes_and_a_tree_is_of_a_sane_size():
    leaf, sibling = hash_bytes(b"\0leaf"), bytes(32)
    tries = [(sibling, 0, 2), (sibling * 9, 0, 2), (sibling, 2**40, 2**40 + 1)]
    roots = [hash_bytes(b"\1" + (other + leaf if index else leaf + other)) for other, index, _ in tries]
    found = [
        Inclusion(i, (other,)).proves(b"leaf", root, size) for (other, i, size), root in zip(tries, roots, strict=True)
    ]
    assert found == [True, False, False]


def test_a_file_past_the_limit_is_refused_unread():
    with Path("huge.jsonl").open("wb") as file:
        file.truncate(tables.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="more than 4,294,967,296 bytes"):
        read_claims(Path("huge.jsonl"))
