"""Measures the page's pace in headless Chromium: steering nano, playing, and S-BC copying that."""

from __future__ import annotations

import os
import platform
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import tyro

from benchmarks.performance.browser import choose, link_to_game, open_chromium, run_page
from envwrappers.runtime.commands import reporting_errors

if TYPE_CHECKING:
    from playwright.sync_api import Page

_PATIENCE_MS = 120_000
# The counter changes in the same call that draws the frame.
_WATCH = """steps => {
    const [counter, outcome] = ["step-count", "outcome"].map(id => document.getElementById(id));
    const drawn = [];
    window.watching = new Promise(resolve => new MutationObserver((_, observer) => {
        const step = Number(counter.textContent.split(" ")[1]);
        if (step > 0) drawn.push([step, performance.now()]);
        if (drawn.length && (step - drawn[0][0] >= steps || !outcome.hidden)) {
            observer.disconnect();
            resolve(drawn);
        }
    }).observe(counter, {childList: true}));
}"""
# As many messages as a moving mouse sends.
_WALK_IN_A_CIRCLE = """({send}) => {
    window.mouse = setInterval(() => send("controls", {held: ["forward"], turn: [0, 1]}), 16);
    send("run");
}"""


@dataclass(frozen=True)
class Speed:
    """From the first frame that the page drew to the last."""

    steps: int
    frames: int
    seconds: float
    longest_gap_ms: float

    def __str__(self) -> str:
        return (
            f"{self.steps / self.seconds:5.1f} steps a second; {self.frames} of {self.steps} "
            f"frames drawn; longest gap {self.longest_gap_ms:.0f} ms"
        )


def measure(page: Page, start: Callable[[], None], steps: int) -> Speed:
    """Time so many steps, or as many as the episode has, by the browser's own clock."""
    page.evaluate(_WATCH, steps)
    start()
    numbers, times_ms = np.array(page.evaluate("watching")).T
    seconds = float(times_ms[-1] - times_ms[0]) / 1000
    return Speed(int(numbers[-1] - numbers[0]), len(numbers) - 1, seconds, np.diff(times_ms).max())


def main(steps: int = 100) -> None:
    """Start crossview ui at 640x360, and time it from a browser on the same machine.

    Args:
        steps: How many to time in each of the three.
    """
    if not 2 <= steps <= 10_000:
        raise ValueError(f"--steps is from 2 to 10,000, not {steps}.")
    print(f"{len(os.sched_getaffinity(0))} cores, {platform.platform()}", flush=True)
    with (
        tempfile.TemporaryDirectory() as out,
        run_page(Path(out), "--policy", "nano") as link,
        open_chromium() as web,
    ):
        page = web.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(_PATIENCE_MS)
        page.goto(link)
        choose(page, "steer", task="navigate_village")  # The longest walk of the twelve.
        print(f"Steering nano:  {measure(page, lambda: page.click('#run'), steps)}", flush=True)

        choose(page, "play", task="harvest_log", step_limit=2 * steps + 1000)
        speed = measure(page, lambda: link_to_game(page).evaluate(_WALK_IN_A_CIRCLE), steps)
        print(f"Recording play: {speed}", flush=True)
        page.evaluate("clearInterval(mouse)")
        page.click("#finish")
        page.click("#recordings button:text-is('Keep')")
        page.wait_for_selector("#invitation")
        print(f"Watching S-BC:  {measure(page, lambda: page.click('#index'), steps)}")


if __name__ == "__main__":
    with reporting_errors():
        tyro.cli(main)
