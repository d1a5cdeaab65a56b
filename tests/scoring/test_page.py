"""report.html in Chromium, offline."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.cli import recorded_committee, score, write_lines

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HOSTILE = '</script><img src=x onerror="document.title=1"><b>$\\frac{x$ {{ 7*7 }}'
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not installed")


@pytest.fixture
def page():
    votes = {"lamp": [0.9] * 4, HOSTILE: [0.9, 0.9, 0.1, 0.1], **{f"n{n}": [0.1] * 4 for n in range(210)}}
    committee = recorded_committee(votes)
    committee.write_text(committee.read_text().replace('"m3"', "'<i>$m3^$'"))
    texts = {"lamp": ("The lamp is lit.", "A wick burns."), HOSTILE: (HOSTILE, HOSTILE)}
    rows = [
        dict(zip(("claim", "evidence"), texts.get(i, ("C.", "E.")), strict=True), id=i, label=i == "lamp")
        for i in votes
    ]
    score("--attacks", "A2", sources=[write_lines("claims.jsonl", rows)])
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=CHROMIUM).new_context(offline=True)
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(url := Path("run/report.html").resolve().as_uri())
        yield page
        assert (requests, errors) == ([url], [])


def test_the_page_shows_the_figures_and_finds_claims_and_keeps_text_as_text(page):
    expect(page.locator("tr.ours").first).to_contain_text("astral99.599.5100.0100.0")
    expect(page.locator("svg")).to_have_count(2)
    expect(page.locator("svg").last).to_contain_text("<i>$m3^$")

    expect(page.locator("details")).to_have_count(200)
    page.get_by_text("Show more").click()
    expect(page.locator("details")).to_have_count(212)
    page.get_by_label("Search").fill("WICK lamp")
    expect(page.locator("summary")).to_have_text("lampstable, certifiedThe lamp is lit.")

    page.get_by_label("Search").fill("")
    page.get_by_label("Outcome").select_option("disputed")
    page.locator("summary").click()
    expect(page.locator("details li")).to_have_text(HOSTILE)
    expect(page.locator("details table").nth(0)).to_contain_text("m2FAIL0.900[1]")
    expect(page.locator("details table").nth(1)).to_contain_text("m2[1]m2, <i>$m3^$m0, m1stands")
    assert (page.locator("img, i, details b").count(), page.title()) == (0, "Astral Farm: claims")
