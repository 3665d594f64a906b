"""What a user's task sees of its engine, and may do in it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from envwrappers.actions import Action, complete_action, noop_action
from envwrappers.base import CrossViewEnv, Frame


class Scene:
    """One episode's state. An engine may offer more in a subclass, its ``scene_class``.

    Attributes:
        env: the engine's adapter.
        rng: a generator that the episode's seed decides.
        frame: the engine's latest report, with its own ``reward``, ``success`` and ``failure``.
        action: the agent's latest.
        steps: those that the agent has taken.
    """

    def __init__(
        self, env: CrossViewEnv, frame: Frame, seed: int, advance: Callable[[Action], Frame]
    ) -> None:
        self.env, self.frame, self.seed, self._advance = env, frame, seed, advance
        self.rng = np.random.default_rng(seed)
        self.action, self.steps = noop_action(), 0
        self.is_under_way = False

    @property
    def pov(self) -> np.ndarray:
        """A copy of what the player sees, at the size that the engine draws."""
        return np.array(self.frame.pov)

    @property
    def info(self) -> Mapping[str, Any]:
        return self.frame.info

    @property
    def pose(self) -> Mapping[str, float]:
        """``x``, ``y``, ``z``, ``pitch`` and ``yaw``, where the engine tells."""
        return self.info["pose"]

    def act(self, action: Mapping[str, Any], steps: int = 1) -> None:
        """Play before the episode begins. These steps are not counted, judged or recorded."""
        if self.is_under_way:
            raise ValueError("Only setup and goal may move the player or let time pass.")
        for _ in range(steps):
            self.frame = self._advance(complete_action(action))
            if self.frame.game_over:
                raise ValueError("The game ended while its scene was being set up.")
