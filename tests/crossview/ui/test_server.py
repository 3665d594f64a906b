"""The server's guards and faults, without a browser."""

import contextlib
import errno
import importlib.util
import io
import json
import logging
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from crossview.cli import main
from crossview.ui import pictures
from crossview.ui.connection import MAX_UPDATES_IN_FLIGHT
from crossview.ui.inputs import InputState
from crossview.ui.messages import MAX_MESSAGE_BYTES, MAX_UPLOAD_BYTES
from crossview.ui.session import MAX_UNSEEN_STEPS
from crossview.ui.votes import read_votes
from envwrappers import engines
from envwrappers.demos import RecordDemos, VideoWriter, find_demos
from envwrappers.demos.video import read_frames
from envwrappers.registry import EngineEntry
from policies import RandomPolicy, SBCPolicy
from policies.prompting import Segmenter
from tests.crossview.ui.harness import PATIENCE_S, Site, serving
from tests.envwrappers.demos.harness import NoiseEnv
from tests.policies.prompting.harness import MarksAsMask
from tests.policies.rocket1.tiny import tiny_policy
from tests.processes import wait_until

FOREIGN = "elsewhere.invalid"  # Only ever a header's text: no connection is made to it.


def record(folder, agent, seed=0):
    with RecordDemos(NoiseEnv(length=3), folder, details={"agent": agent}) as env:
        env.reset(seed=seed)
        for _ in range(3):
            env.step({"forward": 1})
    return env.last_demo


def fill_the_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """``given`` is passed to the server and ``private`` is not, though links lead there."""
    root = tmp_path_factory.mktemp("ui")
    for folder in ("given", "private"):
        RandomPolicy().save(root / folder / "dice")
    tiny_policy().save(root / "given/rocket1")
    record(root / "given/a", "one"), record(root / "given/b", "two")
    record(root / "private/c", "three")
    SBCPolicy.from_demos(root / "private/c", index=root / "index").save(root / "given/copier")
    (root / "given/linked").symlink_to(root / "private")
    (root / "out/videos").mkdir(parents=True)
    (root / "out/videos/linked.mp4").symlink_to(next(root.glob("private/c/*.mp4")))
    return root


@pytest.fixture(scope="module")
def server(root):
    with serving(root / "out", [root / "given"], "random", allow_host=("lab",)) as running:
        yield running


@pytest.fixture
def site(server):
    return Site(server.link)


@pytest.fixture
def tab(site):
    with site.tab() as connected:
        yield connected


def test_it_listens_on_loopback_alone(server):
    assert server.listener.getsockname()[0] == "127.0.0.1"
    assert server.link.startswith("http://127.0.0.1:") and len(Site(server.link).token) >= 32


def test_every_route_needs_the_token(server, site):
    paths = [getattr(route, "path", "") for route in server.config.app._app.routes]
    paths = [path for path in paths if site.token not in path]
    assert {"/", "/api/vote", "/api/upload"} <= set(paths)
    for path in (*paths, "/static/main.js", "/static/wrong/main.js", "/docs"):
        for token in (None, "", site.token[:-1], "é"):
            assert site.ask(path, token=token)[0] == site.ask(path, b"{}", token=token)[0] == 403
    assert site.ask(f"/static/{site.token}/main.js", token=None)[0] == 200
    for token in ("", "wrong"):
        with pytest.raises(InvalidStatus, match="403"), site.tab(token=token):
            pass


