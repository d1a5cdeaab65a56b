"""Real files of each type, through the real retriever, into bundles."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import docx
import numpy as np
import pytest
from fpdf import FPDF
from PIL import Image

from committee.audit import AuditFailure, audit, parse_bundle
from evidence_store.snapshot import Passage
from evidence_store.unread import Gap
from farm.api import check, open_committee
from farm.cluster.embedded import private_ray_environment
from farm.errors import RunError
from farm.evidence import collection, index, search
from farm.evidence.indexing import Indexed
from farm.evidence.listing import list_files
from farm.runs.folder import Run
from tests.support.cli import REPOSITORY, astral, astral_process, recorded_committee, write_lines

ANSWERS = {
    "pdf": ("The battery has a warranty of two years.", "handbook.pdf, page 3"),
    "word": ("Parking costs 4 euros.", "office/site.docx, page 2"),
    "html": ("Plan Q7 has 12 seats.", "plans.html"),
    "by meaning": ("Dogs are banned.", "rules.md"),
}


@pytest.fixture
def folder():
    shutil.copytree(REPOSITORY / "examples/answers/documents", folder := Path("docs"))
    word = docx.Document()
    word.add_paragraph("The site opens at six.")
    word.add_page_break()
    word.add_paragraph("Parking costs 4 euros.")
    (folder / "office").mkdir()
    word.save(folder / "office/site.docx")
    table = "<tr><th>Plan<th>Seats<th>Price</tr><tr><td>Q7<td>12<td>9</tr>"
    (folder / "plans.html").write_text(f"<html><script>var secret</script><table>{table}</table></html>")
    (folder / "rules.md").write_text("# House rules\n\nNo pets or other animals may enter the building.")
    for number in range(30):
        (folder / f"log-{number}.txt").write_text(f"Barges are slow. Barge {number} passed the lock with gravel.")
    return folder


def verify(out="run"):
    write_lines("answers.jsonl", ({"id": i, "answer": text} for i, (text, _) in ANSWERS.items()))
    committee = recorded_committee({each: [0.9] * 4 for each in ANSWERS})
    return astral("verify", "answers.jsonl", "--evidence", "docs", "--committee", committee, "--out", out, "--json")


def test_passages_are_found_by_words_and_meaning_and_proved_to_be_in_the_set(folder):
    assert verify().outcomes == [("stable", True)] * 4
    run, pinned = Run.intact(Path("run")), json.loads(astral("pin", folder).out)["set"]
    for claim_id, (_, source) in ANSWERS.items():
        bundle = json.loads(text := astral("export", "run", claim_id).out)
        passages = bundle["proof"]["evidence"]["passages"]
        assert source in [each["url"] for each in passages]
        assert len(passages) == 4
        assert str(Path.cwd()) not in text
    Path("bundle.json").write_text(text)
    assert f"from the set {pinned} of 34 documents" in astral("audit", "bundle.json", "--roster", "run/roster.json").out
    assert astral("audit", "run", "--roster", "run/roster.json").status == 0

    case = run.counted(run.row("pdf")).deciding.case
    forged = type(case.snapshot)(case.snapshot.passages[::-1], origins=case.snapshot.origins)
    assert "does not belong to the set" in case.on(forged).defect(run.policy.hash)
    bundle["proof"]["evidence"]["origins"][0]["document"]["name"] = "other.pdf"
    with pytest.raises(AuditFailure, match="evidence"):
        audit(parse_bundle(json.dumps(bundle)), run.roster)


def test_whatever_is_not_read_is_named_and_only_changed_files_are_read_again(folder, monkeypatch):
    locked, scan = FPDF(), FPDF()
    locked.set_encryption("owner", "user")
    locked.add_page()
    locked.output(folder / "locked.pdf")
    scan.add_page()
    scan.image(Image.new("L", (9, 9)))
    scan.output(folder / "scan.pdf")
    files = {"broken.pdf": b"%PDF-1.4 no", "broken.docx": b"no", "latin.txt": b"Z\xfcrich", "a.pages": b"x"}
    for name, data in (files | {"logo.png": b"x", "blank.txt": b"", "rows.jsonl": b'{"a": 1}\n{\n'}).items():
        (folder / name).write_bytes(data)
    first, run = verify(), Run.intact(Path("run"))
    assert {each.source: " ".join(each.reason.split()[2:4]).strip(",") for each in run.manifest.unread} == {
        "a.pages": "no PDF",
        "broken.docx": "broken (File",
        "broken.pdf": "broken (Failed",
        "latin.txt": "not UTF-8",
        "locked.pdf": "encrypted, and",
        "rows.jsonl, row 2": "not JSON",
        "scan.pdf, page 1": "scanned, or",
    }
    assert "Not read: locked.pdf: it is encrypted" in first.err
    assert run.counted(run.row("pdf")).deciding.case.snapshot.gaps == (Gap.of(run.manifest.unread),)
    assert "35 indexed now, 0 reused" in first.err
    (folder / "log-0.txt").write_text("Something else.")
    assert "1 indexed now, 34 reused" in verify("again").err
    monkeypatch.setattr(index, "READERS_VERSION", 0)
    assert "35 indexed now, 0 reused" in astral("pin", folder).err


_TWO_NODES = """if True:
    import sys
    from ray.cluster_utils import Cluster
    node = {"num_cpus": 1, "object_store_memory": 2**27, "include_dashboard": False}
    (cluster := Cluster(initialize_head=True, head_node_args=node)).add_node(**node)
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()
"""


@pytest.mark.slow
def test_a_clusters_nodes_give_the_same_set(folder, home):
    (folder / "broken.pdf").write_text("No.")
    write_lines("answers.jsonl", [{"id": "a", "answer": "Parking costs 4 euros."}])
    command = "verify", "answers.jsonl", "--evidence", folder, "--committee", recorded_committee({"a": [0.9] * 4})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with private_ray_environment(home), subprocess.Popen([sys.executable, "-c", _TWO_NODES], **pipes) as nodes:
        result = astral_process(*command, "--ray-address", nodes.stdout.readline().strip())
    assert "broken.pdf was not read: it is broken" in result.err
    (home / "documents.sqlite").unlink()
    assert f"(34 indexed now, 0 reused) as the set {json.loads(astral('pin', folder).out)['set']}" in result.err


@pytest.mark.parametrize("command", ["verify", "score", "calibrate", "train"])
def test_every_command_indexes_its_documents_on_the_cluster_that_it_is_given(monkeypatch, command):
    def refuse(paths, home, policy, reporter, address):
        raise RunError(f"indexing on {address}")

    monkeypatch.setattr(collection, "pinned_documents", refuse)
    write_lines("rows.jsonl", [{"claim": "A lamp costs 40.", "label": "supported"}])
    options = "--evidence", "fees.txt", "--ray-address", "nowhere", "--out", "out"
    assert "indexing on nowhere" in astral(command, "rows.jsonl", *options).err


def test_a_program_pins_its_documents_again_only_when_one_changes(caplog):
    caplog.set_level("INFO", "astral")
    (fees := Path("fees.csv")).write_text("Item,Fee\nLamp,40\n")

    def quoted():
        return committee.check("The lamp costs 40.", fees).bundle().proof.evidence.passages

    with open_committee(recorded_committee({"0": [0.9] * 4})) as committee:
        assert quoted() == quoted() == (Passage("Item: Lamp | Fee: 40", "", "fees.csv, row 2"),)
        assert caplog.text.count("Pinned 1 document") == 1
        fees.write_text("Item,Fee\nLamp,50\n")
        assert quoted()[0].text == "Item: Lamp | Fee: 50"


@pytest.mark.parametrize("keep", [False, True])
def test_check_leaves_no_text_in_the_home_unless_it_is_asked_to(home, keep):
    (fees := Path("fees.txt")).write_text("A zither costs 40.")
    check("A zither is cheap.", [fees, {"zither": 40}], committee=recorded_committee({"0": [0.9] * 4}), keep=keep)
    assert any(b"zither" in path.read_bytes() for path in home.rglob("*") if path.is_file()) == keep


def test_a_search_that_reads_part_of_a_set_still_finds_by_words_and_by_meaning(monkeypatch):
    monkeypatch.setattr(search, "MOST_COMPARED", 100)
    monkeypatch.setattr(search, "MOST_OCCURRENCES", 100)
    vectors = np.random.default_rng(1).normal(size=(2000, 32))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)
    texts = [f"The barge b{at} passed lock l{at % 7} on day d{at % 11} at h{at % 13}." for at in range(2000)]
    (found := search.Search()).add("log", list(map(Passage, texts)), vectors)
    found.finish()
    assert all(found.find("?", vectors[at])[0] == at for at in range(0, 2000, 50))
    assert 1234 in found.find("Did the barge b1234 pass the lock?", vectors[0])[:2]
    assert 15 in found.find("lock l1 d4 h2", vectors[0])[:2]


def test_the_index_drops_its_oldest_entries_at_its_bound(home, monkeypatch):
    monkeypatch.setattr(index, "MAX_INDEX_BYTES", 250_000)
    with closing(index.DocumentIndex(home)) as kept:
        for key in (b"a", b"b", b"c"):
            kept.put(key, Indexed([], [], np.zeros((1, 50_000), np.float16)))
        assert [kept.get(key) is None for key in (b"a", b"b", b"c")] == [True, False, False]


def test_an_index_of_the_first_version_is_started_anew(home):
    home.mkdir(exist_ok=True)
    with closing(sqlite3.connect(home / "documents.sqlite")) as earlier:
        earlier.executescript("CREATE TABLE documents (key BLOB PRIMARY KEY, entry BLOB); PRAGMA user_version = 1")
    with closing(index.DocumentIndex(home)) as kept:
        kept.put(b"a", Indexed([], [], np.ones((1, 2), np.float16)))
        assert kept.get(b"a").vectors.tolist() == [[1, 1]]


def test_read_prints_the_passages_and_names_what_it_could_not_read():
    Path("fees.md").write_text("# Fees\n\nA lamp costs \x1b[2J40.")
    Path("old.doc").write_text("x")
    result = astral("read", "fees.md", "old.doc", "--json")
    assert result.rows == [{"text": "Fees: A lamp costs [2J40.", "source": "fees.md"}]
    assert "Not read: old.doc: it is no PDF" in result.err
    assert astral("read", "fees.md").out == "[fees.md]\nFees: A lamp costs [2J40.\n\n"
    assert astral("read", "old.doc").status == 2


def test_files_of_one_name_are_told_apart_and_none_is_listed_twice():
    for name in ("a/x.md", "b/x.md", "b/.git/y.md"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("Text.")
    assert list(list_files([Path("a"), Path("b"), Path("a/x.md")])) == ["a/x.md", "b/x.md"]
