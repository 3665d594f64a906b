"""The inference pipelines of the ROCKET-2 paper's Table 6, as stacks of wrappers."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Any, Self

import cv2
import gymnasium as gym
import numpy as np

from envwrappers import Goal, GoalNotFound, RenewGoal
from envwrappers.base import Info, Observation
from envwrappers.current_mask import CurrentMask
from policies.relabelling.tracker import Tracker
from policies.rocket1.masks import GoalTracker, fresh_mask

TABLE_6 = ("r1-3", "r1-30-track", "r2-60")

_NAME = re.compile(r"r(?P<rocket>[12])-(?P<every>[1-9]\d{0,5})(?P<track>-track)?")


@dataclass(frozen=True)
class Pipeline:
    """A ROCKET, whose target is pointed at and masked anew ``every`` so many steps."""

    rocket: int
    every: int
    tracks: bool = False

    @classmethod
    def named(cls, name: str) -> Self:
        """
        >>> str(Pipeline.named("r1-30-track"))
        'R1(30)+track'
        """
        match = _NAME.fullmatch(name.lower())
        if not match or (match["track"] and match["rocket"] == "2"):
            raise ValueError(
                f"A pipeline is r1-N, r1-N-track or r2-N, with N steps from one search to the "
                f"next, not {name!r}."
            )
        return cls(int(match["rocket"]), int(match["every"]), bool(match["track"]))

    def __str__(self) -> str:
        return f"R{self.rocket}({self.every})" + "+track" * self.tracks

    def describe(self, with_sam: bool) -> str:
        if self.tracks and not with_sam:
            return "ROCKET-1, with the engine's exact mask at every step in place of a tracker."
        mask = "SAM 2's mask" if with_sam else "the engine's exact mask"
        between = "SAM 2's tracking" if self.tracks else "no mask"
        rest = f", and {between} in between" if self.rocket == 1 else ""
        return f"ROCKET-{self.rocket}, with {mask} every {self.every} steps{rest}."

    def wrap(self, env: gym.Env[Any, Any], sam: Tracker | None) -> gym.Env[Any, Any]:
        """Take an environment with ``target_mask=True``. Without SAM 2, the masks are its own."""
        if self.tracks and sam is None:
            return CurrentMask(env)
        renewed = RenewGoal(env, functools.partial(_goal_in_view, sam), self.every)
        if self.rocket == 2:
            return renewed
        return CurrentMask(renewed, GoalTracker(sam) if sam and self.tracks else fresh_mask)


def box_of(mask: np.ndarray) -> np.ndarray:
    """Return (left, top, right, bottom) as fractions. It is an ideal pointer, in Molmo's place."""
    left, top, width, height = cv2.boundingRect(mask)
    return np.divide((left, top, left + width, top + height), mask.shape[::-1] * 2)


def _goal_in_view(sam: Tracker | None, obs: Observation, info: Info) -> Goal:
    mask = info["target_mask"]
    if sam and mask.any():
        mask = sam.outline(obs["pov"], box_of(mask))
    if not mask.any():
        raise GoalNotFound("The target is out of view, or SAM 2 did not mark it.")
    return Goal(obs["pov"], mask, info["interaction"])
