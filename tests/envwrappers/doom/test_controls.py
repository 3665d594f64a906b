"""Actions, checked against the engine's own pose."""

import math

import numpy as np
import pytest

from envwrappers.camera import wrap_degrees
from envwrappers.doom import DoomEnv

ONE_STEPS_UNIT_DEGREES = 2 * 360 / 65536


@pytest.fixture(scope="module", params=[{"task": "interact_chest"}, {"scenario": "basic"}])
def env(request):
    with DoomEnv(**request.param, resolution=(256, 144), step_limit=2000) as env:
        yield env


def pose_change(env, actions):
    start = env.reset(seed=3)[1]["pose"]
    end = [env.step(action)[-1]["pose"] for action in actions][-1]
    change = {key: end[key] - start[key] for key in start}
    heading = math.radians(-start["yaw"])
    change["ahead"] = change["x"] * math.cos(heading) + change["y"] * math.sin(heading)
    change["rightward"] = change["x"] * math.sin(heading) - change["y"] * math.cos(heading)
    return change


@pytest.mark.parametrize(
    "moves",
    [
        [(0.0, 0.3)] * 100,
        [(0.25, 0.25), (-0.25, -0.25)] * 200,
        [(0.002, -0.002)] * 500,
        np.random.default_rng(0).uniform((-1, -20), (1, 20), (300, 2)),
        [(-20, 180), (40, -180), (0, 179), (0, -180), (0, 400)],
    ],
    ids=["many small", "to and fro", "under one unit", "random", "largest"],
)
def test_camera_degrees_are_true_and_never_drift(env, moves):
    change = pose_change(env, [{"camera": move} for move in moves])
    pitch, yaw = np.sum(moves, axis=0)
    assert change["pitch"] == pytest.approx(pitch, abs=ONE_STEPS_UNIT_DEGREES)
    assert wrap_degrees(change["yaw"] - yaw) == pytest.approx(0, abs=ONE_STEPS_UNIT_DEGREES)


def test_pitch_stops_at_the_limits_and_comes_straight_back(env):
    assert pose_change(env, [{"camera": [-180, 0]}])["pitch"] == pytest.approx(-32, abs=0.1)
    down_and_back = [{"camera": [180, 0]}, {"camera": [-6, 0]}]
    assert pose_change(env, down_and_back)["pitch"] == pytest.approx(50, abs=0.1)


def test_positive_yaw_turns_right_and_positive_pitch_looks_down():
    with DoomEnv("interact_chest", viewpoint="first", target_mask=True) as env:
        before = np.argwhere(env.reset(seed=0)[1]["target_mask"]).mean(axis=0)
        after = np.argwhere(env.step({"camera": [4, 4]})[-1]["target_mask"]).mean(axis=0)
    assert (after < before - 10).all()  # The target moved up and to the left.


@pytest.mark.parametrize(
    ("key", "axis", "sign"),
    [
        ("forward", "ahead", 1),
        ("back", "ahead", -1),
        ("right", "rightward", 1),
        ("left", "rightward", -1),
        ("jump", "z", 1),
    ],
)
def test_movement_keys(env, key, axis, sign):
    assert sign * pose_change(env, [{key: 1}] * 4)[axis] > 10


def test_the_paper_mapping_masks_pitch_only():
    with DoomEnv(mapping="paper") as env:
        change = pose_change(env, [{"camera": [5, 5]}])
    assert (change["pitch"], change["yaw"]) == (0, pytest.approx(5, abs=0.02))


def test_twenty_steps_are_one_second_of_game_time():
    with DoomEnv(scenario="basic") as env:
        env.reset(seed=0)
        # The scenario takes one point for each tic, and Doom has 35 a second.
        assert sum(env.step({})[1] for _ in range(20)) == -35
