"""A user's level as a world to train in, in the real engine."""

from itertools import pairwise

import numpy as np
import pytest

from envwrappers import Interaction
from envwrappers.doom import DoomEnv
from envwrappers.doom.levels.targets import PLACE_RADIUS_UNITS
from envwrappers.doom.practice import own_level

SIDE = {"viewpoint": "side"}
FIRST_PLACE = 60_000


@pytest.fixture(scope="module")
def env():
    with own_level.practice_level(lambda: DoomEnv("hunt", scenario="basic")) as made:
        yield made


def test_some_goals_are_places_and_the_next_is_the_tasks_own_again(env, monkeypatch):
    monkeypatch.setattr(own_level, "_PLACE_GOAL_SHARE", 0.5)
    goals = []
    for seed in range(10):
        obs, info = env.reset(seed=seed, options=SIDE)
        goals.append((info["target"], Interaction(obs["interaction"])))
        terminated = truncated = False
        while not (terminated or truncated):
            _, _, terminated, truncated, info = env.step(info["teacher"][goals[-1][1]])
        assert info["success"], seed
    place, monster = ("Place", Interaction.APPROACH), ("Cacodemon", Interaction.HUNT)
    assert {(place, monster), (monster, place)} <= {*pairwise(goals)}
    assert set(goals) == {place, monster}


def test_a_clicked_place_is_the_same_floor_in_every_view(env):
    """Rays are cast through the labelled pixels, which is not how the labels were made."""
    level, seen_twice = env.unwrapped.level, 0
    for seed in range(6):
        _, info = env.reset(seed=seed, options=SIDE)
        lenses = {id(shot.picture): shot.view.lens for shot in level.scene.shots.values()}
        views = [(level.scene.shots["side"].view.lens, info["goal_views"][0][1])]
        views += [(lenses[id(picture)], x) for picture, x in info["goal_views"][1:]]
        views.append((level.view.lens, info["instances"]()))
        for number in range(FIRST_PLACE, FIRST_PLACE + own_level._CLICKS):
            pixels = [(lens, np.argwhere(instances == number)) for lens, instances in views]
            spots = [lens.spot_at(*x[len(x) // 2, ::-1]) for lens, x in pixels if len(x)]
            if len(spots) > 1:
                seen_twice += 1
                assert np.ptp(spots, axis=0).max() <= 2 * PLACE_RADIUS_UNITS + 1
    assert seen_twice >= 4
