"""The varied scenes, in the real engine."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwrappers.doom.art.palette import COLOURS, named_shades
from envwrappers.doom.practice import practice_world
from envwrappers.doom.training_envs import varied_task_with_teacher
from envwrappers.doom.varied import env as varied_env
from envwrappers.doom.varied.film import Film
from envwrappers.doom.varied.level import VariedLevel
from envwrappers.tasks import LANDMARK_OFFSET

SIZE = (256, 144)


@given(st.integers(0, 10**6), st.integers(0, 3))
def test_labels_move_with_their_pixels(seed, camera):
    sky, red = (named_shades()[list(COLOURS).index(name), 4] for name in ("sky", "red"))
    x, y = np.random.default_rng(seed).integers((50, 40), (170, 80))
    labels = np.zeros(SIZE[::-1], np.uint8)
    labels[y : y + 24, x : x + 24] = 1
    film = Film.draw(seed, SIZE, camera)
    picture = film.picture(np.where(labels[..., None], red, sky), SIZE).astype(int)
    differs = np.abs(picture - picture[0, 0]).sum(-1)[:125] > 20
    moved = film.labels(labels)[:125] == 1
    assert (differs & moved).sum() / (differs | moved).sum() > 0.75


@pytest.mark.parametrize("task", ["navigate_village", "navigate_ocean", "tool_fire"])
def test_the_teacher_wins_and_a_landmark_keeps_its_colour_between_views(task, monkeypatch):
    monkeypatch.setattr(varied_env, "_SCENES_PER_ENGINE", 1)
    env, teacher = varied_task_with_teacher(task, SIZE)
    skies, engines = set(), set()
    with env:
        for seed in (3, 4):
            first, _ = env.reset(seed=seed)
            obs, info = env.reset(seed=seed)
            assert all(np.array_equal(first[key], obs[key]) for key in obs)
            assert np.array_equal(obs["goal_mask"], info["goal_instances"] == 1)
            skies.add(tuple(np.median(obs["pov"][:20], axis=(0, 1))))
            engines.add(env.engine_pid)

            shown = (info["goal_instances"], info["instances"])
            largest = max(
                range(LANDMARK_OFFSET + 1, LANDMARK_OFFSET + 4),
                key=lambda number: min((each == number).sum() for each in shown),
            )
            from_goal, from_agent = (
                np.median(obs[key][each == largest], axis=0)
                for key, each in zip(("goal_view", "pov"), shown, strict=True)
            )
            np.testing.assert_allclose(from_goal, from_agent, rtol=0.4, atol=15)

            done = False
            while not done:
                obs, _, terminated, truncated, info = env.step(teacher.act(obs))
                done = terminated or truncated
            assert info["success"]
    assert len(skies) == len(engines) == 2


def test_a_scene_whose_props_hide_the_target_has_no_goal_and_is_not_practised(monkeypatch):
    with practice_world("varied", 0) as env:
        assert env.reset(seed=0, options={"viewpoint": "first"})[0]["goal_mask"].any()
        monkeypatch.setattr(VariedLevel, "instance_map", lambda _: np.zeros((360, 640), np.uint8))
        obs, info = env.reset(seed=1, options={"viewpoint": "first"})
    assert not obs["goal_mask"].any() and obs["interaction"] == 0
    assert not info["goal_views"][0][1].any()
