"""Redraws the README's animation of small at work, and the docs' sheet of the twelve tasks."""

import itertools
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw

import policies
from benchmarks.core.clips import ClipRecorder, draw_frame
from envwrappers import FIRST_EVALUATION_SEED, INTERACTION12
from envwrappers.rollout import Rollout, play

DOCS = Path(__file__).parent.parent / "docs"
FILMED_SCENES = (("E1M3", "hunt"), ("E2M1", "approach"), ("E3M2", "use"))


def film_small() -> None:
    """Film the first episode that it wins in each scene."""
    policy, recorder = policies.Rocket2Policy.load("small"), ClipRecorder()
    for map, task in FILMED_SCENES:
        with gym.make("CrossView-Doom-v0", scenario="freedoom1", map=map, task=task) as env:
            seeds = itertools.count(FIRST_EVALUATION_SEED)
            seed = next(seed for seed in seeds if play(env, policy, seed).success)
            rollout = Rollout(env, seed)
            policy.reset(seed=seed)
            for step in rollout.run(policy.act):
                recorder.add(step.seen, policy.last_inference)
            for _ in range(8):  # Linger on the outcome.
                recorder.add(rollout.obs, None)
            print(map, task, seed, rollout.failure or "success")
    (DOCS / "agent.webp").write_bytes(recorder.encode())


def draw_tasks() -> None:
    tiles = []
    for task in INTERACTION12:
        with gym.make("CrossView-Doom-v0", task=task) as env:
            goal_panel, _ = np.hsplit(draw_frame(env.reset(seed=1)[0], None), 2)
        tile = Image.fromarray(goal_panel)
        ImageDraw.Draw(tile).text((tile.width - 6, 3), task, anchor="ra", font_size=12)
        tiles.append(np.asarray(tile))
    sheet = np.vstack([np.hstack(tiles[start : start + 3]) for start in range(0, len(tiles), 3)])
    Image.fromarray(sheet).save(DOCS / "tasks.jpg", quality=85)


if __name__ == "__main__":
    film_small()
    draw_tasks()
