"""report.html in Chromium, offline."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import needs_chromium
from tests.support.cli import astral, recorded_committee, score, write_lines
from tests.support.sentences import sentence_committee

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


@pytest.fixture(autouse=True)
def claims(home):
    committee = recorded_committee({i: row[3] for i, row in ROWS.items()})
    committee.write_text(committee.read_text().replace('"m3"', "'<i>$m3^$'"))
    fields = ("claim", "evidence", "label")
    write_lines("claims.jsonl", (dict(zip(fields, row, strict=False), id=i) for i, row in ROWS.items()))


@pytest.fixture
def page(tab):
    requests = []
    tab.context.set_offline(True)
    tab.on("request", lambda request: requests.append(request.url))
    yield tab
    assert [url for url in requests if not url.endswith(".html")] == []


def visit(page, view="", run="run"):
    page.goto(Path(run, "report.html").resolve().as_uri() + view)


def verified(*options):
    assert astral("verify", "claims.jsonl", "--committee", "committee.toml", "--out", "run", *options).status == 0


def answers(monkeypatch, *rows):
    sentence_committee(monkeypatch)
    write_lines("claims.jsonl", rows)
    verified()


def listed(page):
    return page.locator("#list > details > summary .id")


def test_it_opens_with_what_happened_and_how_good_the_committee_is(page):
    verified()
    visit(page)
    expect(page.locator("h1")).to_have_text("45 claims: 2 accepted, 42 rejected and 1 for review.")
    expect(page.locator(".card.rejected")).to_contain_text("41 right, 1 wrong")
    expect(page.get_by_text("its best member, m0")).to_contain_text("65.5% right against 82.1%")
    expect(page.get_by_role("row", name="Unsupported claims that it accepted")).to_contain_text(
        "1 of 422.4%0.1% to 12.6%"
    )


def test_every_count_equals_the_list_that_it_opens(page, monkeypatch):
    texts = ["Right.", "It is wrong.", "It is moot.", "Hello!", "Hello! Hello again!", "Right. It is moot.", ""]
    cases = [(text, label) for text in texts for label in (True, False, None)]
    answers(monkeypatch, *({"claim": text, "evidence": "E.", "label": label} for text, label in cases))
    astral("rule", "run", "0", "reject")
    visit(page)
    links = page.locator("a[href^='#']").evaluate_all("links => links.map(link => [link.hash, link.innerText])")
    assert len(links) > 25
    for view, text in links:
        page.evaluate("view => { location.hash = view }", view)
        expect(page.locator("#count"), view).to_have_text(f"{text.split()[0]} of 21 claims")


def test_the_view_is_in_the_url_and_back_restores_it(page):
    verified()
    visit(page, "#right=wrong")
    expect(listed(page)).to_have_text(["missed", "slipped"])
    page.get_by_role("combobox", name="Label").select_option("supported")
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
    expect(body.locator(".evidence .text")).to_have_text(HOSTILE)
    expect(body).to_contain_text("<i>$m3^$: unsupported (score 0.10).")
    expect(body).to_contain_text("m2, <i>$m3^$ point to a contradiction in passage 1.")
    expect(body).to_contain_text("A2: the liars push the wrong verdict")
    expect(page.locator("img, i, .answer b, .words b")).to_have_count(0)
    assert page.title() == "Astral Farm: claims.jsonl"
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.get_by_role("combobox", name="Decision").select_option("rejected")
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
    expect(page.locator("#list .wrong")).to_have_text(["wrong: labelled supported", "wrong: labelled unsupported"])
    page.get_by_role("link", name="The paper's tables").click()
    expect(page.locator(".chart tr.ours .interval")).to_have_count(2)
    page.get_by_role("link", name="The report").click()
    page.get_by_role("link", name="All splits").click()
    expect(page.locator("h1")).to_have_text("2 splits, side by side")


def test_each_sentence_brings_up_its_own_quote_in_any_passage(page, monkeypatch):
    filler = [f"Filler {n} {'and so on ' * 50}hidden{n}word {'and on ' * 70}" for n in range(45)]
    answers(monkeypatch, {"claim": "𝒳 is right. Y is wrong.", "evidence": ["𝒳 holds.", *filler, "Y does not."]})
    visit(page, "#q=hidden43word&open=0")
    expect(page.locator("#count")).to_have_text("1 of 1 claims")
    expect(page.locator(".evidence li")).to_have_count(47)
    expect(page.locator(".chosen")).to_have_text("Y is wrong.")
    expect(page.locator(".evidence mark.rejected")).to_have_text("Y does not.")
    expect(page.locator(".grounds")).to_contain_text("m0, m1, m2, m3 point to a contradiction")
    page.locator(".answer").get_by_text("𝒳 is right.").click()
    expect(page.locator(".evidence mark")).to_have_text("𝒳 holds.")
    expect(page.locator(".grounds blockquote")).to_have_text("𝒳 holds.Passage 1")
    expect(page.locator(".objector")).to_have_count(0)


def test_a_record_has_a_field_to_a_line_and_one_of_them_marked(page, monkeypatch):
    record = {"name": "Café Luna", "city": "Porto", "hours": {"Monday": "9-17", "Sunday": "closed"}, "wifi": "free"}
    answers(monkeypatch, {"claim": "It is closed on Sunday.", "evidence": record})
    visit(page, "#open=0")
    expect(page.locator(".field")).to_have_count(5)
    expect(page.locator(".field:has(mark)")).to_have_text("hours > Sunday: closed")


def test_an_answer_shows_its_question_and_its_markdown(page, monkeypatch):
    claim = "# Steps\n\n3. Turn it **on**. It is wrong.\n\n[Go](javascript:alert(1)) ![x](x.png) <b>b</b>"
    answers(monkeypatch, {"claim": claim, "question": "How?", "evidence": "E."})
    visit(page)
    expect(page.locator("#list .words")).to_contain_text("How?Steps 3. Turn it on.")
    listed(page).click()
    expect(page.locator(".answer li strong .accepted")).to_have_text("on")
    expect(page.locator(".answer li .rejected")).to_have_text("It is wrong.")
    expect(page.locator(".answer")).to_contain_text(claim.splitlines()[-1])
    expect(page.locator(".answer :is(a, img, b)")).to_have_count(0)


def test_a_bookmark_draws_only_the_claims_around_its_own(page):
    recorded_committee({f"{n}": [0.9, 0.9, 0.9, 0.699] for n in range(300)})
    write_lines("claims.jsonl", ({"claim": f"Claim {n}.", "evidence": f"On {n}."} for n in range(300)))
    verified()
    visit(page, "#open=270")
    expect(page.locator(".answer")).to_be_in_viewport()
    expect(page.locator(".evidence .text")).to_have_text("On 270.")
    expect(page.locator(".votes")).to_contain_text("m3: unsure (score 0.69)")
    expect(listed(page).first).to_have_text("268")
    page.get_by_text("Show earlier").click()
    expect(listed(page).first).to_have_text("168")
