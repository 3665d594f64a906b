"""Gymnasium's and stable-baselines3's own tools, on real Doom with default settings."""

import multiprocessing
import subprocess
import sys
import warnings

import cv2
import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common import env_checker as sb3_checker
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

from envwrappers import FlatView, Interaction, VPTActions

DOOM = "CrossView-Doom-v0"


def flat_doom():
    return FlatView(gym.make(DOOM, task="interact_chest", step_limit=5))


@pytest.mark.parametrize("source", [{}, {"scenario": "basic"}])
def test_gymnasiums_checker_only_advises_a_normalised_camera(source):
    with gym.make(DOOM, **source) as env, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check_env(env.unwrapped)
    assert [str(w.message) for w in caught if "normalized" not in str(w.message)] == []


def test_sb3s_checker_has_no_warning_for_the_flat_view():
    with flat_doom() as env, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sb3_checker.check_env(env)
    assert [str(w.message) for w in caught] == []


def test_ppo_trains_on_subprocess_environments():
    multiprocessing.set_forkserver_preload(["stable_baselines3"])  # Once for both workers.
    envs = SubprocVecEnv([flat_doom] * 2)
    try:
        model = PPO("MultiInputPolicy", envs, n_steps=8, batch_size=16, n_epochs=1, seed=0)
        before = model.policy.action_net.weight.clone()
        model.learn(16)
    finally:
        envs.close()
    assert not torch.equal(before, model.policy.action_net.weight)


def test_ppo_trains_on_stacked_frames_and_counts_successes():
    with flat_doom() as env:
        stacked = VecFrameStack(DummyVecEnv([lambda: env]), 3)
        interactions = stacked.reset()["interaction"].reshape(3, -1)
        assert np.argwhere(interactions).tolist() == [[2, Interaction.USE]]
        envs = VecNormalize(stacked, norm_obs_keys=["interaction"])
        model = PPO("MultiInputPolicy", envs, n_steps=10, batch_size=10, n_epochs=1, seed=0)
        assert list(model.learn(10).ep_success_buffer) == [False, False]


def test_the_flat_view_claims_no_outcome_where_nothing_judges():
    with FlatView(gym.make(DOOM, scenario="health_gathering", step_limit=1)) as env:
        env.reset(seed=0)
        *_, truncated, info = env.step(np.array([0] * 7 + [5, 5]))
    assert truncated and "is_success" not in info


def test_an_agent_that_learnt_the_interaction_as_a_number_acts_alike_on_the_flat_view(tmp_path):
    with FlatView(gym.make(DOOM, task="interact_chest"), (64, 36)) as env:
        space = gym.spaces.Dict(**{**env.observation_space, "interaction": gym.spaces.Discrete(7)})
        numbered = gym.wrappers.TransformObservation(
            env, lambda obs: {**obs, "interaction": obs["interaction"].argmax()}, space
        )
        saved = PPO("MultiInputPolicy", numbered, n_steps=2, batch_size=2, seed=0)
        saved.save(tmp_path / "ppo.zip")
        loaded = PPO("MultiInputPolicy", env, n_steps=2, batch_size=2, seed=1)
        loaded.set_parameters(str(tmp_path / "ppo.zip"))
        values = [
            model.policy.predict_values(model.policy.obs_to_tensor(view.reset(seed=0)[0])[0])
            for model, view in ((saved, numbered), (loaded, env))
        ]
    assert torch.equal(*values)


def test_the_flat_views_choices_reach_the_engine():
    with flat_doom() as env:
        obs, start = env.reset(seed=0)
        assert set(np.unique(obs["goal_mask"])) == {0, 255}
        pose = env.step(np.array([0, 1, 0, 0, 0, 0, 0, 10, 0]))[-1]["pose"]
        assert pose["pitch"] == pytest.approx(10, abs=0.02)
        assert pose["yaw"] - start["pose"]["yaw"] == pytest.approx(-10, abs=0.02)
        assert pose["y"] > start["pose"]["y"]
        with pytest.raises(ValueError, match="whole numbers"):
            env.step(np.array([0, 3, 0, 0, 0, 0, 0, 5, 5]))


def test_vpt_actions_reach_the_engine_and_the_stack_rebuilds_from_its_spec():
    with gym.make(VPTActions(gym.make(DOOM)).spec) as env:
        assert env.action_space.nvec.tolist() == [8641, 121]
        start = env.reset(seed=0)[1]["pose"]["yaw"]
        assert env.step((0, 65))[-1]["pose"]["yaw"] == start  # The camera digit is off.
        assert env.step((1, 65))[-1]["pose"]["yaw"] - start == pytest.approx(10, abs=0.02)


def test_wrappers_refuse_other_action_spaces():
    with pytest.raises(ValueError, match="common action"):
        VPTActions(gym.make("CartPole-v1"))


def test_async_vector_environments_match_a_single_one():
    with gym.make(DOOM, step_limit=2) as single:
        expected = single.reset(seed=8)[0]["pov"]
        envs = gym.make_vec(DOOM, 2, vectorization_mode="async", step_limit=2)
        try:
            obs, _ = envs.reset(seed=7)
            truncations = [envs.step(envs.action_space.sample())[3].tolist() for _ in range(4)]
        finally:
            envs.close()
        single.step({})  # The forked workers left this process's engine alone.
    np.testing.assert_array_equal(obs["pov"][1], expected)
    assert truncations == [[False] * 2, [True] * 2, [False] * 2, [False] * 2]


def test_record_video(tmp_path):
    inner = gym.make(DOOM, render_mode="rgb_array", step_limit=4)
    with gym.wrappers.RecordVideo(inner, str(tmp_path / "videos")) as env:
        env.reset(seed=0)
        for _ in range(4):
            env.step({"forward": 1})
    video = cv2.VideoCapture(str(next((tmp_path / "videos").glob("*.mp4"))))
    assert (video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)) == (5, 20)


def test_importing_the_environments_loads_neither_torch_nor_an_engine():
    code = "import envwrappers, sys; print({'torch', 'vizdoom'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_worker_that_plays_doom_starts_without_scipys_slow_parts():
    slow = "{'scipy.sparse', 'scipy.special', 'scipy.stats'} & set(sys.modules)"
    code = f"import benchmarks.interaction12, envwrappers.doom, sys; print({slow})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
