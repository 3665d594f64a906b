"""The control that shows how much of a game can be won without looking."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

import gymnasium as gym

from envwrappers.actions import Action
from envwrappers.base import Observation
from envwrappers.demos import Demo
from policies.selection import select_demos

REPLAY = "blind replay"


class BlindReplay:
    """Presses what one demonstration pressed, over and over, whatever it is shown."""

    def __init__(self, demo: Demo, env: gym.Env[Any, Any] | None = None) -> None:
        self._recorded = list(demo.actions())
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        self._actions = itertools.cycle(self._recorded)

    def act(self, obs: Observation) -> Action:
        return next(self._actions)


def first_demo(folder: Path) -> Demo:
    """Return the one that every learner gets."""
    return select_demos(folder).demos[0]
