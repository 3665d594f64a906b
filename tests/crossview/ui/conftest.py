"""One headless Chromium for each module that has a ``server``."""

import os

import pytest
from playwright.sync_api import expect

from benchmarks.performance import browser as browsing
from tests.crossview.ui.harness import PATIENCE_S


@pytest.fixture(scope="module")
def browser():
    if not (browsing.find_chromium() or os.environ.get("CI")):
        pytest.skip("Chromium is not installed; see scripts/install-chromium.sh.")
    expect.set_options(timeout=1000 * PATIENCE_S)
    with browsing.open_chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def first_tab(browser, server):
    context = browser.new_context(viewport={"width": 1280, "height": 720})
    context.set_default_timeout(1000 * PATIENCE_S)
    page, faults = context.new_page(), []
    context.on("request", lambda x: x.url.startswith("http://127.0.0.1:") or faults.append(x))
    context.on("weberror", lambda fault: faults.append(fault.error))
    page.goto(server.link)
    return page, faults


@pytest.fixture
def page(first_tab):
    """No test may see a script's error, or a request to another site."""
    page, faults = first_tab
    yield page
    seen, faults[:] = list(faults), []
    assert not seen
