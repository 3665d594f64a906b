"""Redraws the picture of the browser page, with its first policy on the way to a sheep."""

import io
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.performance.browser import choose, open_chromium, run_page

PICTURE = Path(__file__).resolve().parent.parent / "docs/ui.webp"
STEPS = 15

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out, run_page(Path(out)) as link, open_chromium() as web:
        page = web.new_page(viewport={"width": 1280, "height": 720})
        page.goto(link)
        choose(page, "steer")
        for _ in range(STEPS):
            page.click("#step")
        page.wait_for_selector(f"#step-count:has-text('step {STEPS} of')")
        page.mouse.move(0, 0)
        Image.open(io.BytesIO(page.screenshot())).save(PICTURE, quality=88)
