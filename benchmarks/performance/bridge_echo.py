"""The payload that ``bridge_overhead.py`` sends: what a MineRL step returns, with no game."""

from __future__ import annotations

from typing import Any

import numpy as np


class Driver:
    def __init__(self) -> None:
        # Upside down, like MineRL's frames, so that sending one includes straightening it.
        self._frame = np.random.RandomState(0).randint(0, 256, (360, 640, 3), np.uint8)[::-1]

    def step(self, action: dict[str, Any]) -> dict[str, Any]:
        pose = dict.fromkeys(("x", "y", "z", "pitch", "yaw"), 0.0)
        return {"pov": self._frame, "reward": 0.0, "done": False, "pose": pose}

    def close(self) -> None:
        """Do nothing: there is no game."""
