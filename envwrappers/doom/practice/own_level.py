"""A user's level, as a world to train in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from envwrappers.actions import Action
from envwrappers.base import Info, Observation
from envwrappers.doom.env import DoomEnv
from envwrappers.doom.levels.level import LEVEL_TASKS, MapLevel
from envwrappers.doom.levels.targets import PLACE
from envwrappers.doom.practice.worlds import Practice
from envwrappers.errors import SceneSkipped
from envwrappers.tasks import FIRST_EVALUATION_SEED

# A long run draws thousands of scenes, and should hardly ever be given up on.
_SEEDS_TRIED_IN_TRAINING = 64
_PLACE_GOAL_SHARE, _CLICKS = 0.1, 3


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


class _OwnLevel(Practice):
    """Adds places on the floor, as goals and as labelled objects.

    A level's own targets may be of one kind, and so few that an agent wins without the mask.
    """

    def __init__(self, env: DoomEnv, level: MapLevel, viewpoint: str | None) -> None:
        super().__init__(env, clicks=_CLICKS)
        self._level, self._task = level, (level.verbs, level.target_name)
        self._fixed_options = {"viewpoint": viewpoint} if viewpoint else {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        to_a_place = np.random.default_rng([seed or 0, 3]).random() < _PLACE_GOAL_SHARE
        task = (LEVEL_TASKS["approach"], PLACE) if to_a_place else self._task
        self._level.verbs, self._level.target_name = task
        return super().reset(seed=seed, options=(options or {}) | self._fixed_options)


def practice_level(
    make_env: Callable[[], gym.Env[Any, Any]], viewpoint: str | None = None
) -> Practice:
    """Return a task in a Doom level as a ``Practice``. A viewpoint holds for every scene."""
    env = make_env().unwrapped
    if not (isinstance(env, DoomEnv) and isinstance(env.level, MapLevel)):
        env.close()
        raise ValueError(
            "Only a Doom level's tasks, such as any, can be tuned from a teacher. "
            "For another task, use crossview train ppo."
        )
    return _OwnLevel(env, env.level, viewpoint)
