"""Keys and mouse, against the pose and picture that the game reports."""

import math
import time

import numpy as np
import pytest

from envwrappers import BUTTONS
from envwrappers.camera import wrap_degrees
from envwrappers.desktop import window
from tests.envwrappers.desktop.harness import wait_for
from tests.envwrappers.minetest.playing import make, resting_pose, step_until


@pytest.fixture(scope="module")
def env():
    with make("mine_coal", viewpoint="first") as env:
        yield env


def distance(a, b):
    return math.dist((a["x"], a["z"]), (b["x"], b["z"]))


def turn_of(env, moves):
    start = env.reset(seed=0)[1]["pose"]
    for move in moves:
        env.step({"camera": move})
    end = resting_pose(env)
    return end["pitch"] - start["pitch"], wrap_degrees(end["yaw"] - start["yaw"])


def test_moves_under_a_pixel_add_up(env):
    assert turn_of(env, [[0.05, -0.1]] * 30) == pytest.approx((1.5, -3.0), abs=0.31)


def test_a_move_waits_until_the_game_has_read_the_one_before(env, monkeypatch):
    start = env.reset(seed=0)[1]["pose"]["yaw"]
    game = env.unwrapped._game
    turned_when_sent, send = [], game.window.play

    def note_and_send(action):
        turned_when_sent.append(wrap_degrees(game._last_stamp.pose.yaw - start))
        return send(action)

    monkeypatch.setattr(game.window, "play", note_and_send)
    for pause in ("STEP_S", "GRACE_S"):  # Steps now outrun frames, as on a busy machine.
        monkeypatch.setattr(window, pause, 0.0)
    for _ in range(20):
        env.step({"camera": [0, 3]})
    assert turned_when_sent == pytest.approx(range(0, 60, 3), abs=0.02)


def test_a_turn_past_the_screens_edge_arrives_whole(env):
    assert turn_of(env, [[-60, 170]]) == pytest.approx((-60, 170), abs=0.16)


def test_walking_keys_go_where_the_pose_says(env):
    pose = env.reset(seed=0)[1]["pose"]
    for key, bearing in (("forward", 0), ("right", 90), ("back", 180), ("left", -90)):
        start = pose["x"], pose["z"]

        def has_moved(info, start=start):
            return math.dist(start, (info["pose"]["x"], info["pose"]["z"])) > 0.3

        step_until(env, {key: 1}, has_moved)
        pose = resting_pose(env)
        heading = math.degrees(math.atan2(pose["x"] - start[0], pose["z"] - start[1]))
        assert abs(wrap_degrees(heading - pose["yaw"] - bearing)) < 10  # Slow walks are rounded.
    step_until(env, {"jump": 1}, lambda info: info["pose"]["y"] > 2.8)


def test_a_stalled_policy_does_not_walk_on(env):
    start = env.reset(seed=0)[1]["pose"]
    env.step({"forward": 1})
    time.sleep(1.5)  # The stall itself. Holding the key through it would walk six nodes.
    *_, info = env.step({})
    assert info["step_seconds"] > 1.5
    assert distance(start, info["pose"]) < 2


def test_reset_undoes_the_inventory_screen_the_slot_and_a_dropped_item(env):
    first, opening = env.reset(seed=0)
    for _ in range(3):
        env.step({"drop": 1})
    step_until(env, {"hotbar.9": 1}, lambda _: env.unwrapped.episode.stamp.slot == 9)
    env.step({"inventory": 1})
    wait_for(lambda: env.step({})[0]["pov"][:40].mean() < first["pov"][:40].mean() / 2)  # It dims.
    env.step({"camera": [0, 9]})
    assert resting_pose(env)["yaw"] == opening["pose"]["yaw"]
    obs, info = env.reset(seed=0)
    assert info["pose"] == opening["pose"]
    assert np.array_equal(obs["pov"], first["pov"])


@pytest.mark.parametrize("motion", [{"back": 1}, {"left": 1, "jump": 1}])
def test_a_reset_in_mid_stride_gives_the_same_picture(env, motion):
    first, opening = env.reset(seed=0)
    step_until(env, motion, lambda info: distance(info["pose"], opening["pose"]) > 0.3)
    obs, info = env.reset(seed=0)
    assert info["pose"] == opening["pose"]
    assert np.array_equal(obs["pov"], first["pov"])


def test_a_slide_of_a_thousandth_of_a_node_is_put_right(env, monkeypatch):
    first, _ = env.reset(seed=0)
    game = env.unwrapped._game
    command, slid = game._command, set()

    def slide_once_at_each_pose(name, **arguments):
        if name == "place" and arguments["yaw"] not in slid:
            slid.add(arguments["yaw"])
            arguments["z"] += 0.001  # The least that the game's physics moves a player.
        command(name, **arguments)

    monkeypatch.setattr(game, "_command", slide_once_at_each_pose)
    assert np.array_equal(env.reset(seed=0)[0]["pov"], first["pov"])
    assert slid


def test_the_ground_cannot_be_dug(env):
    env.reset(seed=0)
    env.step({"camera": [89, 0], "hotbar.2": 1})
    for _ in range(20):  # Bare hands dig the game's own dirt in 14.
        *_, info = env.step({"attack": 1})
        assert (info["events"], info["pose"]["y"]) == ([], 2.5)


def test_random_input_breaks_nothing_and_leaves_no_trace(env):
    first, _ = env.reset(seed=3)
    rng = np.random.default_rng(0)
    for _ in range(60):
        action = {button: rng.random() < 0.3 for button in BUTTONS}
        if any(env.step({**action, "camera": rng.uniform(-30, 30, 2)})[2:4]):
            env.reset()
    assert np.array_equal(env.reset(seed=3)[0]["pov"], first["pov"])
