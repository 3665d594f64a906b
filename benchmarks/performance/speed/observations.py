"""Real observations to time policies on."""

from __future__ import annotations

from typing import Any

import gymnasium as gym

from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.base import Observation


def doom_episodes(count: int, steps: int) -> list[list[Observation]]:
    """Return how the scripted teacher's episodes begin, at 640x360. One that ends early repeats."""
    env: Any
    with gym.make("CrossView-Doom-v0", task="interact_house") as env:
        teacher, episodes = env.unwrapped.make_teacher(), []
        for seed in range(FIRST_EVALUATION_SEED, FIRST_EVALUATION_SEED + count):
            seen, ended = [env.reset(seed=seed)[0]], False
            teacher.reset(seed=seed)
            while len(seen) < steps and not ended:
                obs, _, terminated, truncated, _ = env.step(teacher.act(seen[-1]))
                seen.append(obs)
                ended = terminated or truncated
            episodes.append([seen[step % len(seen)] for step in range(steps)])
    return episodes