@pytest.mark.parametrize(
    ("host", "origin", "allowed"),
    [
        ("localhost:9999", "http://localhost:9999", True),  # A tunnel from another port.
        ("[::1]:80", None, True),
        ("lab:8765", "http://lab:8765", True),
        (f"{FOREIGN}:8765", None, False),
        (f"{FOREIGN}:8765", f"http://{FOREIGN}:8765", False),
        (f"localhost.{FOREIGN}", None, False),
        ("localhost:8765", f"http://{FOREIGN}", False),
        ("localhost:8765", "http://localhost:8888", False),
        ("localhost:8765", "null", False),
    ],
)
def test_a_foreign_host_or_origin_is_refused_even_with_the_token(site, host, origin, allowed):
    headers = {"Host": host} | ({"Origin": origin} if origin else {})
    assert site.ask("/", headers=headers)[0] == (200 if allowed else 403)
    if allowed:
        with site.tab(host, origin) as tab:
            assert tab.until(bool)["setup"]["engine"] == "doom"
    else:
        with pytest.raises(InvalidStatus, match="403"), site.tab(host, origin):
            pass


def test_only_the_given_folders_are_served_and_loaded(site, tab, root):
    offered = site.json("/api/choices")["menus"]["policy"]
    assert [x for x in offered if "/" in x] == ["given/copier", "given/dice", "given/rocket1"]
    for name in (str(root / "private/dice"), "given/linked/dice", "given/../private/dice"):
        assert "There is no policy" in tab.problem("open", policy=name)
    assert "has no task" in tab.problem("open", task=str(root / "private"))
    assert "No undecided" in tab.problem("discard", name="../../private/c/noise-0000000")
    assert len(find_demos(root / "private")) == 1
    for name in ("linked.mp4", "../../private/c/noise-0000000.mp4"):
        assert site.ask("/api/video", name=name)[0] == 404
    for path in ("../app.py", "%2e%2e/app.py", "/" + str(root / "private/dice/config.json")):
        assert site.ask(f"/static/{site.token}/{path}")[0] == 404
    assert site.json("/api/pair", judge="a")["total"] == 1  # The third agent would make three.
    demo = tab.open(policy="given/copier")["episode"]["demo"]
    status, reason = site.ask("/api/demo-frame", demo=demo, frame=0)
    assert status == 404 and b"--folders" in reason


def test_a_demonstrations_frame_is_the_one_asked_for(tmp_path):
    with RecordDemos(NoiseEnv(length=45, resolution=(16, 9)), tmp_path) as env:
        frames = [env.reset(seed=0)[0]["pov"], *(env.step({})[0]["pov"] for _ in range(45))]
    for index in (3, 42):
        shown = pictures.from_jpeg(pictures.demo_frame(env.last_demo, index))[20::40, 20::40]
        assert np.argmin([np.abs(shown - frame.astype(int)).mean() for frame in frames]) == index
    assert pictures.demo_frame(env.last_demo, 46) is None


def test_uploads_have_a_limit_and_must_be_images(site, tab):
    tab.open(policy="nano")
    declared = {"Content-Length": str(MAX_UPLOAD_BYTES + 1)}  # Refused before any of it is sent.
    assert site.ask("/api/upload", b"", declared) == (
        413,
        b"That is over the limit of 20,000,000 bytes.",
    )
    assert site.ask("/api/vote", iter([b" " * (MAX_MESSAGE_BYTES + 1)]))[0] == 413  # In chunks.
    status, reason = site.ask("/api/upload", b"<svg/>")
    assert status == 400 and b"Export it as PNG" in reason
    Image.new("L", (2560, 1), 200).save(wide := io.BytesIO(), "PNG")
    assert site.ask("/api/upload", wide.getvalue())[0] == 200
    tab.until(lambda state: state["goal"]["source"] == "upload")
    assert pictures.from_jpeg(tab.pictures["goal"]).shape == (1, 1280, 3)
    assert "Mark an object first" in tab.problem("go", interaction="use")


def test_an_upload_that_is_cut_off_prints_no_traceback(server, site, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("uvicorn"), "propagate", True)
    start = f"POST /api/upload?token={site.token} HTTP/1.1\r\nHost: localhost\r\n"
    with socket.create_connection(("127.0.0.1", site.port), PATIENCE_S) as link:
        link.sendall(f"{start}Expect: 100-continue\r\nContent-Length: 9\r\n\r\n".encode())
        assert b"100 Continue" in link.recv(100)
    wait_until(lambda: not server.server_state.tasks, "the request has been dropped")
    assert not [record for record in caplog.records if record.exc_info]


