"""Plans, played on an ideal character with no clock."""

import itertools
import json

import numpy as np
import pytest

from envwrappers.actions import BUTTONS, complete_action
from envwrappers.unreal.controls import Controller

GAIN = 3.0


def controller(mapping="calibrated"):
    return Controller(mapping, turn_gain=GAIN, hold_s=0.2, has_hands=True, guard_drop=True)


def travel(plan):
    """Return the angular unit-seconds and the centimetres, if no further step ever comes."""
    spans = [
        np.multiply(move[1:], later[0] - move[0]) for move, later in itertools.pairwise(plan.moves)
    ]
    return sum(spans, np.zeros(2))


def turns(yaws, games_gain=GAIN):
    planner, made = controller(), []
    for yaw in yaws:
        plan = planner.plan(complete_action({"camera": [0, yaw]}), carrying=False)
        made.append(travel(plan)[0] * games_gain)
        planner.turned(made[-1])
    return made


@pytest.mark.parametrize(("steps", "degrees"), [(100, 0.3), (1000, 0.03), (1, 30)])
def test_moves_of_any_size_add_up(steps, degrees):
    assert sum(turns([degrees] * steps)) == pytest.approx(30, abs=0.1)


def test_a_large_turn_lengthens_the_step_and_not_the_walk():
    plan = controller().plan(complete_action({"camera": [0, -90], "forward": 1}), carrying=False)
    assert plan.moves == [(0, -30, 100), (0.2, -30, 0), (1, 0, 0)]
    assert plan.capture_s == 1


def test_a_half_turn_is_not_mistaken_for_a_miss():
    planner = controller()
    planner.plan(complete_action({"camera": [0, 179]}), carrying=False)
    planner.turned(-181)
    assert planner.plan(complete_action({}), carrying=False).moves == [(0, 0, 0)]


@pytest.mark.parametrize("games_gain", [0, 5 * GAIN])
def test_a_still_camera_comes_to_rest_whatever_the_game_does(games_gain):
    assert turns([5] * 10 + [0] * 10, games_gain)[13:] == [0] * 7


def test_a_blocked_character_saves_up_little():
    planner = controller()
    for _ in range(50):
        planner.plan(complete_action({"camera": [0, 5]}), carrying=False)
        planner.turned(0)
    assert travel(planner.plan(complete_action({}), False))[0] * GAIN == pytest.approx(10)


@pytest.mark.parametrize("mapping", ["calibrated", "paper"])
def test_no_plan_overshoots_however_late_the_next_step(mapping):
    rng = np.random.default_rng(0)
    for _ in range(500):
        action = dict(zip(BUTTONS, rng.integers(2, size=len(BUTTONS)), strict=True))
        action["camera"] = rng.uniform(-1, 1, 2) * rng.choice([0, 1, 10, 179])
        plan = controller(mapping).plan(complete_action(action), carrying=rng.random() < 0.5)
        unit_seconds, centimetres = travel(plan)
        assert plan.moves[-1][1:] == (0, 0)
        assert sum(at_s > plan.capture_s for at_s, *_ in plan.moves) <= 1
        assert all(abs(angular) <= 30 for _, angular, _ in plan.moves)
        assert abs(unit_seconds * GAIN) <= abs(action["camera"][1]) + 0.01
        assert abs(centimetres) <= 21.6
        assert "e" not in json.dumps(plan.moves)  # No exponent reaches the game's parser.
        assert type(plan.head) is (int if mapping == "paper" else list)


def test_the_paper_mapping_always_sends_attack_as_pick():
    assert controller("paper").plan(complete_action({"attack": 1}), True).animation == "carry"
