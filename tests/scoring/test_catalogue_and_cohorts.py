import hashlib
import io
import json
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from evidence_store.snapshot import Passage
from farm.config.policies import load_policy
from farm.errors import InputError, RunError
from farm.inputs.downloads import BENCHMARKS
from farm.inputs.reading import read_claims
from farm.scoring.catalogue import generate, open_source
from farm.scoring.splits import make_splits
from tests.support.cli import DATA, Notes, needs_data, recorded_committee, score, write_lines
from tests.support.reading import gold


def passages(row):
    return row.content.snapshot.passages


@needs_data
@pytest.mark.parametrize(
    ("file", "name", "claims", "supported", "unusable"),
    [
        ("averitec/dev.json", "averitec", 500, 122, 0),
        ("climate-fever/climate-fever.jsonl", "climate-fever", 1535, 654, 0),
        ("pubhealth/dev.tsv", "pubhealth", 1222, 635, 1),
        ("scifact/claims_dev.jsonl", "scifact", 300, 124, 0),
        ("fever/gold_evidence_train_sample.jsonl", "fever", 1498, 812, 2),
        ("fever/feverlite_validation.jsonl", "fever", 6666, 3333, 0),
    ],
)
def test_the_real_files_give_their_published_counts(file, name, claims, supported, unusable):
    policy = load_policy("default").committed()
    [split] = make_splits([read_claims(DATA / file)], policy)
    assert split.claims.format == name
    assert len(list(split.labelled)) == claims
    assert len(split.labelled.unusable) == unusable
    assert sum(is_supported for _, is_supported in split.labelled) == supported


@needs_data
@pytest.mark.parametrize("file", ["averitec/dev.json", "pubhealth/dev.tsv"])
def test_the_real_ids_and_evidence_are_whole(file):
    rows = [row for row in read_claims(DATA / file).rows if row.content]
    assert len({row.id for row in rows}) == len(rows)
    assert not any("\t" in row.content.claim or not passages(row) for row in rows)


def test_fever_is_detokenised_and_keeps_its_page_titles():
    sentence = "It is a `` cult '' film -LRB- 1999 -RRB- , and Oslo 's best -- by 5 % ."
    evidence = [["Blue_Door_-LRB-film-RRB-", "0", sentence]] * 2
    full = {"id": "ab", "claim": "C.", "label": "NOT ENOUGH INFO", "verifiable": "NOT VERIFIABLE", "evidence": evidence}
    lite = {"claim": "C.", "label": "SUPPORTS", "evidence": [sentence]}
    pointers = full | {"id": 7, "evidence": [[[1, 2, "Page", 0]]]}
    first, bad = read_claims(write_lines("gold.jsonl", [full, pointers])).rows
    [second] = read_claims(write_lines("lite.jsonl", [lite])).rows
    text = 'It is a "cult" film (1999), and Oslo\'s best \N{EN DASH} by 5%.'
    assert first.id == "ab"
    assert not gold(first)
    assert passages(first) == (Passage(text, "Blue Door (film)"),)
    assert second.id == "0"
    assert gold(second)
    assert passages(second) == (Passage(text),)
    assert "holds no sentences" in bad.problem


def test_climate_fever_keeps_every_sentence_and_none_of_their_labels():
    sentences = [{"evidence": f"S{n}.", "article": "A", "evidence_label": "REFUTES", "votes": []} for n in range(2)]
    row = {"claim_id": "31", "claim": "C.", "claim_label": "DISPUTED", "evidences": sentences}
    [read] = read_claims(write_lines("c.jsonl", [row])).rows
    assert read.id == "31"
    assert not gold(read)
    assert passages(read) == (Passage("S0.", "A"), Passage("S1.", "A"))


SCIFACT = [
    {"id": 1, "claim": "C.", "cited_doc_ids": [5, 5], "evidence": {"5": [{"sentences": [1], "label": "SUPPORT"}]}},
    {"id": 2, "claim": "C.", "cited_doc_ids": [5], "evidence": {}},
    {"id": 3, "claim": "C.", "cited_doc_ids": [6], "evidence": {}},
]
CORPUS = [{"doc_id": 5, "title": "T", "abstract": ["One\nline.", "Two."]}]


def test_scifact_shows_whole_abstracts_whatever_the_label():
    with pytest.raises(InputError, match=r"corpus\.jsonl beside"):
        read_claims(write_lines("claims_dev.jsonl", SCIFACT))
    write_lines("corpus.jsonl", CORPUS)
    supported, unknown, missing = read_claims(Path("claims_dev.jsonl")).rows
    assert passages(supported) == passages(unknown) == (Passage("One line. Two.", "T"),)
    assert gold(supported)
    assert not gold(unknown)
    assert missing.problem == "abstract 6 is not in corpus.jsonl"


