"""What a person does on the page. Every wait is for a state, never a time."""

from playwright.sync_api import expect

from benchmarks.performance.browser import choose, link_to_game
from tests.crossview.ui.harness import PATIENCE_S, RESOLUTION

_WAIT_FOR_STEPS = """(counter, [count, patience]) => new Promise((resolve, reject) => {
    const step = () => Number(counter.textContent.split(" ")[1]), wanted = step() + count;
    new MutationObserver(() => step() >= wanted && resolve()).observe(counter, {childList: true});
    setTimeout(() => reject(new Error(`step ${wanted} never came`)), patience);
})"""


def open_game(page, server, tab, **fields):
    choose(page, tab, **{"step_limit": "", **fields})
    return server.session.controller


def on_screen(page, canvas, x, y):
    """Return where a pixel of the picture is. The canvas may have bars beside it."""
    page.locator(canvas).scroll_into_view_if_needed()
    box = page.locator(canvas).bounding_box()
    scale = min(box["width"] / RESOLUTION[0], box["height"] / RESOLUTION[1])
    return (
        box["x"] + box["width"] / 2 + (x + 0.5 - RESOLUTION[0] / 2) * scale,
        box["y"] + box["height"] / 2 + (y + 0.5 - RESOLUTION[1] / 2) * scale,
    )


def click_picture(page, canvas, x, y):
    page.mouse.click(*on_screen(page, canvas, x, y))


def expect_status(page, text):
    expect(page.locator("#status")).to_have_text(text)


def step_shown(page):
    return int(page.inner_text("#step-count").split()[1])


def wait_for_steps(page, count):
    """Wait inside the page, as polling it from here would slow the game down."""
    page.locator("#step-count").evaluate(_WAIT_FOR_STEPS, [count, 1000 * PATIENCE_S])


def run_without_the_mouse(page):
    link_to_game(page).evaluate("link => link.send('run')")


def take_steps(page, count):
    """Take just so many, in either tab."""
    wanted = step_shown(page) + count
    link_to_game(page).evaluate("(link, n) => { while (n--) link.send('step') }", count)
    expect(page.locator("#step-count")).to_contain_text(f"step {wanted} ")


def type_into(page, field, text):
    page.fill(field, str(text))
    page.locator(field).blur()
