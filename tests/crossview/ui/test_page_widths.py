"""Steering, recording and judging in Chromium at a phone's, a tablet's and a laptop's width."""

import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.experiments.goal_masks import innermost_point
from crossview.playing import Game
from crossview.ui import pictures
from crossview.ui.votes import add_vote, read_votes
from envwrappers import INTERACTION12, EngineUnavailable
from envwrappers.demos import RecordDemos, find_demos
from envwrappers.tasks import LANDMARK_OFFSET
from policies import RandomPolicy
from policies.prompting import Segmenter
from tests.crossview.ui.browsing import (
    click_picture,
    expect_status,
    on_screen,
    open_game,
    take_steps,
    type_into,
)
from tests.crossview.ui.harness import serving
from tests.crossview.ui.test_ratings import vote
from tests.envwrappers.demos.harness import NoiseEnv
from tests.policies.prompting.harness import MarksAsMask
from tests.processes import wait_until

SEED, LIMIT = "#setup [name=seed]", "#setup [name=step_limit]"
# Whatever is cut short, or reaches past the window's sides. Tables may scroll.
CLIPPED = """() => {
    const ruler = document.createElement("canvas").getContext("2d");
    const isCut = (node) => {
        if (!node.matches("select")) return node.scrollWidth > node.clientWidth + 1;
        ruler.font = getComputedStyle(node).font;
        return ruler.measureText(node.selectedOptions[0].text).width > node.clientWidth - 30;
    };
    const isOutside = ({left, right}) => left < 0 || right > innerWidth;
    const parts = "select, button, .button, h2, kbd, dd, li span, .note, tr > :nth-child(-n+2)";
    return [document.documentElement, ...document.querySelectorAll(parts)]
        .filter((node) => node.checkVisibility({visibilityProperty: true}))
        .filter((node) => isCut(node) || isOutside(node.getBoundingClientRect()))
        .map((node) => node.outerHTML.slice(0, 80));
}"""
BUTTON_PLACES = """() => [...document.querySelectorAll(".buttons > *")]
    .map((node) => [node.offsetLeft, node.offsetTop, node.offsetWidth])"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("ui"), policy="random") as running:
        yield running


@pytest.fixture(params=[390, 1024, 1440])
def page(page, request, monkeypatch):
    monkeypatch.setattr(Segmenter, "load", MarksAsMask)
    page.set_viewport_size({"width": request.param, "height": 844})
    return page


@pytest.fixture
def seen(monkeypatch):
    """The agent stands still, and these are the observations that it was given."""
    observations = []
    monkeypatch.setattr(RandomPolicy, "act", lambda _, obs, **__: observations.append(obs) or {})
    return observations


@pytest.fixture
def folders(server):
    folders = server.session.folders
    yield folders
    for folder in (folders.undecided, folders.recordings, folders.discarded, folders.episodes):
        for file in folder.rglob("[!.]*.*"):
            file.unlink()
    shutil.rmtree(folders.videos, ignore_errors=True)
    folders.votes_file.unlink(missing_ok=True)


def run_to_the_end(page):
    """Press Run or Again in a tab whose episodes are short."""
    serial = page.get_attribute("#game", "data-episode")
    is_new = page.inner_text("#run") == "Again"
    page.click("#run")
    if is_new:
        expect(page.locator("#game")).not_to_have_attribute("data-episode", serial)
    expect_status(page, "Ended")


def test_the_goal_that_is_shown_is_the_one_in_force(page, server, seen):
    controller = open_game(page, server, "steer", seed=0, step_limit=2)
    note, tasks_mask = page.locator("#goal-note"), controller.episode.obs["goal_mask"]
    look_alike = controller.steering.shown.objects == 2

    def assert_in_force(mask):
        np.testing.assert_array_equal(seen[-1]["goal_mask"], mask)
        np.testing.assert_array_equal(controller.steering.shown.mask, mask)
        expect(page.locator("[data-interaction=hunt]")).to_have_attribute("aria-pressed", "true")

    run_to_the_end(page)
    click_picture(page, "#goal", *innermost_point(look_alike))
    expect(note).to_contain_text("Run to hunt it")
    expect(page.locator("#outcome")).to_be_hidden()  # It was another goal's.
    for _ in range(2):
        run_to_the_end(page)
        assert_in_force(look_alike)
    page.click("[data-source=frame]")  # A picture with no mask on it is no goal.
    expect(note).to_contain_text("Step 2.")
    run_to_the_end(page)
    assert_in_force(look_alike)
    page.click("[data-source=task]")
    expect(note).to_contain_text("Run to hunt it")
    run_to_the_end(page)
    assert_in_force(tasks_mask)


def test_the_outcome_is_that_of_the_clicked_object_and_interaction(page, server, monkeypatch):
    controller = open_game(page, server, "steer", seed=0, step_limit="")
    note, outcome = page.locator("#goal-note"), page.locator("#outcome")
    objects, adapter = controller.steering.shown.objects, controller.episode.adapter
    teacher = adapter.make_teacher()
    teacher.reset(0)
    hunt = []
    while not hunt or not adapter.step(hunt[-1])[2]:
        hunt.append(teacher.act(controller.episode.obs))
    moves = []
    monkeypatch.setattr(RandomPolicy, "reset", lambda *_, **__: moves.insert(0, iter(hunt)))
    monkeypatch.setattr(RandomPolicy, "act", lambda *_, **__: next(moves[0], {}))
    monkeypatch.setattr("crossview.ui.session._STEP_S", 0.001)
    open_game(page, server, "steer", step_limit=len(hunt))

    def hunt_the_sheep_when_asked_to(interaction, number):
        click_picture(page, "#goal", *innermost_point(objects == number))
        expect(note).to_contain_text("Masked by the engine")
        page.click(f"[data-interaction={interaction}]")
        expect(note).to_contain_text(f"Goal: {interaction}")

    hunt_the_sheep_when_asked_to("hunt", 1)
    expect(outcome).to_have_text("Success")
    hunt_the_sheep_when_asked_to("approach", LANDMARK_OFFSET + 2)  # Another sheep's banner.
    expect_status(page, "Ended")
    assert controller.episode.judged and outcome.inner_text() != "Success"
    hunt_the_sheep_when_asked_to("approach", 1)
    expect_status(page, "Ended")
    assert controller.episode.judged and len(controller.episode.actions) < len(
        hunt
    )  # Before the kill.
    hunt_the_sheep_when_asked_to("craft", 1)
    expect(note).to_contain_text("Nothing can judge it")
    expect_status(page, "Ready")
    run_to_the_end(page)
    expect(outcome).to_have_text("Ended, not judged. Return: 0")


def test_boxes_and_refining_clicks_work_on_any_view_and_mask(page, server, seen):
    controller = open_game(page, server, "steer", seed=0, step_limit=2)
    tasks_mask = controller.steering.shown.mask

    def mask_after(key, canvas, x, y):
        before = controller.steering.shown
        page.keyboard.down(key)
        click_picture(page, canvas, x, y)
        page.keyboard.up(key)
        wait_until(lambda: controller.steering.shown is not before, "the click is taken")
        expect(page.locator("#goal-note")).to_contain_text("Masked by SAM 2")
        return controller.steering.shown.mask

    added = mask_after("Shift", "#goal", 30, 20)
    assert (added.sum(), added[20, 30], (added & tasks_mask).sum()) == (2, 1, 1)
    page.click("[data-source=task]")
    expect(page.locator("#goal-note")).to_contain_text("Goal: hunt")
    assert (mask_after("Alt", "#goal", *innermost_point(tasks_mask)) & tasks_mask).sum() == 1

    page.mouse.move(*on_screen(page, "#view", 60, 50))
    page.mouse.down()
    page.mouse.move(*on_screen(page, "#view", 20, 10))
    page.mouse.up()
    expect(page.locator("[data-source=frame]")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#goal-note")).to_contain_text("Masked by SAM 2")
    box = np.zeros_like(tasks_mask)
    box[10:50, 20:60] = 1
    np.testing.assert_array_equal(controller.steering.shown.mask, box)
    box[30, 40] = 0
    np.testing.assert_array_equal(mask_after("Alt", "#view", 40, 30), box)


def test_a_refused_number_or_upload_leaves_no_trace(page, server, seen, tmp_path):
    controller = open_game(page, server, "steer", seed=0, step_limit=2)
    episode, problem = controller.episode, page.locator("#problem")
    for field, text in [(SEED, "-5"), (SEED, "1.5"), (SEED, ""), (LIMIT, "0"), (LIMIT, "1e9")]:
        type_into(page, field, text)
        expect(problem).to_contain_text("seed" if field == SEED else "step limit")
        assert (page.input_value(SEED), page.input_value(LIMIT)) == ("0", "2")
    assert controller.episode is episode

    (tmp_path / "notes.png").write_text("no picture")
    page.set_input_files("#upload", tmp_path / "notes.png")
    expect(problem).to_contain_text("Export it as PNG")
    run_to_the_end(page)
    expect(problem).to_be_hidden()

    art = np.zeros((32, 32, 4), np.uint8)
    art[:, :16, 3] = 255
    Image.fromarray(art).save(tmp_path / "art.png")
    page.set_input_files("#upload", tmp_path / "art.png")
    expect(page.locator("#goal")).to_have_js_property("width", 32)
    shown = pictures.from_jpeg(server.session.snapshot.pictures["goal"])
    assert shown[:, :12].max() < 10 and shown[:, 20:].min() > 100


def test_saving_a_video_moves_no_button_and_writes_one_file(page, server, seen, folders):
    open_game(page, server, "steer", seed=0, step_limit=2)
    places = page.evaluate(BUTTON_PLACES)
    run_to_the_end(page)
    page.dblclick("#save-video")
    expect(page.locator("#video-link[href]")).to_be_visible()
    assert page.evaluate(BUTTON_PLACES) == places and page.evaluate(CLIPPED) == []
    run_to_the_end(page)  # Orders are taken in turn, so both clicks have been.
    assert len(list(folders.videos.iterdir())) == 1
    expect(page.locator("#video-link[href]")).to_be_hidden()


def test_no_tab_engine_or_limit_ends_an_episode(page, server, seen, folders, monkeypatch):
    controller, make = open_game(page, server, "steer", seed=0, step_limit=2), Game.make

    def make_only_doom(game):
        if game.env != "doom":
            raise EngineUnavailable("It is not installed.")
        return make(game)

    monkeypatch.setattr(Game, "make", make_only_doom)
    take_steps(page, 1)
    agents = controller.episode
    open_game(page, server, "play", step_limit=2)
    take_steps(page, 1)
    for tab, episode in [("play", controller.episode), ("steer", agents)]:
        page.click("nav [data-tab=judge]")
        page.click(f"nav [data-tab={tab}]")
        expect(page.locator("#game")).to_have_attribute("data-mode", tab)
        page.select_option("#setup [name=engine]", "minerl")
        expect(page.locator("#problem")).to_contain_text("not installed")
        expect(page.locator("#setup [name=engine]")).to_have_value("doom")
        type_into(page, SEED, -5)
        expect(page.locator(SEED)).to_have_value("0")
        type_into(page, LIMIT, 3)
        take_steps(page, 2)
        expect(page.locator("#outcome")).to_have_text("Out of steps")
        assert controller.episode is episode
    [demo] = find_demos(folders.undecided, pytest.fail)
    assert (demo.metadata["steps"], demo.metadata["engine_options"]["step_limit"]) == (3, 3)


def test_recordings_can_be_watched_and_every_decision_undone(page, server, folders):
    open_game(page, server, "play", seed=0, step_limit=2)
    rows, name = page.locator("#recordings li"), f"Ann {page.viewport_size['width']}"
    for count in (1, 2):
        take_steps(page, 1)
        type_into(page, "#player-name", name)
        take_steps(page, 1)
        expect(rows).to_have_count(count)
        page.click("#reset")
        expect_status(page, "Ready")
    agents = [demo.metadata["agent"] for demo in find_demos(folders.undecided, pytest.fail)]
    assert agents == [f"{name} (person)"] * 2
    expect(rows.first).to_contain_text("2 steps · timeout")
    expect(page.locator("#aim")).to_contain_text("Hit the sheep twice")
    expect(page.locator("#kept-folder")).to_contain_text(f"{folders.recordings}/doom-hunt_fence")
    assert page.is_visible("#controls") and page.is_visible("#goal")
    assert page.evaluate(CLIPPED) == []

    def press(label):
        rows.first.get_by_role("button", name=label).click()

    def count_in(folder):
        return len(list(folder.rglob("*.mp4")))

    press("Watch")
    expect(page.locator("#preview-video")).to_have_js_property("duration", 3 / 20)
    page.click("#preview button")
    press("Discard")
    expect(rows.first).to_contain_text("Discarded")
    page.mouse.down(), page.mouse.up()  # A second click, on the same spot.
    press("Undo")
    expect(rows.first).to_contain_text("Keep")
    assert count_in(folders.undecided) == 2
    press("Keep")
    expect(page.locator(SEED)).to_have_value("1")  # Although it was reset since.
    press("Remove")
    expect(page.locator("#kept-count")).to_contain_text("0 kept")
    assert (count_in(folders.recordings), count_in(folders.discarded)) == (0, 1)
    press("Undo")
    expect(page.locator("#kept-count")).to_contain_text("1 kept")
    [kept] = find_demos(folders.recordings / "doom-hunt_fence", pytest.fail)
    assert len(list(kept.steps(pytest.fail))) == 2

    rows.last.get_by_role("button", name="Discard").click()
    page.once("dialog", lambda question: question.accept())
    page.click("#delete-discarded")
    expect(rows).to_have_count(1)
    assert (count_in(folders.recordings), count_in(folders.discarded)) == (1, 0)


def record(folder, agent, seed, length):
    with RecordDemos(NoiseEnv(length=length), folder / agent, details={"agent": agent}) as env:
        env.reset(seed=seed)
        for _ in range(length):
            env.step({})
    return env.last_demo


@pytest.fixture(scope="module")
def episodes(tmp_path_factory):
    """Pairs on the seeds 0 and 1, and one on seed 2 with a ruined video."""
    folder = tmp_path_factory.mktemp("episodes")
    for seed in range(3):
        record(folder, "quick", seed, 1)
        slow = record(folder, "slow", seed, 9)
    slow.video.write_bytes(slow.video.read_bytes()[:100])
    return folder


def test_a_judge_sees_both_endings_may_skip_and_votes_by_their_own_name(page, folders, episodes):
    shutil.copytree(episodes, folders.episodes, dirs_exist_ok=True)
    for task in INTERACTION12:
        add_vote(folders.votes_file, vote("nano @1a2b3c", "Ann Lee (person)", task=task))
    page.click("nav [data-tab=judge]")
    type_into(page, "#judge-name", "Bob")
    seed, seeds = page.locator("#pair-seed"), set()
    expect(page.locator("#judged-count")).to_contain_text("0 of")
    for _ in range(3):
        expect(page.locator("#pair .outcome")).to_have_text(["Success"] * 2)
        seeds.add(shown := seed.inner_text())
        page.click("#skip")
        expect(seed).not_to_have_text(shown)
    assert seeds == {"seed 0", "seed 1"}
    expect(page.locator("#judged-count")).to_have_text(
        "0 of 2 pairs judged. Damaged recordings left out: 1"
    )
    expect(page.locator("#pair .outcome")).to_have_text(["Success"] * 2)
    times = "videos => videos.map(video => video.currentTime).sort()"
    assert page.locator("#pair video").evaluate_all(times) == [0.1, 0.5]  # Neither starts again.
    page.fill("#clock", "0.05")
    expect(page.locator("#pair .outcome:visible")).to_have_count(0)
    assert page.locator("#pair video").evaluate_all(times) == [0.05, 0.05]
    page.click("#ratings-box summary")
    expect(page.locator("th").nth(1)).to_have_text("Average")
    page.locator("#match-box").evaluate("box => box.open = true")
    assert page.evaluate(CLIPPED) == []
    page.select_option("#match [name=one]", "teacher")
    page.click("#match .primary")
    expect(page.locator("#problem")).to_contain_text("two different agents")
    page.click("#match-box summary")

    page.route("**/api/pair?*", lambda route: route.abort(), times=1)
    type_into(page, "#judge-name", "Eve")
    expect(page.locator("#problem")).to_contain_text("cannot be reached")
    assert page.is_hidden("#vote")  # Until the page has asked again, by itself.
    page.check("[name=better][value=left]")
    page.check("[name=human][value=left]")
    page.click("#vote")
    expect(page.locator("#judged-count")).to_contain_text("1 of 2")
    assert read_votes(folders.votes_file)[-1].judge == "Eve"
