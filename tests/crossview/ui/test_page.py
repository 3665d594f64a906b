"""The whole page in headless Chromium, on real Doom. Every wait is for a state, never a time."""

import math
import os
import shutil
import signal

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks import ui_speed
from benchmarks.experiments.goal_masks import innermost_point
from crossview.cli import main
from crossview.ui.messages import MAX_UPLOAD_BYTES
from crossview.ui.pairs import agent_of
from crossview.ui.votes import read_votes
from envwrappers.demos import find_demos
from envwrappers.demos.video import read_frames
from policies.prompting import Marks, OwlPointer, Segmenter
from tests.crossview.ui.browsing import (
    click_picture,
    expect_status,
    open_game,
    run_without_the_mouse,
    step_shown,
    take_steps,
    wait_for_steps,
)
from tests.crossview.ui.harness import RESOLUTION, serving
from tests.crossview.ui.test_choices import MY_WAY_HOME
from tests.policies.prompting.harness import MarksAsMask
from tests.processes import wait_until

MARKUP = '<img src=x onerror="document.title=1">'
# A locked pointer is costly in headless Chromium, so this plays from inside the page. Each tap
# is down and up in one turn of the event loop. The focus is lost with W still down.
PLAY_ONCE_LOCKED = """() => {
    const fire = event => document.body.dispatchEvent(event), bubbles = true;
    const counter = document.getElementById("step-count");
    window.moved = 0;
    onmousemove = event => void (moved += document.pointerLockElement ? event.movementX : 0);
    document.addEventListener("pointerlockchange", () => {
        fire(new KeyboardEvent("keydown", {code: "KeyW", bubbles}));
        for (const way of ["down", "up"]) {
            fire(new KeyboardEvent(`key${way}`, {code: "Space", bubbles}));
            fire(new MouseEvent(`mouse${way}`, {button: 2, bubbles}));
        }
        fire(new MouseEvent("mousemove", {movementX: 40, bubbles}));
    }, {once: true});
    window.played = new Promise(resolve => new MutationObserver((_, observer) => {
        if (Number(counter.textContent.split(" ")[1]) < 8) return;
        observer.disconnect();
        resolve(dispatchEvent(new Event("blur")));
    }).observe(counter, {childList: true}));
    played = Promise.race([played, new Promise((_, fail) => setTimeout(fail, 120000, "no play"))]);
}"""
DROP_FILE = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""
PRESS_COMMAND_AS_IF_LOCKED = """() => {
    const value = document.getElementById("view");
    Object.defineProperty(document, "pointerLockElement", {value, configurable: true});
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "Meta", bubbles: true}));
    delete document.pointerLockElement;
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("ui")) as running:
        yield running


def test_the_page_starts_on_doom_with_its_policy_and_fits_a_laptop(page):
    expect_status(page, "Ready")
    chosen = [page.input_value(f"#setup [name={name}]") for name in ("engine", "policy")]
    assert chosen == ["doom", "nano"]
    size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
    assert page.evaluate(size) == [1280, 720]


def test_the_agent_acts_on_the_look_alike_that_is_clicked(page, server):
    task = "interact_chest"
    for seed in range(8):  # The agent itself misses now and then.
        with gym.make("CrossView-Doom-v0", task=task, resolution=RESOLUTION) as env:
            look_alike = env.reset(seed=seed, options={"decoy": True})[0]["goal_mask"]
            scene = env.unwrapped.level.world.scene
        controller = open_game(page, server, "steer", task=task, seed=seed, policy="nano")
        assert not (controller.episode.obs["goal_mask"] & look_alike).any()
        click_picture(page, "#goal", *innermost_point(look_alike))
        expect(page.locator("#goal-note")).to_contain_text("Masked by the engine")
        page.click("[data-interaction=use]")
        expect_status(page, "Ended")
        np.testing.assert_array_equal(controller.episode.obs["goal_mask"], look_alike)
        if page.inner_text("#outcome") == "Success":
            break
    expect(page.locator("#outcome")).to_have_text("Success")
    [event] = controller.episode.info["events"]
    gaps = [math.dist((event["x"], event["y"]), (site.x, site.y)) for site in scene.sites]
    assert (event["event"], np.argmin(gaps)) == ("finished", scene.decoy)

    page.click("#save-video")
    with page.expect_download() as download:
        page.click("#video-link[href]")
    frames = list(read_frames(download.value.path()))
    assert len(frames) == step_shown(page) + 1
    last_view = frames[-1][:, : RESOLUTION[0]].astype(int)
    assert np.abs(last_view - controller.episode.obs["pov"]).mean() < 10


def test_the_goal_view_comes_from_any_frame_a_camera_or_a_file(page, server, tmp_path, monkeypatch):
    class Pointer:
        def locate(self, image, text):
            if text != "the chest":
                raise ValueError(f"Nothing is called {text}")
            return Marks(box=(1, 2, 5, 7))

    monkeypatch.setattr(Segmenter, "load", MarksAsMask)
    monkeypatch.setattr(OwlPointer, "load", lambda *_: Pointer())
    controller = open_game(page, server, "steer", task="interact_chest", seed=0, policy="nano")
    episode, note = controller.episode, page.locator("#goal-note")
    first_frame, first_objects = episode.obs["pov"], episode.objects
    for _ in range(4):
        page.click("#step")
    expect(page.locator("#step-count")).to_contain_text("step 4 of")
    expect(page.locator("#trace-note")).to_contain_text("%")
    assert page.locator("kbd.down").count() == len(episode.describe()["keys"])

    page.fill("#history", "0")
    expect(note).to_contain_text("Step 0.")
    assert np.abs(controller.steering.shown.view.astype(int) - first_frame).mean() < 6
    chest = max((first_objects == number for number in (1, 2, 3)), key=np.sum)
    click_picture(page, "#goal", *innermost_point(chest))
    expect(note).to_contain_text("the engine")
    np.testing.assert_array_equal(controller.steering.shown.mask, chest)

    click_picture(page, "#view", 5, 3)  # The sky, which is no object of the engine's.
    expect(note).to_contain_text("Masked by SAM 2")
    np.testing.assert_array_equal(controller.steering.shown.view, episode.obs["pov"])
    assert np.argwhere(controller.steering.shown.mask).tolist() == [[3, 5]]

    page.click("[data-source=camera]")
    expect(note).to_contain_text("Move with")
    page.keyboard.press("ArrowRight")
    turned = (episode.trail[-1]["place"][2] + 4) % 360
    camera_yaw = lambda: server.session.snapshot.state["goal"]["camera_place"][2] % 360  # noqa: E731
    wait_until(lambda: abs(camera_yaw() - turned) < 0.1, "the camera has turned")
    assert len(episode.actions) == 4
    camera_view = controller.steering.shown
    chest = max((camera_view.objects == number for number in (1, 2, 3)), key=np.sum)
    click_picture(page, "#goal", *innermost_point(chest))
    expect(note).to_contain_text("the engine")
    page.click("#step")
    expect(note).to_contain_text("Goal: use this. Click")
    page.keyboard.press("ArrowRight")  # The camera now stands still.
    take_steps(page, 1)
    assert controller.steering.shown.view is camera_view.view and page.is_hidden("#camera-pad")
    np.testing.assert_array_equal(episode.obs["goal_mask"], chest)

    photo = np.random.default_rng(0).integers(256, size=(18, 32, 3), dtype=np.uint8)
    Image.fromarray(photo).save(tmp_path / "photo.png")
    page.set_input_files("#upload", tmp_path / "photo.png")
    expect(page.locator("[data-source=upload]")).to_have_attribute("aria-pressed", "true")
    np.testing.assert_array_equal(controller.steering.shown.view, photo)
    page.fill("#describe input", MARKUP)
    page.press("#describe input", "Enter")
    expect(page.locator("#problem-text")).to_have_text(f"Nothing is called {MARKUP}")
    page.fill("#describe input", "the chest")
    page.press("#describe input", "Enter")
    expect(note).to_contain_text("Masked by SAM 2")
    page.click("[data-interaction=approach]")
    expect(note).to_contain_text("Nothing can judge it")
    page.click("#run")
    expect(page.locator("#step-count")).not_to_contain_text("step 6 of")
    assert controller.episode is episode  # The goal changed mid-episode.
    assert (episode.obs["interaction"], episode.obs["goal_mask"].sum()) == (6, 4 * 5 * 8 * 8)

    with (tmp_path / "large.png").open("wb") as large:
        large.truncate(MAX_UPLOAD_BYTES + 1)
    page.set_input_files("#upload", tmp_path / "large.png")
    expect(page.locator("#problem-text")).to_have_text("large.png is over the limit of 20 MB.")
    page.click("#problem-close")


def test_a_person_plays_keeps_and_indexes_and_the_agent_copies_them(page, server):
    task, folders = "harvest_log", server.session.folders
    controller = open_game(page, server, "play", task=task, seed=7, step_limit=100_000)
    page.evaluate(PLAY_ONCE_LOCKED)
    page.click("#view")
    page.evaluate("played")
    expect_status(page, "Paused")
    assert page.evaluate("document.pointerLockElement") is None
    steps_with_focus, counts = step_shown(page), page.evaluate("moved")
    run_without_the_mouse(page)
    wait_for_steps(page, 2)
    page.click("#finish")
    page.click("#recordings button:text-is('Keep')")
    expect(page.locator("#kept-count")).to_have_text("1 kept of this task")
    expect(page.locator("#setup [name=seed]")).to_have_value("8")

    [demo] = find_demos(folders.recordings, pytest.fail)
    steps = list(demo.steps(pytest.fail))
    actions = [step.action for step in steps]
    assert any(x["jump"] for x in actions) and any(x["use"] for x in actions)
    assert not any(x["attack"] for x in actions)  # The click that takes the mouse is no attack.
    assert sum(x["forward"] for x in actions) > 2
    assert not any(x["forward"] for x in actions[steps_with_focus:])
    turned = sum(x["camera"][1] for x in actions[:steps_with_focus])
    assert counts and turned == pytest.approx(0.15 * counts)
    with gym.make("CrossView-Doom-v0", task=task, resolution=RESOLUTION, step_limit=10**5) as env:
        obs, _ = env.reset(seed=7)
        for step in steps:
            np.testing.assert_array_equal(step.frame, obs["pov"])
            obs, *_ = env.step(step.action)

    for file in demo.files:
        shutil.copy(file, file.with_name(f"twin-{file.name}"))
    open_game(page, server, "play", step_limit=1)
    page.click("#index")
    expect(page.locator("#step-count")).to_contain_text(f" of {2 * len(steps)}")
    expect(page.locator("#demo-name")).to_contain_text(f"{demo.video.stem}, frame")
    expect(page.locator("#outcome")).to_have_text("Out of steps")
    expect(page.locator("#demo-note")).to_be_hidden()
    expect(page.locator("#left-out")).to_contain_text("left out: 1 cop")
    expect(page.locator("#trace-title")).to_contain_text("Distance")
    assert page.input_value("#setup [name=policy]") == "sbc-doom-harvest_log"
    copied = [actions[each.frame]["forward"] for each in controller.policy.trace]
    assert [x["forward"] for x in controller.episode.actions] == copied and any(copied)


def test_a_reload_a_second_tab_and_a_crash_lose_no_step_of_a_recording(page, server):
    controller = open_game(page, server, "play", task="harvest_log", seed=3, step_limit=100_000)
    run_without_the_mouse(page)
    wait_for_steps(page, 2)
    page.evaluate(PRESS_COMMAND_AS_IF_LOCKED)
    expect_status(page, "Paused")
    run_without_the_mouse(page)
    expect_status(page, "Recording")
    page.reload()
    expect_status(page, "Paused")
    expect(page.locator("#invitation")).to_contain_text("Click to go on")
    assert step_shown(page) == len(controller.episode.actions) >= 2

    with page.context.new_page() as second:
        second.goto(server.link)
        expect_status(second, "Paused")
        expect(page.locator("#disconnected")).to_contain_text("Open in another tab")
        page.click("#reconnect")
        expect(second.locator("#disconnected")).to_be_visible()

    steps = step_shown(page)
    os.kill(controller.episode.adapter.engine_pid, signal.SIGKILL)
    run_without_the_mouse(page)
    expect(page.locator("#problem")).to_contain_text("The engine failed during step")
    expect(page.locator("#recordings")).to_contain_text(f"harvest_log-0000003{steps} steps")
    [demo] = find_demos(server.session.folders.undecided, pytest.fail)
    assert len(list(demo.steps(pytest.fail))) == steps
    page.click("#problem-close")
    page.click("#recordings button:text-is('Discard')")
    expect_status(page, "Ready")  # A new engine has started.
    assert not list(server.session.folders.undecided.glob("harvest*"))
    assert not list(server.session.folders.recordings.rglob("*-0000003.*"))


def test_a_dropped_wad_is_played_under_a_judge_that_follows_the_click(page, server):
    open_game(page, server, "steer", policy="random", seed=0)
    page.evaluate(DROP_FILE, ["mine.cfg", list(b"doom_scenario_path = basic.wad")])
    expect(page.locator("#problem")).to_contain_text("not a WAD or a PK3")
    page.evaluate(DROP_FILE, ["my level.wad", list(MY_WAY_HOME)])
    expect(page.locator("#setup [name=scenario]")).to_have_value("my_level.wad")
    expect(page.locator("#setup [name=task]")).to_have_value("any")
    controller = open_game(page, server, "steer", scenario="freedoom1", map="E1M2")
    objects = controller.episode.objects
    click_picture(page, "#view", *innermost_point(objects == 1))
    expect(page.locator("#goal-note")).to_contain_text("Masked by the engine")
    page.click("[data-source=camera]")
    expect(page.locator("#goal-note")).to_contain_text("Move with")
    np.testing.assert_array_equal(controller.steering.shown.objects, objects)
    click_picture(page, "#goal", *innermost_point(objects == 1))
    page.click("[data-interaction=approach]")
    wait_until(lambda: controller.episode and controller.episode.actions, "the agent goes")
    judge = controller.episode.adapter.level.judge
    assert controller.episode.judged and judge.verb.name == "APPROACH"
    open_game(page, server, "steer", scenario="", policy="nano")


def test_a_restart_forgets_no_seed_or_mouse_speed(page, tmp_path):
    with page.context.new_page() as own:
        with serving(tmp_path, policy="random") as first:
            own.goto(first.link)
            open_game(own, first, "play", seed=4)
            own.fill("#sensitivity", "2")
            take_steps(own, 2)
            own.click("#finish")
            own.click("#recordings button:text-is('Keep')")
            expect(own.locator("#kept-count")).to_contain_text("1 kept")
            own.reload()
            expect(own.locator("#sensitivity")).to_have_value("2")
        with serving(tmp_path, policy="random") as second:
            own.goto(second.link)
            expect_status(own, "Ready")
            own.click("nav [data-tab=play]")
            expect(own.locator("#setup [name=seed]")).to_have_value("5")


def test_a_blind_vote_is_saved_and_moves_the_ratings(page, server, capsys):
    folders = server.session.folders
    page.click("[data-tab=judge]")
    expect(page.locator("#no-pair")).to_be_visible()
    for name, value in {"task": "interact_chest", "one": "nano", "other": "teacher"}.items():
        page.select_option(f"#match [name={name}]", value)
    page.fill("#match [name=first_seed]", "0")
    page.fill("#match [name=seeds]", "2")
    page.click("#match .primary")
    expect(page.locator("#no-pair")).to_contain_text("Type your name")
    page.click("#ratings-box summary")
    page.fill("#judge-name", MARKUP)
    with page.expect_request(lambda asked: "onerror" in asked.url and "side=right" in asked.url):
        page.press("#judge-name", "Enter")
    expect(page.locator("#judged-count")).to_have_text("0 of 2 pairs judged")
    expect(page.locator("#ratings")).to_be_hidden()  # Folded for each judge who begins.
    expect(page.locator("#pair-aim")).to_contain_text("use the marked object")
    # Another tab of this browser, with another judge, does not rename this one.
    page.evaluate("localStorage.setItem('crossview.name', 'another')")
    for video in ("#left", "#right"):
        expect(page.locator(video)).to_have_js_property("videoWidth", 640)
    expect(page.locator("#pair-goal")).to_have_js_property("naturalWidth", RESOLUTION[0])
    assert not any(agent in page.inner_html("#pair") for agent in ("nano", "teacher"))
    left_seconds = page.locator("#left").evaluate("video => video.duration")

    page.check("[name=better][value=left]")
    page.check("[name=human][value=draw]")
    page.click("#vote")
    expect(page.locator("#judged-count")).to_have_text("1 of 2 pairs judged")
    [vote] = read_votes(folders.votes_file)
    assert (vote.judge, vote.better, vote.human) == (MARKUP, "left", "draw")
    scene = [demo for demo in find_demos(folders.episodes) if demo.metadata["seed"] == vote.seed]
    [left] = [demo.metadata for demo in scene if agent_of(demo) == vote.left]
    assert left_seconds == pytest.approx((left["steps"] + 1) / 20)

    page.click("#ratings-box summary")
    winner, loser = page.locator("table").first.locator("tr").all_inner_texts()[1:]
    assert winner.startswith(f"{vote.left}\t+0.53") and loser.startswith(f"{vote.right}\t-0.53")
    main(["ratings", str(folders.out)])
    agent, average, votes, in_task = winner.split("\t")
    assert f"{agent} {in_task} {average} {votes}" in " ".join(capsys.readouterr().out.split())

    with folders.votes_file.open("a") as file:
        others = {"judge": "another", "task": "another", "left": MARKUP, "right": "~"}
        print(vote.model_copy(update=others).model_dump_json(), file=file)
    page.reload()
    expect(page.locator("#judged-count")).to_have_text("1 of 2 pairs judged")
    expect(page.locator("#pair-seed")).to_have_text(f"seed {1 - vote.seed}")
    expect(page.locator("#ratings")).to_contain_text(MARKUP)
    assert page.title() == "crossview" and page.locator("#ratings img").count() == 0


def test_the_benchmark_counts_the_steps_that_the_page_draws(page, server):
    controller = open_game(page, server, "steer", task="harvest_log", policy="random")
    before = controller.steps
    speed = ui_speed.measure(page, lambda: page.click("#run"), steps=5)
    server.session.pause()
    assert 0 < speed.frames <= speed.steps < controller.steps - before
    assert speed.steps >= 5 and speed.seconds > 0


def test_adding_judge_to_the_address_opens_that_tab(page):
    page.evaluate("location.hash = 'judge'")
    expect(page.locator("#judge")).to_be_visible()
