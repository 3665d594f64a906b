"""Tasks with invented objects, in the real engine."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envwrappers.doom.art.sprites import draw
from envwrappers.doom.tasks.catalogue import TASKS
from envwrappers.doom.tasks.layout import generate_scene
from envwrappers.doom.varied import VariedDoomEnv
from envwrappers.doom.varied.inventions import REINVENTED_TASKS, reinvented
from envwrappers.rollout import Rollout

SIZE = (256, 144)
EYE_UNITS = 41


def play_teacher(env, seed, may_pitch=True):
    teacher, rollout = env.make_teacher(), Rollout(env, seed)
    while not rollout.done:
        action = teacher.act(rollout.obs)
        rollout.step(action | {"camera": action["camera"] * (may_pitch, 1)})
    return rollout


@settings(max_examples=25)
@given(st.sampled_from(REINVENTED_TASKS), st.integers(0, 10**6))
def test_look_alikes_are_of_one_kind_whose_picture_is_as_tall_as_what_can_be_hit(name, seed):
    task = reinvented(TASKS[name], np.random.default_rng(seed))
    (kind,) = {part.kind for site in generate_scene(task, seed).sites for part in site.parts}
    assert task.interaction is TASKS[name].interaction
    assert all(stage.kind is kind and stage.item in task.hotbar for stage in task.stages)
    tilt = math.radians(kind.model.elevation_degrees)
    rows = draw(kind.model, 0, 1)[0][..., 3].any(1).sum()
    assert -2 <= rows - kind.height * math.cos(tilt) <= 2 * kind.radius * math.sin(tilt) + 3


@pytest.mark.parametrize("name", REINVENTED_TASKS)
def test_the_teacher_wins(name):
    with VariedDoomEnv(name, SIZE, invents=True) as env:
        assert all(play_teacher(env, seed).success for seed in (3, 4))


def test_only_a_target_at_eye_level_can_be_mined_without_looking_up_or_down():
    places = set()
    with VariedDoomEnv("mine_emerald", SIZE, invents=True) as env:
        for seed in range(10):
            level = play_teacher(env, seed, may_pitch=False).success
            aimed, target = play_teacher(env, seed), env.level.judge.site.parts[0]
            is_below, is_above = target.z + target.kind.height < EYE_UNITS, target.z > EYE_UNITS
            places.add((is_below, is_above))
            assert aimed.success
            if is_below or is_above:
                assert not level and (aimed.info["pose"]["pitch"] > 0) == is_below
    assert len(places) == 3
