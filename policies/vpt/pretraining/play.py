"""Collects a round of scripted play, with every teacher's action for every frame."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from envwrappers.base import Agent
from envwrappers.codec import encode_action
from envwrappers.tasks import FIRST_EVALUATION_SEED
from policies.frames import resize_frames
from policies.training.noise import ActionNoise
from policies.vpt.pretraining.settings import NANO, PretrainingSettings

CLIP_STEPS = 6

#: Makes a task's environment, and a teacher for each of several tasks that all watch it.
PlayFactory = Callable[[str, Sequence[str]], tuple[gym.Env[Any, Any], Sequence[Agent]]]

# Longer episodes are cut, so that one lost teacher does not fill a round.
_MAX_EPISODE_STEPS = 500


@dataclass(frozen=True)
class Play:
    """Episodes end to end.

    Attributes:
        frames: uint8 (frame, height, width, 3).
        actions: (frame, teacher, 2), each teacher's buttons and camera classes.
        player: (frame,) the teacher who was playing.
        clip_starts: the frames from which a clip stays within one episode.
    """

    frames: np.ndarray
    actions: np.ndarray
    player: np.ndarray
    clip_starts: np.ndarray


def collect_round(make_play: PlayFactory, settings: PretrainingSettings, number: int) -> Play:
    """Return a round's play. The same settings and number give the same play."""
    frames: list[np.ndarray] = []
    clip_starts: list[int] = []
    actions, player = [], []
    for index, task in enumerate(settings.tasks):
        rng = np.random.default_rng([settings.seed, number, index])
        env, teachers = make_play(task, settings.tasks)
        with env:
            enough = len(frames) + settings.frames_per_round / len(settings.tasks)
            while len(frames) < enough:
                first = len(frames)
                for frame, labels in _episode(env, teachers, index, rng):
                    frames.append(frame)
                    actions.append(labels)
                    player.append(index)
                clip_starts += range(first, len(frames) - CLIP_STEPS + 1)
    return Play(np.stack(frames), np.array(actions), np.array(player), np.array(clip_starts))


def _episode(
    env: gym.Env[Any, Any], teachers: Sequence[Agent], player: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, list[tuple[int, int]]]]:
    obs, _ = env.reset(seed=int(rng.integers(FIRST_EVALUATION_SEED)))
    for teacher in teachers:
        teacher.reset()
    noise = ActionNoise(rng)
    for _ in range(_MAX_EPISODE_STEPS):
        wanted = [teacher.act(obs) for teacher in teachers]
        frame = resize_frames(obs["pov"], NANO.image_size, NANO.antialias)
        yield frame, [encode_action(action) for action in wanted]
        obs, _, terminated, truncated, _ = env.step(noise.perturb(wanted[player]))
        if terminated or truncated:
            return
