"""Environments with their scripted teachers, for the trainers, which know no engine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from envwrappers.doom.survival.catalogue import SURVIVAL_TASKS
from envwrappers.doom.survival.teacher import SurvivalTeacher
from envwrappers.doom.tasks.teacher import Teacher
from envwrappers.doom.varied import VariedDoomEnv

_SURVIVAL_RESOLUTION = (256, 144)


def task_with_teacher(task: str, resolution: tuple[int, int]) -> tuple[gym.Env[Any, Any], Teacher]:
    env = gym.make("CrossView-Doom-v0", task=task, resolution=resolution, instance_masks=True)
    return env, Teacher(env)


def varied_task_with_teacher(
    task: str, resolution: tuple[int, int]
) -> tuple[gym.Env[Any, Any], Teacher]:
    env = VariedDoomEnv(task, resolution)
    return env, Teacher(env)


def survival_task_with_teachers(
    task: str, tasks: Sequence[str]
) -> tuple[gym.Env[Any, Any], list[SurvivalTeacher]]:
    """Return one task's environment, and a teacher of each of ``tasks`` that watches it."""
    if task not in SURVIVAL_TASKS:
        raise ValueError(f"Unknown task {task!r}; choose from {', '.join(SURVIVAL_TASKS)}.")
    env = gym.make("CrossView-Doom-v0", task=task, resolution=_SURVIVAL_RESOLUTION)
    return env, [SurvivalTeacher(env.get_wrapper_attr("level"), each) for each in tasks]
