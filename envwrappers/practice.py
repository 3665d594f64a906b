"""Any engine's task, as a world to train in."""

from __future__ import annotations

from typing import Any, Generic, NamedTuple, TypeVar

import gymnasium as gym
import numpy as np

from envwrappers.actions import Action
from envwrappers.base import CrossViewEnv, Info, Observation
from envwrappers.errors import SceneSkipped
from envwrappers.goals import Interaction, binary_mask
from envwrappers.own_task import TaskRules
from envwrappers.tasks import FIRST_EVALUATION_SEED

# A long run draws thousands of scenes, and should hardly ever be given up on.
_SEEDS_TRIED_IN_TRAINING = 64
_INSTEAD = "Or learn from its reward alone, with crossview train ppo."
_Picture = TypeVar("_Picture")


class Sight(NamedTuple):
    """One picture of a tour. Only a frame has the teacher's actions.

    Attributes:
        points: (row, column, 4). The (x, y, z) that each cell's middle shows, and how far ahead of
            the camera that is, in any one unit. They are NaN where that is not known.
    """

    picture: np.ndarray
    instances: np.ndarray
    points: np.ndarray
    teacher: dict[Interaction, Action]


class Tour(NamedTuple, Generic[_Picture]):
    """A scene that nobody has walked: goal views, and frames that the agent might have seen."""

    verb: Interaction
    views: list[_Picture]
    frames: list[_Picture]


class Redrawing(gym.Wrapper[Observation, Action, Observation, Action]):
    """Where a seed has no scene, plays one that it picks among training seeds."""

    def __init__(self, env: gym.Env[Any, Any], tries: int = _SEEDS_TRIED_IN_TRAINING) -> None:
        super().__init__(env)
        self._tries = tries

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        rng = np.random.default_rng(seed)
        for _ in range(self._tries - 1):
            try:
                return self.env.reset(seed=seed, options=options)
            except SceneSkipped:
                seed = int(rng.integers(FIRST_EVALUATION_SEED))
        return self.env.reset(seed=seed, options=options)


class Taught(gym.Wrapper[Observation, Action, Observation, Action]):
    """Adds what fine-tuning needs to the ``info`` of a task with a goal and a scripted teacher.

    At a reset, ``goal_views`` has the goal's picture with its instance map. At every step but the
    last, ``teacher`` has the teacher's action under the goal's interaction, and ``instances``
    returns the frame's instance map. The maps are the engine's object maps, or where it has none
    for this goal, ``info["target_mask"]``. Goals come from the task's own viewpoint.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(Redrawing(env))
        adapter = env.unwrapped
        assert isinstance(adapter, CrossViewEnv)
        self._adapter, self._name = adapter, adapter.task_name or "This game"
        try:
            task = adapter.own_task if isinstance(adapter, TaskRules) else None
            if task and task.defines("goal") and not task.defines("teach"):
                # The engine's teacher knows nothing of that goal.
                raise ValueError(f"{self._name} has no method teach(self, scene).")
            self._teacher = adapter.make_teacher()
        except ValueError as error:
            env.close()
            raise ValueError(f"{error} Fine-tune on recordings of it. {_INSTEAD}") from error

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        obs, info = self.env.reset(seed=seed)
        if not obs["goal_mask"].any():
            raise ValueError(f"{self._name} shows no goal, which is what ROCKET-2 follows.")
        objects = self._adapter.goal_object_map() if self._adapter.numbers_targets else None
        self._has_object_maps = objects is not None
        if objects is None and "target_mask" not in info:
            raise ValueError(
                f"{self._name} does not say where its target is in each frame. Give a Task the "
                f"method target_mask(self, scene), or an engine target_mask=true. {_INSTEAD}"
            )
        if objects is not None and not obs["goal_mask"][objects == 1].any():
            raise ValueError(
                f"The goal of {self._name} marks another object than its engine's target, which is "
                f"the one that the teacher goes for. Write it as a Task. {_INSTEAD}"
            )
        self._teacher.reset(info["seed"])
        views = [(obs["goal_view"], obs["goal_mask"] if objects is None else objects)]
        return obs, self._labelled(obs, info) | {"goal_views": views}

    def step(self, action: Action) -> tuple[Observation, Any, bool, bool, Info]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if not (terminated or truncated):  # A teacher need not cope with a target that is gone.
            info = self._labelled(obs, info)
        return obs, reward, terminated, truncated, info

    def _labelled(self, obs: Observation, info: Info) -> Info:
        def instances() -> np.ndarray | None:
            if self._has_object_maps:
                return self._adapter.object_map()
            return binary_mask(info["target_mask"])

        teacher = {Interaction(obs["interaction"]): self._teacher.act(obs)}
        return info | {"teacher": teacher, "instances": instances}