def test_pubhealth_survives_the_faults_of_the_publishers_files():
    lines = [
        "\tclaim_id\tclaim\texplanation\tmain_text\tlabel",
        '0\t11\t"Say ""no"""\t"Never closed\tArticle.\ttrue',
        '1\t12\t"Broken\nclaim"\tWhy.\tArticle.\tmixture',
        "2\t13\tShort",
        "tail\tof\tan\tover-long\tarticle\tfalse",
    ]
    Path("test.tsv").write_text("\n".join(lines))
    first, second, short, fragment = read_claims(Path("test.tsv")).rows
    assert first.id == "11"
    assert first.content.claim == 'Say "no"'
    assert gold(first)
    assert passages(first) == (Passage("Article."),)
    assert second.content.claim == "Broken claim"
    assert not gold(second)
    assert short.problem == "3 cells under 6 columns"
    assert fragment.where == "line 6"
    assert "fragment" in fragment.problem


@pytest.mark.parametrize(("name", "size"), [("multi-source", 100), ("code-patches", 60), ("log-audits", 50)])
def test_a_cohort_is_seeded_and_half_supported(name, size):
    rows = generate(name, 42).rows
    assert rows == generate(name, 42).rows != generate(name, 1).rows
    assert len({row.content.claim for row in rows}) == size
    assert sum(gold(row) for row in rows) == size // 2


def test_a_multi_source_claim_is_supported_just_when_most_excerpts_give_its_figure():
    for row in generate("multi-source", 42).rows:
        figure = row.content.claim.split()[-2]
        agreeing = sum(f" {figure} " in passage.text for passage in passages(row))
        assert 3 <= len(passages(row)) <= 5
        assert (2 * agreeing > len(passages(row))) == gold(row)


def test_every_patch_is_python_and_changes_the_code():
    for row in generate("code-patches", 42).rows:
        before, after = (compile(passage.text, "patch", "exec") for passage in passages(row))
        assert before != after


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server that stands where the publisher would, with a SciFact archive of three claims."""
    archive = tmp_path / "served/scifact/data.tar.gz"
    archive.parent.mkdir(parents=True)
    with tarfile.open(archive, "w:gz") as tar:
        for name, rows in (("claims_dev", SCIFACT), ("corpus", CORPUS)):
            data = "\n".join(map(json.dumps, rows)).encode()
            member = tarfile.TarInfo(f"data/{name}.jsonl")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    pinned = replace(BENCHMARKS["scifact"], sha256=hashlib.sha256(archive.read_bytes()).hexdigest())
    monkeypatch.setitem(BENCHMARKS, "scifact", pinned)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")) as server:
        monkeypatch.setenv("ASTRAL_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever).start()
        yield archive
        server.shutdown()


def test_a_benchmark_is_downloaded_by_name_and_only_once(mirror):
    recorded_committee({"1": [0.9] * 4, "2": [0.1] * 4})
    report = score(sources=["scifact"])
    assert report["split"] == "scifact"
    assert report["claims"] == 2
    assert report["published"]["claims"] == 300
    assert "not the paper's split" in report["caveats"][0]
    mirror.unlink()
    assert score(sources=["scifact"], out="again")["claims"] == 2


def test_a_download_with_another_hash_is_refused_and_not_kept(mirror, home):
    mirror.write_bytes(b"something else")
    with pytest.raises(RunError, match="SHA256 hash"):
        open_source(["scifact"], None, 42, None, Notes())
    assert list((home / "data/scifact").iterdir()) == []


def test_where_there_is_no_download_the_error_says_where_to_look(mirror):
    with pytest.raises(RunError, match=r"cannot get averitec from .*dev\.json"):
        open_source(["averitec"], None, 42, None, Notes())
    with pytest.raises(InputError, match=r"drive\.google\.com"):
        open_source(["pubhealth"], None, 42, None, Notes())


@needs_data
@pytest.mark.parametrize(("name", "file"), [("averitec", "dev.json"), ("climate-fever", "climate-fever.jsonl")])
def test_the_pinned_hashes_are_those_of_the_publishers_files(name, file):
    assert hashlib.sha256((DATA / name / file).read_bytes()).hexdigest() == BENCHMARKS[name].sha256