def test_a_policy_that_cannot_load_leaves_the_episode_as_it_was(tab, monkeypatch):
    before = tab.open(policy="random")
    monkeypatch.setattr(RandomPolicy, "load", fill_the_disk)  # As a download might.
    assert "No space left" in tab.problem("open", policy="given/dice")
    assert (tab.state["setup"], tab.state["episode"]) == (before["setup"], before["episode"])
    tab.send("step")
    assert tab.until(lambda state: state["episode"]["step"] == 1)["problem"] is None


def test_a_video_saved_early_is_not_offered_as_the_whole_episodes(server, tab):
    tab.open(policy="random", task="harvest_log", step_limit=1)
    tab.send("save_video")
    tab.until(lambda state: state["saved_video"])
    tab.send("step")
    assert tab.until(lambda state: state["episode"]["outcome"])["saved_video"] is None
    tab.send("save_video")
    name = tab.until(lambda state: state["saved_video"])["saved_video"]
    assert len(list(read_frames(server.session.folders.videos / name))) == 2


def test_bad_messages_are_refused_and_a_huge_one_ends_the_connection(tab):
    for text in (
        b"binary",
        "[",
        '{"type": "fly"}',
        '{"type": "open", "seed": -1}',
        '{"type": "open", "env_options": ["scenario=x"]}',
        '{"type": "controls", "held": ["camera"]}',
        '{"type": "controls", "turn": [NaN, 0]}',
        '{"type": "mark", "clicks": [[2, 0]]}',
        '{"type": "sign", "name": "a\\u001b[31m"}',
        json.dumps({"type": "describe", "text": "x" * 1001}),
    ):
        assert tab.refusal(text).startswith("That was refused.")
    tab.open(policy="nano")
    assert "no step 5" in tab.problem("look", source="frame", step=5)
    assert "Give a click" in tab.problem("mark")
    with pytest.raises(ConnectionClosedError, match="1009"):
        tab.refusal("x" * (MAX_MESSAGE_BYTES + 1))


def test_a_slow_page_skips_an_agents_frames_and_misses_none_of_its_path(server, tab):
    tab.open(policy="random", task="harvest_log", step_limit=3 * MAX_UPDATES_IN_FLIGHT)
    tab.send("run")
    wait_until(lambda: server.session.controller.episode.outcome, "the agent has played on alone")
    updates = 0
    while not tab.state["episode"]["outcome"]:
        updates += tab.receive() is None
    assert updates <= MAX_UPDATES_IN_FLIGHT + 2
    assert tab.trail == list(server.session.controller.episode.trail) and len(tab.trail) == 13


def test_a_persons_game_waits_for_a_slow_page(server, tab):
    tab.open("play", task="harvest_log", step_limit=None)
    tab.send("run")
    wait_until(lambda: server.session.snapshot.state["waiting"], "the game waits")
    waiting = server.session.snapshot
    wait_until(lambda: server.session.snapshot is not waiting, "another step is due")
    assert len(server.session.controller.episode.actions) == MAX_UNSEEN_STEPS
    tab.until(lambda state: state["episode"]["step"] > MAX_UNSEEN_STEPS)
    tab.open("play")
    [waiting] = Site(server.link).json("/api/recordings")  # A new episode does not lose it.
    assert waiting["steps"] > MAX_UNSEEN_STEPS
    tab.send("discard", name=waiting["name"])
    tab.until(lambda _: server.session.controller.rows[0]["place"] == "discarded")


def test_a_recording_that_cannot_be_saved_at_the_end_is_reported(tmp_path, caplog, monkeypatch):
    with serving(tmp_path, policy="random") as server, Site(server.link).tab() as tab:
        tab.open("play")
        tab.send("step")
        tab.until(lambda state: state["episode"]["step"] == 1)
        monkeypatch.setattr(VideoWriter, "close", fill_the_disk)
    assert "While stopping: [Errno 28] No space left" in caplog.text


