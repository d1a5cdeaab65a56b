"""`astral review`: its server, and its page in Chromium."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest
from nacl.signing import SigningKey
from playwright.sync_api import expect

from farm.hosts import http_client
from farm.report.page import review_page
from farm.report.review import ReviewServer
from farm.report.scored import ScoreNotes
from farm.runs.folder import Run
from tests.support.browser import needs_chromium
from tests.support.cli import astral, write_lines
from tests.support.sentences import sentence_committee

ANSWERS = {
    "sound": "X is right.",
    "one": "Y is moot.",
    "two": "X is right. Y is moot. Z is moot.",
    "three": "moot",
}
ACCEPT = {"id": "one", "ruling": "accept"}
WITHOUT_THE_SERVE_EXTRA = (
    "import sys; sys.modules.update(fastapi=None, uvicorn=None); from farm.cli.app import main; main()"
)


@pytest.fixture(autouse=True)
def run(home, monkeypatch):
    rows = ({"id": name, "claim": text, "evidence": "E."} for name, text in ANSWERS.items())
    astral("verify", write_lines("claims.jsonl", rows), "--committee", sentence_committee(monkeypatch), "--out", "run")
    return Run(Path("run").absolute())


@pytest.fixture
def server(run):
    with ReviewServer(run, review_page(run, ScoreNotes()), "Ana", SigningKey.generate(), 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def post(address, body=ACCEPT, **headers):
    with http_client(address) as client:
        return client.post(address.replace("/?", "/rulings?"), json=body, headers=headers)


def labels():
    return {row["id"]: (row["label"], row["spans"]) for row in astral("export", "run", "--labelled").rows}


def press(page, keys, saved=None):
    for key in keys.split():
        page.keyboard.press(key)
    if saved:
        expect(page.locator("#status")).to_contain_text(f"Saved: {saved}")


@needs_chromium
def test_a_reviewer_works_from_the_keyboard_and_a_reload_loses_nothing(tab, server):
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.goto(f"{server.address}#ruling=undecided")
    opened = tab.locator("#list > details[open]")
    press(tab, "n c")
    tab.keyboard.type("a <b>rare</b> case")
    press(tab, "Escape a n ArrowRight Shift+R", "sentence 3 of two is rejected")
    assert labels() == {"one": ("supported", []), "two": ("unsupported", [{"start": 23, "end": 33}])}
    expect(tab.locator("#count")).to_have_text("1 of 4 claims")
    expect(tab.locator("#ruled a")).to_have_text(["1", "1", "0", "1"])

    press(tab, "n u", "the last ruling on two is undone")
    expect(opened.locator(".id")).to_have_text("two")
    press(tab, "Shift+A", "sentence 2 of two is accepted")
    tab.reload()
    expect(opened.locator(".rulings")).to_contain_text("1 sentence still for review")
    expect(tab.locator("#left")).to_have_text("2 of 3 left to decide")
    tab.locator("#ruled a").first.click()
    press(tab, "j")
    expect(opened.locator(".rulings")).to_contain_text("not certified: a <b>rare</b> case")
    assert "Audit passed" in astral("audit", "run", "--roster", "run/roster.json").out


@needs_chromium
def test_on_a_phone_a_certified_verdict_is_marked_wrong_and_a_note_stays_with_its_claim(tab, server):
    tab.goto(f"{server.address}#open=sound")
    tab.get_by_role("button", name="Reject", exact=True).click()
    expect(tab.locator(".body .rulings")).to_contain_text(
        "the certified verdict is marked wrong. The latest ruling holds"
    )
    expect(tab.locator("details[open] .tag")).to_have_text(["accepted", "ruled rejected", "marked wrong"])
    tab.get_by_label("Note").fill("Ask the author.")
    tab.get_by_role("button", name="Next undecided").click()
    expect(tab.locator("#status")).to_have_text("Saved: a note on sound.")
    assert "Ask the author." in astral("show", "run", "sound").out
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390


@needs_chromium
def test_a_ruling_that_cannot_be_written_is_not_shown(tab, server):
    tab.goto(f"{server.address}#open=one")
    Path("run/rulings").write_text("a file in the way")
    press(tab, "a n")
    expect(tab.locator("#status")).to_contain_text("Not saved (one): cannot use")
    expect(tab.locator("#left")).to_have_text("3 of 3 left to decide")

    press(tab, "Shift+R")
    tab.wait_for_function("() => !waiting.length")
    Path("run/rulings").unlink()
    press(tab, "k a j ArrowRight Shift+A")
    expect(tab.locator(".body .rulings")).to_contain_text("Sentence 3: accepted")
    expect(tab.locator("#status")).to_contain_text("Not saved (sentence 2 of two)")
    press(tab, "r", "two is rejected")


def test_requests_without_the_key_or_from_other_pages_are_refused(server):
    foreign = [
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Host": "other.test"},
        {"Sec-Fetch-Site": "same-site"},
    ]
    assert [post(server.address, **headers).status_code for headers in foreign] == [403] * 4
    with http_client(server.address) as client:
        for address in (server.address[:-1], server.address.partition("?")[0], f"{server.address}é"):
            assert client.get(address).status_code == 403
            assert post(address).status_code == 403
    assert labels() == {}


def test_a_bad_ruling_is_refused_with_its_cause(server):
    changes = {"no claim": {"id": "?"}, "no sentence 2": {"sentence": 1}, "10,000": {"reason": "x" * 10_001}}
    for cause, change in (changes | {"ruling": {"ruling": "maybe"}, "to undo": {"ruling": "undo"}}).items():
        reply = post(server.address, ACCEPT | change)
        assert reply.status_code == 400
        assert cause in reply.text
    assert "choose another --port" in astral("review", "run", "--port", server.server_address[1]).err


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_the_command_prints_its_address_and_its_end_loses_no_ruling(ending):
    command = [sys.executable, "-c", WITHOUT_THE_SERVE_EXTRA, "review", "run", "--name", "Ana"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            assert post(address).json()["decision"] == "accepted"
        finally:
            getattr(process, ending)()
    assert labels() == {"one": ("supported", [])}
    assert ("Accepted by Ana" in Path("run/report.html").read_text()) is (ending == "terminate")
