"""Labelled frames for the cave classifier, from recordings or from an engine that knows."""

from __future__ import annotations

import zlib
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from scipy.ndimage import binary_dilation

from benchmarks.judges.cave import POOLED_PIXELS, pooled_crop
from benchmarks.judges.cave_play import RANDOM, TEACHER, WANDERER, play
from envwrappers.demos import Demo

#: A demonstrator ends the episode in the cave, so the paper takes the 30th frame from the end.
CAVE_FRAME_FROM_END = 30

# The teacher sees much the same in every cave. A wanderer shows it from every place and pitch.
_STEPS_BETWEEN_KEPT_INSIDE = {TEACHER: 10, WANDERER: 2, RANDOM: 2}
_STEPS_BETWEEN_KEPT_OUTSIDE = 20
_NEAR_THE_MOUTH_STEPS = 7


class Examples(NamedTuple):
    """Some of one episode's frames, as ``pooled_crop`` gives them, and whether each is a cave's."""

    crops: np.ndarray
    in_cave: np.ndarray

    def only(self, kept: np.ndarray) -> Examples:
        return Examples(self.crops[kept], self.in_cave[kept])


def near_the_mouth(in_cave: np.ndarray) -> np.ndarray:
    """Mark the frames within seven steps of going in or out, which look alike on both sides."""
    crossings = np.diff(in_cave, prepend=in_cave[0])
    return binary_dilation(crossings, iterations=_NEAR_THE_MOUTH_STEPS)


def examples_of_play(env: gym.Env[Any, Any], player: str, seed: int) -> Examples:
    """Play an episode, and keep a few of its frames and all those at the cave's mouth."""
    crops, labels = zip(
        *((pooled_crop(frame), in_cave) for frame, in_cave in play(env, player, seed)), strict=True
    )
    in_cave = np.array(labels)
    spacing = np.where(in_cave, _STEPS_BETWEEN_KEPT_INSIDE[player], _STEPS_BETWEEN_KEPT_OUTSIDE)
    kept = near_the_mouth(in_cave) | (np.arange(len(in_cave)) % spacing == 0)
    return Examples(np.stack(crops), in_cave).only(kept)


def examples_of_demo(demo: Demo, seed: int) -> Examples:
    """Guess as the paper does: a frame of the first half is outside, and a late one is inside."""
    length = sum(1 for _ in demo.actions(on_problem=lambda _: None))  # steps() tells of damage.
    wanted = {}
    if length >= 2 * CAVE_FRAME_FROM_END:
        rng = np.random.default_rng([seed, zlib.crc32(demo.fingerprint.encode())])
        wanted[int(rng.integers(length // 2))] = False
        if demo.metadata.get("success") is not False:
            wanted[length - CAVE_FRAME_FROM_END] = True
    found = {
        step.index: pooled_crop(step.frame)
        for step in demo.steps()
        if step.index in wanted and not step.gui_open
    }
    crops = np.array(list(found.values()), np.uint8).reshape(-1, POOLED_PIXELS, POOLED_PIXELS, 3)
    return Examples(crops, np.array([wanted[index] for index in found], bool))


def without_spurious(episodes: list[Examples]) -> list[Examples]:
    """Drop each guess whose brightness lies beyond the median of the other class.

    The paper filters by the crop's mean too, with thresholds that it does not give.
    """
    brightness = [each.crops.mean(axis=(1, 2, 3)) for each in episodes]
    levels, in_cave = np.concatenate(brightness), np.concatenate([e.in_cave for e in episodes])
    if in_cave.all() or not in_cave.any():
        return episodes
    cave_level, outside_level = np.median(levels[in_cave]), np.median(levels[~in_cave])
    if cave_level >= outside_level:
        raise ValueError(
            "These recordings end no darker than they begin, so they do not seem to end in caves."
        )
    return [
        each.only(np.where(each.in_cave, level < outside_level, level > cave_level))
        for each, level in zip(episodes, brightness, strict=True)
    ]


def joined(episodes: list[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*episodes, strict=True)))
