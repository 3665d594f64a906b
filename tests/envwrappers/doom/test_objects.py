"""Object maps, moving the judge, and the second camera."""

import gymnasium as gym
import numpy as np
import pytest

from envwrappers.doom.second_camera import SecondCamera

OPTIONS = {"task": "hunt_cowonly", "resolution": (256, 144), "target_mask": True}


@pytest.fixture(scope="module")
def doom():
    with gym.make("CrossView-Doom-v0", **OPTIONS) as env:
        yield env.unwrapped


def test_object_maps_agree_with_the_engines_masks(doom):
    obs, info = doom.reset(seed=3)
    numbers = doom.object_map()
    np.testing.assert_array_equal(doom.goal_object_map() == 1, obs["goal_mask"])
    np.testing.assert_array_equal(numbers == 1, info["target_mask"])
    np.testing.assert_array_equal(np.isin(numbers, (1, 2, 3)), doom.object_mask("Cow"))
    sheep = set(numbers[doom.object_mask("Sheep") > 0])
    assert sheep and 0 not in sheep and not numbers[doom.object_mask("Agent") > 0].any()
    doom.step({"camera": [0, 1]})
    assert set(doom.object_map()[doom.object_mask("Sheep") > 0]) & sheep


@pytest.mark.parametrize("retargeted", [False, True])
def test_a_look_alike_wins_only_once_the_judge_is_moved_to_it(doom, retargeted):
    obs, info = doom.reset(seed=3, options={"decoy": True})
    [decoy] = set(doom.goal_object_map()[obs["goal_mask"] > 0].tolist())
    assert not doom.retarget(101, doom.goal.interaction)  # A landmark cannot be hunted.
    assert not retargeted or doom.retarget(decoy, doom.goal.interaction)
    teacher = doom.make_teacher(decoy=True)
    while not (info["success"] or info["failure"]):
        obs, *_, info = doom.step(teacher.act(obs))
    assert info["failure"] == (None if retargeted else "wrong_target")


def test_the_second_camera_starts_at_the_agent_and_moves_through_a_still_scene(doom):
    actions = [{"forward": 1, "camera": [0, 1]}] * 9
    doom.reset(seed=3)
    obs, *_, info = [doom.step(action) for action in actions][-1]
    with SecondCamera(**OPTIONS) as camera:
        np.testing.assert_array_equal(camera.visit(3, actions)[0]["pov"], obs["pov"])
        for _ in range(15):
            moved, where = camera.move({"back": 1, "camera": [0, -1]})
        assert where["pose"]["yaw"] == pytest.approx(info["pose"]["yaw"] - 15, abs=0.1)
        assert where["pose"]["y"] != info["pose"]["y"]
        still = [camera.move({"attack": 1})[0]["pov"] for _ in range(25)]
        assert camera.object_mask("Cow").any() and not np.array_equal(moved["pov"], obs["pov"])
        np.testing.assert_array_equal(still[-1], still[-8])
    with pytest.raises(gym.error.ResetNeeded, match="Place it again"):
        camera.move({})


def test_the_ground_axes_are_where_the_player_walks(doom):
    for yaw, axis in zip((0, 90), doom.ground_axes, strict=True):
        pose = doom.reset(seed=3)[1]["pose"]
        doom.step({"camera": [0, yaw - pose["yaw"]]})
        after = [doom.step({"forward": 1}) for _ in range(3)][-1][-1]["pose"]
        assert (after[axis[-1]] - pose[axis[-1]]) * (-1 if axis[0] == "-" else 1) > 10
