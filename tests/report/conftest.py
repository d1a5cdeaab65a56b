import pytest

from tests.support.browser import browser_page


@pytest.fixture(scope="module")
def browser():
    with browser_page() as page:
        yield page.context.browser


@pytest.fixture
def tab(browser):
    """At a phone's width. A script's error fails the test, and so does a breach of the page's policy."""
    with browser.new_context(viewport={"width": 390, "height": 800}) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        yield page
        assert [each for each in errors if "Failed to load resource" not in str(each)] == []
