"""A task's environment with its teacher, as training from the teachers takes them."""

from __future__ import annotations

from typing import Any

import gymnasium as gym

from envwrappers.doom.tasks.teacher import Teacher
from envwrappers.doom.varied import VariedDoomEnv


def doom_lesson(task: str, resolution: tuple[int, int]) -> tuple[gym.Env[Any, Any], Teacher]:
    env = gym.make("CrossView-Doom-v0", task=task, resolution=resolution, instance_masks=True)
    return env, Teacher(env)


def varied_lesson(task: str, resolution: tuple[int, int]) -> tuple[gym.Env[Any, Any], Teacher]:
    env = VariedDoomEnv(task, resolution)
    return env, Teacher(env)
