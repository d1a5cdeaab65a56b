"""report.html in Chromium, offline."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser_page, needs_chromium
from tests.support.cli import astral, recorded_committee, score, write_lines

HOSTILE = '</script><img src=x onerror="document.title=1"><b>$\\frac{x$ {{ 7*7 }}'
REVERSING = "\u202eab"
PASSED, FAILED, SPLIT = [0.9] * 4, [0.1] * 4, [0.9, 0.9, 0.1, 0.1]
# By id: the claim, its evidence, its label and the votes.
ROWS = {
    "lamp": ("The lamp is lit.", "A wick burns.", True, PASSED),
    "missed": ("The cafe\u0301 isn\u2019t shut.", "It is open.", True, FAILED),
    "slipped": ("The 7 is red.", "It is blue.", False, PASSED),
    HOSTILE: (HOSTILE, HOSTILE, True, SPLIT),
    REVERSING: ("שלום, עולם!", "שלום, עולם!", False, FAILED),
    **{f"{n}": (f"Claim {n}.", "E.", False, FAILED) for n in range(40)},
}

pytestmark = needs_chromium


@pytest.fixture(scope="module")
def browser():
    with browser_page() as page:
        yield page.context.browser


@pytest.fixture
def page(browser):
    committee = recorded_committee({i: row[3] for i, row in ROWS.items()})
    committee.write_text(committee.read_text().replace('"m3"', "'<i>$m3^$'"))
    fields = ("claim", "evidence", "label")
    write_lines("claims.jsonl", (dict(zip(fields, row, strict=False), id=i) for i, row in ROWS.items()))
    with browser.new_context(offline=True, viewport={"width": 390, "height": 800}) as context:
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        yield page
        assert ([url for url in requests if not url.endswith("/report.html")], errors) == ([], [])


def visit(page, view="", run="run"):
    page.goto(Path(run, "report.html").resolve().as_uri() + view)


def verified(*options):
    assert astral("verify", "claims.jsonl", "--committee", "committee.toml", "--out", "run", *options).status == 0


def listed(page):
    return page.locator("#list > details > summary .id")


def test_it_opens_with_what_happened_and_every_count_leads_to_its_claims(page):
    verified()
    visit(page)
    expect(page.locator("h1")).to_have_text("45 claims: 2 accepted, 42 rejected and 1 for review.")
    expect(page.locator(".card.rejected")).to_contain_text("41 right, 1 wrong")
    expect(page.get_by_text("its best member, m0")).to_contain_text("65.5% right against 82.1%")
    for link in page.locator("a[href^='#']").all():
        count = link.inner_text().split()[0]
        link.click()
        expect(page.locator("#count")).to_have_text(f"{count} of 45 claims")


def test_the_view_is_in_the_url_and_back_restores_it(page):
    verified()
    visit(page, "#right=wrong")
    expect(listed(page)).to_have_text(["missed", "slipped"])
    page.get_by_label("Label").select_option("supported")
    listed(page).click()
    page.reload()
    expect(page.locator("#list > details[open] .id")).to_have_text("missed")
    page.go_back()
    expect(listed(page)).to_have_text(["missed", "slipped"])
    visit(page, "#member=0")
    expect(listed(page)).to_have_text([HOSTILE])
    visit(page, "#")
    listed(page).first.click()
    page.get_by_text("Show more").click()
    expect(listed(page)).to_have_count(45)
    expect(page.locator("#list > details[open] .id")).to_have_text("lamp")


def test_search_finds_text_however_it_is_typed(page):
    verified()
    visit(page)
    for typed, first in {"WICK lamp": "lamp", "café isn't": "missed", "cafe": "missed", "7": "7"}.items():
        page.get_by_label("Search").fill(typed)
        expect(listed(page).first).to_have_text(first)


def test_text_stays_text_and_fits_a_phone_in_light_and_dark(page):
    score("--attacks", "A2")
    visit(page, "#outcome=disputed")
    listed(page).click()
    body = page.locator("#list .body")
    expect(body.locator("ol li")).to_have_text(HOSTILE)
    expect(body).to_contain_text("<i>$m3^$: unsupported (score 0.10). It points to a contradiction in passage 1.")
    expect(body).to_contain_text("A2: ")
    assert (page.locator("img, i, #list b").count(), page.title()) == (0, "Astral Farm: claims")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.get_by_label("Outcome").select_option("rejected")
    page.get_by_text("\\u202eab").click()
    expect(page.locator("#list .body ol .text")).to_have_css("direction", "rtl")
    page.emulate_media(color_scheme="dark")
    red, *_ = page.evaluate(r"getComputedStyle(document.body).color.match(/\d+/g).map(Number)")
    assert red > 200


def test_a_sample_is_named(page):
    verified("--limit", "6")
    visit(page)
    expect(page.locator(".caveat")).to_have_text("--limit took a random sample: 6 of 45 claims.")


def test_splits_stand_side_by_side(page):
    Path("other.jsonl").write_text("".join(Path("claims.jsonl").read_text().splitlines(keepends=True)[:5]))
    score("--attacks", "none", sources=["claims.jsonl", "other.jsonl"])
    visit(page)
    page.get_by_role("row", name="other").first.get_by_role("link").last.click()
    expect(listed(page)).to_have_text(["missed", "slipped"])