def test_a_tap_counts_once_and_a_released_key_stops_at_once():
    inputs, pressed = InputState(), []
    for changes in ([["jump"], []], [], [["jump"]], [["jump"], []], [["jump"]], []):
        for held in changes:
            inputs.update(held, (0, 0))
        pressed.append(inputs.take()["jump"])
    assert pressed == [1, 0, 1, 0, 1, 1]
    inputs.update(["use"], (5, 5))
    inputs.release()
    assert not any(np.any(value) for value in inputs.take().values())


@pytest.mark.filterwarnings("error:ROCKET-1 needs")
def test_rocket1_is_given_its_objects_mask_in_every_frame(server, tab, monkeypatch):
    tab.open(policy="given/rocket1", task="hunt_fence", seed=0, step_limit=None)
    controller, seen = server.session.controller, []
    monkeypatch.setattr(controller.policy, "act", lambda obs, prev_action: seen.append(obs) or {})
    tab.send("step")
    tab.until(lambda state: state["episode"]["step"] == 1)
    target = controller.episode.adapter.level.instance_map() == 1
    assert target.any()
    np.testing.assert_array_equal(seen[0]["goal_mask"], target)
    # As on an upload, the engine does not know this mask's object.
    controller.steering.shown = replace(
        controller.steering.shown, objects=None, number=None, is_goal=False
    )
    assert "ROCKET-1 needs" in tab.problem("go", interaction="hunt")
    assert not tab.state["goal"]["is_goal"] and "ROCKET-1 needs" in tab.problem("step")
    tab.send("look", source="task")
    tab.send("step")
    assert not tab.until(lambda state: state["episode"]["step"] == 2)["episode"]["outcome"]


def test_a_place_in_a_level_is_judged_again_when_the_seed_is_replayed(tab, monkeypatch):
    monkeypatch.setattr(Segmenter, "load", MarksAsMask)
    tab.open(policy="random", scenario="basic", task="approach", seed=0, step_limit=1)
    tab.send("mark", box=[0.1, 0.7, 0.2, 0.8], step=0)  # Bare floor.
    for order, details in [("go", {"interaction": "approach"}), ("run", {})]:
        before = tab.until(bool)["episode"]["serial"]
        tab.send(order, **details)
        tab.until(lambda x, old=before: x["episode"]["serial"] != old and x["episode"]["outcome"])
        assert (tab.state["episode"]["outcome"], tab.state["goal"]["source"]) == (
            "timeout",
            "frame",
        )
    assert tab.open(scenario="", step_limit=None)["setup"]["task"] == "hunt_fence"


def test_an_outside_engine_plays_and_one_that_cannot_start_says_why(server, tab, monkeypatch):
    entry = EngineEntry("Noise-v0", "tests.envwrappers.demos.harness:NoiseEnv")
    monkeypatch.setitem(engines(), "noise", entry)
    monkeypatch.setitem(
        gym.registry, entry.id, gym.envs.registration.EnvSpec(entry.id, entry.adapter)
    )
    monkeypatch.setitem(server.session.choices.tasks, "noise", [""])
    assert not tab.open(engine="noise", task="", policy="nano")["goal"]["has_camera"]
    assert "Only Doom" in tab.problem("look", source="camera")
    tab.send("run")
    assert tab.until(lambda state: state["episode"]["outcome"])["episode"]["outcome"] == "success"
    tab.send("go", interaction="approach")  # Its judge knows only the game's own aim.
    ended = tab.until(lambda state: state["episode"]["outcome"] == "not judged")["episode"]
    assert ended["return"] == pytest.approx((0 + 1 + 2 + 3) / 3)
    assert not tab.state["goal"]["can_be_judged"]
    assert "no scripted teacher" in tab.problem("open", policy="teacher")
    assert tab.state["episode"] == ended
    assert tab.open(engine="doom", task="hunt_fence", policy="teacher")["problem"] is None
    assert "ignores goals" in tab.problem("mark", clicks=[[0.5, 0.5]])


