"""Starts ``crossview ui`` and a headless Chromium, for its benchmark, picture and tests."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.sync_api import Browser, JSHandle, Page

_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, _PROGRAMS)), None)


@contextlib.contextmanager
def open_chromium() -> Iterator[Browser]:
    try:
        from playwright.sync_api import sync_playwright
    except ImportError as error:
        raise ValueError("This needs a browser driver: pip install playwright") from error
    if (program := find_chromium()) is None:
        raise ValueError("Chromium is not on PATH. Install it with: sh scripts/install-chromium.sh")
    with sync_playwright() as playwright:
        # Without a GPU, drawing in plain software is far cheaper than emulating one.
        flags = ["--disable-gpu", "--disable-software-rasterizer"]
        with playwright.chromium.launch(executable_path=program, args=flags) as browser:
            yield browser


@contextlib.contextmanager
def run_page(out: Path, *flags: str) -> Iterator[str]:
    """Run the command as a user would, on a free port, and yield the link that it prints."""
    command = [sys.executable, "-m", "crossview", "ui", "--port", "0", "--out", str(out), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            if not (first_line := server.stdout.readline()).startswith("Open "):
                raise ValueError("crossview ui did not start.")
            yield first_line.split()[1]
        finally:
            server.terminate()
            server.communicate()


def choose(page: Page, tab: str, **fields: object) -> None:
    """Open a tab of the page, fill in its toolbar as a person would, and begin an episode."""
    page.wait_for_selector("body[data-tab]")
    page.click(f"nav [data-tab={tab}]")
    page.wait_for_selector(f"#game[data-mode={tab}][aria-busy=false]")
    if not page.inner_text("#step-count").startswith("step 0"):
        with _new_episode(page):  # Or a new step limit would apply to the one under way.
            page.click("#reset")
    for name, value in fields.items():
        field = page.locator(f"#setup [name={name}]")
        if field.input_value() != str(value):
            with _new_episode(page):
                if field.get_attribute("type") == "number":
                    field.fill(str(value))
                    field.blur()
                else:
                    field.select_option(str(value))
    with _new_episode(page):
        page.click("#reset")


def link_to_game(page: Page) -> JSHandle:
    """Return the page's own ``link.js``, whose ``send`` plays without taking the mouse.

    For as long as a pointer is locked, headless Chromium keeps two cores busy re-centring it.
    """
    module = "new URL('link.js', document.querySelector('script[type=module]').src)"
    return page.evaluate_handle(f"import({module})")


@contextlib.contextmanager
def _new_episode(page: Page) -> Iterator[None]:
    before = page.get_attribute("#game", "data-episode")
    yield
    is_new = f':not([data-episode="{before}"], [data-episode=""])'
    page.wait_for_selector(f"#game[aria-busy=false]{is_new}")
