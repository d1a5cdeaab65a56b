"""Real files of each type, through the real retriever, into bundles."""

import json
import shutil
from pathlib import Path

import docx
import pytest
from fpdf import FPDF
from PIL import Image

from committee.audit import AuditFailure, audit, parse_bundle
from farm.documents.listing import list_files
from farm.documents.reading import extract
from farm.runs.folder import Run
from tests.support.cli import REPOSITORY, astral, recorded_committee, write_lines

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
        assert (source in [each["url"] for each in passages], len(passages), str(Path.cwd()) in text) == (
            True,
            4,
            False,
        )
    Path("bundle.json").write_text(text)
    assert f"from the set {pinned} of 34 documents" in astral("audit", "bundle.json", "--roster", "run/roster.json").out
    assert astral("audit", "run", "--roster", "run/roster.json").status == 0

    case = run.counted(run.row("pdf")).deciding.case
    forged = type(case.snapshot)(case.snapshot.passages[::-1], origins=case.snapshot.origins)
    assert "does not belong to the set" in case.on(forged).defect(run.policy.hash)
    bundle["proof"]["evidence"]["origins"][0]["document"]["name"] = "other.pdf"
    with pytest.raises(AuditFailure, match="evidence"):
        audit(parse_bundle(json.dumps(bundle)), run.roster)


def test_a_file_that_gives_no_text_is_named_and_only_changed_files_are_read_again(folder):
    locked, scan = FPDF(), FPDF()
    locked.set_encryption("owner", "user")
    locked.add_page()
    locked.output(folder / "locked.pdf")
    scan.add_page()
    scan.image(Image.new("L", (9, 9)))
    scan.output(folder / "scan.pdf")
    for name, data in (
        ("broken.pdf", b"%PDF-1.4 no"),
        ("broken.docx", b"no"),
        ("latin.txt", b"Z\xfcrich"),
        ("a.exe", b""),
    ):
        (folder / name).write_bytes(data)
    first = verify()
    causes = {
        "locked.pdf": "encrypted",
        "scan.pdf": "scanned",
        "broken.pdf": "broken",
        "broken.docx": "broken",
        "latin.txt": "not UTF-8",
        "a.exe": "no PDF",
    }
    for name, cause in causes.items():
        assert f"{name}: it was left out, since it is {cause}" in first.err
    (folder / "log-0.txt").write_text("Something else.")
    assert ("34 indexed now, 0 reused" in first.err, "1 indexed now, 33 reused" in verify("again").err) == (True, True)


def test_tables_keep_their_headers_and_wrapped_lines_are_joined(folder):
    assert extract((folder / "plans.html").read_bytes(), ".html").pages == [
        "Plan | Seats | Price\nPlan: Q7 | Seats: 12 | Price: 9"
    ]
    assert extract("<p>Z<b>ü</b>rich\n is<p>big".encode(), ".html").pages == ["Zürich is\nbig"]
    assert (
        "must not have been ridden for more than 50" in extract((folder / "handbook.pdf").read_bytes(), ".pdf").pages[1]
    )


def test_files_of_one_name_are_told_apart_and_none_is_listed_twice():
    for name in ("a/x.md", "b/x.md", "b/.git/y.md"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("Text.")
    assert list(list_files([Path("a"), Path("b"), Path("a/x.md")])) == ["a/x.md", "b/x.md"]
