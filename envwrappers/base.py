"""What every engine adapter shares: the spaces, the goal and rendering."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from envwrappers.actions import STEPS_PER_SECOND, Action, make_action_space
from envwrappers.goals import Goal, Interaction

Observation = dict[str, Any]
Info = dict[str, Any]

DEFAULT_RESOLUTION = (640, 360)
MAX_SIDE_PIXELS = 4096


class CrossViewEnv(gym.Env[Observation, Action]):
    """Base class of the adapters. A subclass passes each new frame to ``_observe``."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": STEPS_PER_SECOND}  # noqa: RUF012

    def __init__(self, resolution: tuple[int, int], render_mode: str | None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode is None or 'rgb_array', not {render_mode!r}.")
        self.resolution = width, height = checked_resolution(resolution)
        self.render_mode = render_mode
        self.action_space = make_action_space()
        self.observation_space = spaces.Dict(
            pov=spaces.Box(0, 255, (height, width, 3), np.uint8),
            goal_view=spaces.Box(0, 255, (height, width, 3), np.uint8),
            goal_mask=spaces.Box(0, 1, (height, width), np.uint8),
            interaction=spaces.Discrete(len(Interaction)),
        )
        self._goal = Goal.none(width, height)
        self._pov: np.ndarray | None = None

    @property
    def goal(self) -> Goal:
        """The current goal, at the environment's resolution."""
        return self._goal

    def set_goal(self, goal: Goal | None) -> None:
        """Show this goal from the next observation on; ``None`` clears it.

        A task's judge is not affected.
        """
        if goal is None:
            goal = Goal.none(*self.resolution)
        if not isinstance(goal, Goal):
            raise ValueError(f"Expected Goal(view, mask, interaction), not {type(goal).__name__}.")
        self._goal = goal.resized(*self.resolution)

    def render(self) -> Any:
        """Return the latest frame when ``render_mode`` is ``"rgb_array"``."""
        if self.render_mode is None or self._pov is None:
            return None
        return self._pov.copy()

    def _observe(self, pov: np.ndarray) -> Observation:
        self._pov = pov
        return {
            "pov": pov.copy(),
            "goal_view": self._goal.view.copy(),
            "goal_mask": self._goal.mask.copy(),
            "interaction": np.int64(self._goal.interaction),
        }


def checked_resolution(resolution: Any) -> tuple[int, int]:
    """Return (width, height) as plain integers, or raise ``ValueError``."""
    sides = np.asarray(resolution)
    if sides.shape != (2,) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise ValueError(f"resolution is (width, height) in whole pixels, not {resolution!r}.")
    if sides.max() > MAX_SIDE_PIXELS:
        raise ValueError(f"resolution {resolution!r} has a side over {MAX_SIDE_PIXELS} pixels.")
    return int(sides[0]), int(sides[1])
