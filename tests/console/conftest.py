"""Each test has a gateway and a console of its own."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.console.gateway import Console, Services, furnish
from tests.console.page import DESKTOP, level, picture, visiting
from tests.support.browser import chromium
from tests.support.http_server import serving


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def posts():
    """What has reached the public board."""
    return []


@pytest.fixture
def home(home, posts):
    with serving(Services, posts) as service:
        furnish(home, service)
        yield home


@pytest.fixture
def link(home):
    with home.serving(), Console(home) as console:
        yield console.link()


@pytest.fixture
def visit(browser, screenshots, has_failed):
    """Opens a blank page for a link. What it shows is printed if the test fails."""
    pages = []
    with ExitStack() as stack:

        def visit(link, device=DESKTOP):
            pages.append(stack.enter_context(visiting(browser, link, device, screenshots)))
            return pages[-1]

        yield visit
        for page in pages if has_failed() else []:
            picture(page, "failure")
            print(page.locator("body").aria_snapshot())


@pytest.fixture
def page(link, visit):
    """Signed in."""
    page = visit(link)
    page.goto(link)
    expect(level(page)).to_have_text("PUBLIC")
    return page
