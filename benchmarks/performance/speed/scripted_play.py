"""Frames of real Doom episodes, for the work that is timed on them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import gymnasium as gym
import numpy as np

from policies.training.stumbles import Stumbles

#: The least that the engine draws.
SMALL_RESOLUTION = (256, 144)


def scripted_episodes(
    task: str, first_seed: int, frames: int, resolution: tuple[int, int]
) -> Iterator[list[np.ndarray]]:
    """Yield each episode's frames, so many in all. The task's teacher plays, and stumbles."""
    with gym.make("CrossView-Doom-v0", task=task, resolution=resolution) as env:
        teacher = env.get_wrapper_attr("make_teacher")()
        seeds = itertools.count(first_seed)
        while frames:
            obs, _ = env.reset(seed=(seed := next(seeds)))
            teacher.reset()
            stumbles, episode, ended = (
                Stumbles(np.random.default_rng(seed)),
                list[np.ndarray](),
                False,
            )
            while len(episode) < frames and not ended:
                episode.append(obs["pov"])
                obs, _, terminated, truncated, _ = env.step(stumbles.instead_of(teacher.act(obs)))
                ended = terminated or truncated
            frames -= len(episode)
            yield episode
