"""Goal renewal in real Doom, with the engine's masks in place of a pointer."""

import gymnasium as gym
import numpy as np
import pytest

from envwrappers import FlatView, Goal, GoalNotFound, Interaction, RenewGoal

SEED = 1_000_000


@pytest.fixture(scope="module")
def doom():
    options = {"resolution": (128, 72), "target_mask": True, "step_limit": 12}
    with gym.make("CrossView-Doom-v0", task="interact_chest", viewpoint="first", **options) as env:
        yield env


def the_target(obs, info):
    if not info["target_mask"].any():
        raise GoalNotFound("Out of view.")
    return Goal(obs["pov"], info["target_mask"], info["interaction"])


def play(env, yaw_degrees, **options):
    frames = [env.reset(seed=SEED, options=options)]
    return frames + [env.step({"camera": [0, yaw_degrees]})[::4] for _ in range(12)]


@pytest.mark.parametrize(("every", "searches"), [(4, [0, 4, 8]), (5, [0, 5, 10]), (None, [0])])
def test_the_goal_is_the_frame_and_mask_of_the_latest_search(doom, every, searches):
    env = RenewGoal(doom, the_target, every)
    for _ in range(2):  # The count starts again with each episode.
        frames = play(env, 0.7)
        assert [step for step, (_, info) in enumerate(frames) if "goal_found" in info] == searches
    for step, (obs, _) in enumerate(frames):
        searched, its_info = frames[max(each for each in searches if each <= step)]
        np.testing.assert_array_equal(obs["goal_view"], searched["pov"])
        np.testing.assert_array_equal(obs["goal_mask"], its_info["target_mask"])
        assert obs["interaction"] == Interaction.USE and obs in env.observation_space


def test_a_miss_keeps_the_last_goal_and_says_why(doom):
    frames = play(RenewGoal(doom, the_target, 9), 20)
    obs, info = frames[9]
    assert (info["goal_found"], info["goal_problem"]) == (False, "Out of view.")
    np.testing.assert_array_equal(obs["goal_view"], frames[0][0]["pov"])


def test_the_tasks_own_goal_never_shows(doom):
    def nothing(obs, info):
        raise GoalNotFound

    for obs, _ in play(RenewGoal(doom, nothing, 4), 0):
        assert not (obs["goal_view"].any() or obs["goal_mask"].any() or obs["interaction"])


def test_a_goal_given_at_the_reset_stands_until_the_first_renewal(doom):
    mine = Goal(np.full((2, 2, 3), 7, np.uint8), np.eye(2), "mine")
    frames = play(RenewGoal(doom, the_target, 3), 0, goal=mine)
    assert [(obs["goal_view"] == 7).all() for obs, _ in frames[:4]] == [True, True, True, False]


def test_mistakes_are_named(doom):
    for every in (0, 2.5, True):
        with pytest.raises(ValueError, match="1 or more whole steps"):
            RenewGoal(doom, the_target, every)
    with pytest.raises(ValueError, match="inside any wrapper"):
        RenewGoal(FlatView(doom), the_target)
