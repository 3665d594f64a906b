import gymnasium as gym
import numpy as np
import pytest

from envwrappers import FlatView, Interaction
from envwrappers.current_mask import CurrentMask
from tests.policies.rocket1.tiny import tiny_policy

SEED = 1_000_000


@pytest.fixture(scope="module")
def doom():
    options = {"task": "interact_chest", "resolution": (256, 144), "target_mask": True}
    with gym.make("CrossView-Doom-v0", **options) as env:
        yield env


def test_the_mask_follows_the_target_out_of_view_and_rocket1_plays_on(doom):
    env, policy = CurrentMask(doom), tiny_policy()
    obs, info = env.reset(seed=SEED)
    columns = []
    for _ in range(12):
        assert obs in env.observation_space and obs["interaction"] == Interaction.USE
        np.testing.assert_array_equal(obs["goal_mask"], info["target_mask"])
        np.testing.assert_array_equal(obs["goal_view"], obs["pov"])
        assert policy.act(obs) in env.action_space
        columns += np.flatnonzero(obs["goal_mask"].any(0))[-1:].tolist()
        obs, _, _, _, info = env.step({"camera": [0, 10]})
    assert 2 < len(columns) < 12 and columns == sorted(set(columns), reverse=True)


def test_rocket1_refuses_a_mask_of_another_picture(doom):
    with pytest.raises(ValueError, match="CurrentMask"):
        tiny_policy().act(doom.reset(seed=SEED, options={"viewpoint": "side"})[0])
    policy = tiny_policy()
    policy.act(doom.reset(seed=SEED, options={"viewpoint": "first"})[0])
    with pytest.raises(ValueError, match="CurrentMask"):
        policy.act(doom.step({"camera": [0, 10]})[0])


def test_a_tracker_is_given_the_goal_and_told_when_an_episode_begins(doom):
    own_mask, calls = doom.reset(seed=SEED, options={"decoy": True})[0]["goal_mask"], []

    def tracker(obs, info, is_first):
        calls.append(is_first)
        return 255 * obs["goal_mask"]

    env = CurrentMask(doom, tracker)
    env.reset(seed=SEED, options={"decoy": True})
    np.testing.assert_array_equal(env.step({})[0]["goal_mask"], own_mask)
    assert calls == [True, False]


def test_mistakes_are_named(doom):
    with pytest.raises(ValueError, match="only the task's own target"):
        CurrentMask(doom).reset(options={"decoy": True})
    with pytest.raises(ValueError, match=r"mask is \(2, 2\)"):
        CurrentMask(doom, lambda *_: np.ones((2, 2))).reset()
    with pytest.raises(ValueError, match="inside any wrapper"):
        CurrentMask(FlatView(doom))
    with (
        gym.make("CrossView-Doom-v0", scenario="basic") as plain,
        pytest.raises(ValueError, match="target_mask=True"),
    ):
        CurrentMask(plain).reset()
