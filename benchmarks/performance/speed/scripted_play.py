"""Frames of real Doom episodes, for the work that is timed on them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import gymnasium as gym
import numpy as np

from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.base import Observation
from envwrappers.rollout import Rollout
from policies.training.noise import ActionNoise

#: The least that the engine draws.
SMALL_RESOLUTION = (256, 144)


def scripted_episodes(
    task: str, first_seed: int, frames: int, resolution: tuple[int, int]
) -> Iterator[list[np.ndarray]]:
    """Yield each episode's frames, so many in all. The task's teacher plays, with action noise."""
    with gym.make("CrossView-Doom-v0", task=task, resolution=resolution) as env:
        teacher = env.get_wrapper_attr("make_teacher")()
        seeds = itertools.count(first_seed)
        while frames:
            rollout = Rollout(env, seed := next(seeds), max_steps=frames)
            teacher.reset()
            noise, episode = ActionNoise(np.random.default_rng(seed)), []
            while not rollout.done:
                episode.append(rollout.obs["pov"])
                rollout.step(noise.perturb(teacher.act(rollout.obs)))
            frames -= len(episode)
            yield episode


def doom_episodes(count: int, steps: int) -> list[list[Observation]]:
    """Return how the scripted teacher's episodes begin, at 640x360. One that ends early repeats."""
    with gym.make("CrossView-Doom-v0", task="interact_house") as env:
        teacher, episodes = env.get_wrapper_attr("make_teacher")(), []
        for seed in range(FIRST_EVALUATION_SEED, FIRST_EVALUATION_SEED + count):
            rollout = Rollout(env, seed, max_steps=steps - 1)
            teacher.reset(seed=seed)
            seen = [rollout.obs, *(step.obs for step in rollout.run(teacher.act))]
            episodes.append([seen[step % len(seen)] for step in range(steps)])
    return episodes
