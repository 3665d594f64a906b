"""Tells the user what became of the goal that they gave."""

from __future__ import annotations

import io
import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from envwrappers.rollout import Observer, Rollout, Step
from envwrappers.runtime.files import write_atomically

GOAL_SUFFIX = ".goal.png"

_MAGENTA = (255, 0, 170)


class GoalLog(Observer):
    """Reports each search that finds nothing, and keeps a picture of the first goal found."""

    def __init__(self) -> None:
        self._picture: np.ndarray | None = None

    def on_reset(self, rollout: Rollout) -> None:
        self._add(rollout)

    def on_step(self, rollout: Rollout, step: Step) -> None:
        self._add(rollout)

    def _add(self, rollout: Rollout) -> None:
        obs, info, where = rollout.obs, rollout.info, f"Seed {rollout.seed}, step {rollout.steps}"
        if "goal_problem" in info:
            then = "The last goal stays." if obs["goal_mask"].any() else "There is no goal."
            print(f"{where}: {info['goal_problem']} {then}", file=sys.stderr, flush=True)
        elif info.get("goal_found") and self._picture is None:
            mask, self._picture = obs["goal_mask"], obs["goal_view"].copy()
            self._picture[cv2.dilate(mask, np.ones((5, 5), np.uint8)) > mask] = _MAGENTA

    def save_beside(self, video: Path) -> None:
        if self._picture is not None:
            file, encoded = video.with_suffix(GOAL_SUFFIX), io.BytesIO()
            Image.fromarray(self._picture).save(encoded, "PNG")
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, encoded.getvalue())
            print(f"Saved {file}")
