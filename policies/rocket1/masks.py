"""Gives ROCKET-1 its mask in every frame, from the engine or from SAM 2."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from envwrappers.base import Info, Observation
from envwrappers.current_mask import CurrentMask
from policies.base import Policy
from policies.prompting.segmenter import SEGMENTER_HUB_ID
from policies.relabelling.settings import SamSize
from policies.relabelling.tracker import Track, Tracker
from policies.rocket1.policy import Rocket1Policy

MaskSource = Literal["engine", "sam2"]


class GoalTracker:
    """A tracker for ``CurrentMask``. SAM 2 follows the goal's object from the goal's own view.

    It starts again whenever the goal changes, so over ``RenewGoal`` it is the paper's "+ track".
    """

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._goal: tuple[np.ndarray, ...] = ()
        self._track: Track | None = None

    def __call__(self, obs: Observation, info: Info, is_first: bool) -> np.ndarray:
        goal = view, mask = obs["goal_view"], obs["goal_mask"]
        is_same = self._goal and all(map(np.array_equal, goal, self._goal))
        if is_first or info.get("goal_found") or not is_same:
            self._goal = view.copy(), mask.copy()
            self._track = self._tracker.start(view, mask) if mask.any() else None
            if np.array_equal(view, obs["pov"]):
                return mask
        return mask if self._track is None else self._track.advance(obs["pov"])


def fresh_mask(obs: Observation, info: Info, is_first: bool) -> np.ndarray:
    """A tracker that tracks nothing: it gives a mask only where ``RenewGoal`` has just made one."""
    return obs["goal_mask"] * np.uint8(info.get("goal_found", False))


def describe_masks(source: MaskSource) -> str:
    origin = "the engine's exact one" if source == "engine" else "tracked from the goal by SAM 2"
    return f"ROCKET-1's mask in each frame is {origin}."


@functools.lru_cache(maxsize=1)
def shared_tracker(source: str, size: int, device: str) -> Tracker:
    """Load SAM 2 once for all of a process's environments."""
    return Tracker(source, size, device, "float32")


@dataclass(frozen=True)
class MaskSettings:
    """Where a ROCKET-1 gets the target's mask in each frame."""

    masks: MaskSource | None = None
    """By default the engine, where it knows the target, and otherwise SAM 2's tracking."""
    tracker: str = SEGMENTER_HUB_ID
    """The hub id or folder of the SAM 2 that tracks."""
    tracker_size: SamSize = 512
    """The side of the square that it sees, in pixels."""

    def source_for(self, policy: Policy | None, engine_knows_target: bool) -> MaskSource | None:
        """Return ``None`` for a player that needs no masks. Refuse settings that go unused."""
        changed = [
            "--" + each.name.replace("_", "-")
            for each in dataclasses.fields(self)
            if getattr(self, each.name) != each.default
        ]
        if not isinstance(policy, Rocket1Policy):
            if changed:
                raise ValueError(
                    f"Only ROCKET-1 needs a mask at each step. Leave out {changed[0]}."
                )
            return None
        source = self.masks or ("engine" if engine_knows_target else "sam2")
        if source == "engine" and not engine_knows_target:
            raise ValueError(
                "This engine gives no masks, or the goal is not its task's own. Use --masks sam2."
            )
        if source == "engine" and (unused := [flag for flag in changed if flag != "--masks"]):
            raise ValueError(f"{unused[0]} needs --masks sam2.")
        return source

    def wrap(self, env: gym.Env[Any, Any], source: MaskSource, device: str) -> gym.Env[Any, Any]:
        """For the engine's masks, the environment must be made with ``target_mask=True``."""
        if source == "engine":
            return CurrentMask(env)
        return CurrentMask(
            env, GoalTracker(shared_tracker(self.tracker, self.tracker_size, device))
        )
