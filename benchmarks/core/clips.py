"""Films an episode: the goal on the left, and the agent's view and predictions on the right."""

from __future__ import annotations

import io
from typing import Any

import cv2
import numpy as np
from PIL import Image

from envwrappers import Interaction
from envwrappers.actions import STEPS_PER_SECOND
from envwrappers.base import Observation
from envwrappers.goals import resize_mask

ABOUT_CLIPS = (
    "The goal view is on the left, with its mask outlined. On the right, the dot is the predicted "
    "point and the bar is the visibility score, for policies that give them."
)

_PANEL_SIZE = (320, 180)
_MAX_FRAMES = 300
_LAST_FRAME_MS = 1000
_WHITE, _BLACK, _MAGENTA = (255, 255, 255), (0, 0, 0), (255, 0, 170)


class ClipRecorder:
    """Collects frames, and skips more of them as an episode grows, so that memory is bounded."""

    def __init__(self) -> None:
        self._frames: list[np.ndarray] = []
        self._steps = 0
        self._steps_per_frame = 1

    def add(self, obs: Observation, inference: Any | None) -> None:
        """Add an observation, with the ``point`` and ``visibility`` that a policy gave for it."""
        if len(self._frames) == _MAX_FRAMES:
            self._frames = self._frames[::2]
            self._steps_per_frame *= 2
        if self._steps % self._steps_per_frame == 0:
            self._frames.append(self._draw(obs, inference))
        self._steps += 1

    def encode(self) -> bytes:
        """Return an animated WebP that plays at game speed."""
        first, *rest = map(Image.fromarray, self._finished_frames())
        frame_ms = self._steps_per_frame * 1000 // STEPS_PER_SECOND
        durations = [frame_ms] * len(rest) + [_LAST_FRAME_MS]
        encoded = io.BytesIO()
        first.save(
            encoded, "WEBP", save_all=True, append_images=rest, duration=durations, quality=55
        )
        return encoded.getvalue()

    def _draw(self, obs: Observation, inference: Any | None) -> np.ndarray:
        return draw_frame(obs, inference)

    def _finished_frames(self) -> list[np.ndarray]:
        return self._frames


def draw_frame(obs: Observation, inference: Any | None) -> np.ndarray:
    goal, view = panel_of(obs["goal_view"]), panel_of(obs["pov"])
    mask = resize_mask(obs["goal_mask"], *_PANEL_SIZE)
    goal[cv2.dilate(mask, np.ones((5, 5), np.uint8)) > mask] = _MAGENTA
    caption(goal, f"goal: {Interaction(int(obs['interaction'])).name.lower()}")
    if inference is None:
        caption(view, "agent")
    else:
        caption(view, f"agent   visibility {inference.visibility:.2f}")
        cv2.line(
            view, (0, 18), (round(float(inference.visibility) * view.shape[1]), 18), _MAGENTA, 2
        )
        if inference.visibility > 0.5:
            centre = (np.clip(inference.point, 0, 1) * _PANEL_SIZE).round().astype(int).tolist()
            cv2.circle(view, centre, 5, _WHITE, cv2.FILLED, cv2.LINE_AA)
            cv2.circle(view, centre, 3, _MAGENTA, cv2.FILLED, cv2.LINE_AA)
    return side_by_side(goal, view)


def panel_of(frame: np.ndarray) -> np.ndarray:
    return cv2.resize(frame, _PANEL_SIZE, interpolation=cv2.INTER_AREA)


def side_by_side(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    frame = np.hstack([left, right])
    frame[:, left.shape[1] : left.shape[1] + 2] = _BLACK
    return frame


def caption(panel: np.ndarray, text: str) -> None:
    panel[:18] //= 3
    cv2.putText(panel, text, (6, 13), cv2.FONT_HERSHEY_SIMPLEX, 0.42, _WHITE, 1, cv2.LINE_AA)
