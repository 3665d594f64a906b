"""Any task as a world to train in: in real Doom, and in a stand-in corridor."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import envwrappers
from envwrappers import Goal, Interaction
from envwrappers.doom import DoomEnv
from envwrappers.doom.practice.own_level import practice_level
from envwrappers.errors import NoFittingTarget
from envwrappers.practice import Redrawing, Taught
from envwrappers.rollout import Rollout
from tests.own_files import MASKED_TASK, TASK, folder, write  # noqa: F401


def test_a_seed_without_a_scene_is_replaced_by_a_training_seed():
    class Picky(gym.Env):
        def reset(self, *, seed=None, options=None):
            if seed < options["least"]:
                raise NoFittingTarget("none")
            return seed, {}

    assert Redrawing(Picky()).reset(seed=7, options={"least": 7})[0] == 7
    assert 7 <= Redrawing(Picky()).reset(seed=6, options={"least": 7})[0] < 1_000_000
    with pytest.raises(NoFittingTarget):
        Redrawing(Picky()).reset(seed=6, options={"least": 1_000_000})


def test_an_engines_own_task_is_labelled_with_its_look_alikes_and_its_labels_win():
    with Taught(envwrappers.make("doom", "mine_emerald", target_mask=True)) as env:
        rollout = Rollout(env, 3, {"viewpoint": "hidden"})
        [(view, objects)] = rollout.info["goal_views"]
        assert np.array_equal(view, rollout.obs["goal_view"])
        assert np.array_equal(objects == 1, rollout.obs["goal_mask"])
        assert {2, 3} <= {*np.unique(objects)}
        while not rollout.done:
            assert np.array_equal(rollout.info["instances"]() == 1, rollout.info["target_mask"])
            rollout.step(rollout.info["teacher"][Interaction.MINE])
        assert rollout.success


@pytest.mark.parametrize("game", [{"task": "mine_emerald"}, {"task": "hunt", "scenario": "basic"}])
def test_a_subclass_that_marks_something_else_than_its_teacher_goes_for_is_refused(game):
    class Elsewhere(DoomEnv):
        def _begin(self, seed, options):
            frame = super()._begin(seed, options)
            return replace(frame, goal=Goal(frame.goal.view, 1 - frame.goal.mask, "hunt"))

    with (
        practice_level(lambda: Elsewhere(**game)) as env,
        pytest.raises(ValueError, match="another"),
    ):
        env.reset(seed=0)


@pytest.mark.usefixtures("folder")
def test_a_users_task_is_labelled_by_its_own_methods_until_it_ends():
    source = MASKED_TASK.replace(
        'return {"back"', 'assert scene.env.place > self.end; return {"back"'
    )
    task = write("task.py", source) + ":Back"
    with Taught(envwrappers.make("hall", task, target_mask=True, resolution=(16, 9))) as env:
        rollout = Rollout(env, 1)
        assert rollout.info["goal_views"][0][1].all()
        while not rollout.done:
            assert np.array_equal(rollout.info["instances"](), np.eye(9, 16, rollout.steps))
            rollout.step(rollout.info["teacher"][Interaction.APPROACH])
        assert rollout.success and rollout.steps == 2


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (TASK, r"Back does not say where its target is.*target_mask\(self, scene\)"),
        (TASK.replace("def teach", "def other"), "Back has no method teach.*recordings"),
        (TASK.replace("def teach", "def a").replace("def judge", "def b"), "no method teach"),
        (TASK.replace("def goal", "def other"), "Back shows no goal"),
    ],
)
def test_a_task_that_cannot_teach_says_what_it_lacks(source, cause):
    made = envwrappers.make("hall", write("task.py", source) + ":Back")
    with pytest.raises(ValueError, match=cause), Taught(made) as env:
        env.reset(seed=0)
