"""Frames of real Doom episodes, for the work that is timed on them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import gymnasium as gym
import numpy as np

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
            obs, _ = env.reset(seed=(seed := next(seeds)))
            teacher.reset()
            noise, episode, ended = (
                ActionNoise(np.random.default_rng(seed)),
                list[np.ndarray](),
                False,
            )
            while len(episode) < frames and not ended:
                episode.append(obs["pov"])
                obs, _, terminated, truncated, _ = env.step(noise.perturb(teacher.act(obs)))
                ended = terminated or truncated
            frames -= len(episode)
            yield episode
