"""The server's own page, from the address that it prints."""

import re
import tomllib
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from farm.config.files import SHIPPED
from tests.support.browser import browser_page, needs_chromium
from tests.support.cli import write_committee
from tests.support.servers import TOKEN, Server, quick_policy, running

SIGNED_IN = {"http_credentials": {"username": "anyone", "password": TOKEN}}


def printed_address(server):
    return re.search(r"Serving on (\S+)", server.log.read_text())[1]


def test_the_printed_address_leads_to_the_docs_and_both_say_how_to_sign_in(shop):
    reply = httpx.get(printed_address(shop), follow_redirects=True)
    assert reply.url.path == "/docs"
    assert "a token as the password" in reply.text
    assert "as the password the token in ASTRAL_TOKEN" in shop.log.read_text()


def test_every_key_is_described(shop):
    schemas = shop.client().get("/openapi.json").json()["components"]["schemas"]
    fields = [each for schema in schemas.values() for each in schema.get("properties", {}).items()]
    assert [key for key, field in fields if not field.get("description")] == []
    verdict = shop.client().post("/v1/check", json={"answer": "It is.", "evidence": "It is."}).json()
    assert verdict.keys() == schemas["CheckedAnswer"]["properties"].keys()


@needs_chromium
def test_every_example_works_in_a_browser_and_the_page_fits_a_phone(shop):
    with browser_page(**SIGNED_IN) as page:
        page.goto(printed_address(shop))
        expect(page.locator("body")).to_contain_text("handbook, fees")
        for form in page.locator("form").all():
            form.get_by_role("button").click()
            status = "204" if form.get_attribute("data-method") == "DELETE" else "200"
            expect(form.locator("pre")).to_have_text(re.compile(f"^{status}"), timeout=60_000)
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        page.get_by_role("link", name="OpenAPI").click()
        expect(page.locator("body")).to_contain_text('"openapi"')


@pytest.mark.slow
@needs_chromium
def test_a_real_model_accepts_the_example_and_not_a_changed_one():
    smallest = tomllib.loads(Path(SHIPPED, "committees/light.toml").read_text())["assessor"][-1]
    server = Server("operator", write_committee([smallest]), quick_policy("policy.toml"))
    with running(server.start().ready(600)), browser_page(**SIGNED_IN) as page:
        page.goto(printed_address(server))

        def decision(path, change=lambda body: body):
            form = page.locator(f'form[data-path="{path}"]')
            form.locator("textarea").fill(change(form.locator("textarea").input_value()))
            with page.expect_response(f"**{path}", timeout=300_000) as sent:
                form.get_by_role("button").click()
            return sent.value.json().get("verdicts", [sent.value.json()])[0]["decision"]

        assert decision("/v1/check") == "accepted"
        assert decision("/v1/verify") == "accepted"
        assert decision("/v1/check", lambda body: body.replace("You can return", "You cannot return")) == "rejected"