def test_a_vote_counts_once_and_each_judge_has_their_own_place(server, site):
    offer = site.json("/api/pair", judge="Zoë")
    assert "one" not in json.dumps(offer) and "two" not in json.dumps(offer)
    ballot = {"judge": " Zoe\u0308 ", "pair": offer["pair"]["name"], "better": "left"}
    assert site.ask("/api/vote", ballot) == (400, b"human: Field required")
    assert site.ask("/api/vote", ballot | {"human": "draw", "pair": "?"})[0] == 400
    with ThreadPoolExecutor(4) as pool:  # A lost reply is sent again, perhaps at the same moment.
        replies = pool.map(lambda _: site.ask("/api/vote", ballot | {"human": "draw"}), range(4))
    assert [status for status, _ in replies] == [200] * 4
    status, reason = site.ask("/api/vote", ballot | {"human": "left"})
    assert status == 400 and b"already judged" in reason
    assert len(server.session.folders.votes_file.read_bytes().splitlines()) == 1
    assert [(x.judge, x.human) for x in read_votes(server.session.folders.votes_file)] == [
        ("Zoë", "draw")
    ]
    assert site.json("/api/pair", judge="ZOË") == {
        "total": 1,
        "judged": 1,
        "damaged": 0,
        "pair": None,
    }
    assert site.json("/api/pair", judge="another")["pair"]["name"] == offer["pair"]["name"]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--port {port}", "is in use.*--port 0"),
        ("--port 0 --out {root}/out", "Another crossview ui"),
        ("--port 70000", "from 0 to 65535"),
        ("--port 0 --out {root}/new --folders {root}/absent", "is not a folder"),
        ("--port 0 --out {root}/new --env quake", "Unknown engine"),
        ("--port 0 --out {root}/new --task fly", "Unknown task"),
        ("--port 0 --out {root}/new --step-limit 0", "--step-limit"),
    ],
)
def test_a_start_that_fails_says_what_to_do(site, root, flags, advice):
    with pytest.raises(SystemExit, match=advice):
        main(["ui", "--policy", "random", *flags.format(port=site.port, root=root).split()])


def test_a_missing_extra_is_named(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *rest: None if name == "uvicorn" else find(name, *rest),
    )
    with pytest.raises(SystemExit, match=r"needs uvicorn.*pip install -e '\.\[ui\]'"):
        main(["ui"])


@pytest.fixture
def own_signals():
    """The command sets handlers, and the tests may run under nohup, which it would respect."""
    names = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = [signal.getsignal(name) for name in names]
    signal.signal(signal.SIGHUP, lambda *_: None)
    yield
    for name, handler in zip(names, before, strict=True):
        signal.signal(name, handler)


def test_the_command_saves_the_recording_when_its_terminal_goes(tmp_path, own_signals):
    said = io.StringIO()

    def play():
        try:
            wait_until(lambda: "Ctrl-C" in said.getvalue(), "the link is printed", PATIENCE_S)
            with Site(said.getvalue().split()[1]).tab() as tab:
                tab.open("play")
                tab.send("controls", held=["forward"])
                tab.send("run")
                return tab.until(lambda state: state["episode"]["step"] >= 3)["episode"]["step"]
        finally:
            os.kill(os.getpid(), signal.SIGHUP)

    flags = "--port 0 --policy random --task harvest_log --resolution 64 36"
    with ThreadPoolExecutor(1) as pool, contextlib.redirect_stdout(said):
        playing = pool.submit(play)
        main(["ui", *flags.split(), "--out", str(tmp_path)])
    assert "ssh -N -L" in said.getvalue()
    [demo] = find_demos(tmp_path / "undecided", pytest.fail)
    steps = playing.result()
    assert [step.action["forward"] for step in demo.steps(pytest.fail)][:steps] == [1] * steps
