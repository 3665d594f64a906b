"""A user's level, as a world to train in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from envwrappers.base import Info, Observation
from envwrappers.doom.env import DoomEnv
from envwrappers.doom.levels.level import LEVEL_TASKS, MapLevel
from envwrappers.doom.levels.targets import PLACE
from envwrappers.doom.practice.worlds import Practice
from envwrappers.practice import Taught

_PLACE_GOAL_SHARE, _CLICKS = 0.1, 3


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
) -> gym.Env[Any, Any]:
    """Return any task as a world to train in.

    A Doom level's own task is taught from every viewpoint, or from the one given.
    """
    env = make_env()
    doom = env.unwrapped
    if type(doom) is DoomEnv and isinstance(doom.level, MapLevel):  # A subclass has its own rules.
        return _OwnLevel(doom, doom.level, viewpoint)
    return Taught(env)
