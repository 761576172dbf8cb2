import pytest
from playwright.sync_api import expect, sync_playwright

from lanes.report.html import write_html
from tests.report.samples import run_of
from tests.support import tool

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = tool("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a report. Any console message, error, dialog or request for something else fails the test."""
    page, incidents = browser.new_page(), []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, incidents.append)
    page.on("request", lambda request: request.is_navigation_request() or incidents.append(request))

    def visit(folder):
        page.goto((folder / "report.html").as_uri())
        return page

    yield visit
    page.close()
    assert incidents == []


@pytest.fixture
def show(visit, tmp_path):
    def show(*jobs, **fields):
        write_html(run_of(*jobs, **fields), tmp_path)
        return visit(tmp_path)

    return show
