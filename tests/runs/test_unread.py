"""A run names what could not be read, wherever a person looks, and a quorum signs the list."""

from dataclasses import replace
from pathlib import Path

from evidence_store.unread import Gap, Unread
from farm.config.policies import load_policy
from farm.coordinator.verifier import open_verifier
from farm.inputs.reading import read_claims
from farm.report.page import write_run_page
from tests.support.cli import Notes, astral, claims_file, recorded_committee

UNREAD = (Unread("<b>prices</b>.pdf", "it is encrypted"),)


def test_unread_files_are_shown_and_signed():
    claims = read_claims(claims_file(["a"]))
    [row] = claims.rows
    content = replace(row.content, snapshot=replace(row.content.snapshot, gaps=(Gap.of(UNREAD),)))
    claims = replace(claims, rows=[replace(row, content=content)], unread=UNREAD)
    with open_verifier(str(recorded_committee({"a": [0.1] * 4})), load_policy("default"), None, Notes()) as verifier:
        write_run_page(verifier.verify(claims, Path("run")))
    assert "Not read: <b>prices</b>.pdf: it is encrypted" in astral("show", "run").out
    assert "Needs review: 4 of 4 models found it unsupported, but a file" in astral("show", "run", "a").out
    assert "&lt;b&gt;prices&lt;/b&gt;.pdf" in Path("run/report.html").read_text()
    assert "The evidence is incomplete" in astral("audit", "run", "--roster", "run/roster.json").out
    manifest = Path("run/manifest.json")
    manifest.write_text(manifest.read_text().replace("encrypted", "empty"))
    assert "check 'closing' failed" in astral("audit", "run", "--roster", "run/roster.json").out
