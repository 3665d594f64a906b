"""Films an episode: the goal on the left, and the agent's view and predictions on the right."""

from __future__ import annotations

import bisect
import io
import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageSequence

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
_STEP_MS = 1000 // STEPS_PER_SECOND
_LAST_FRAME_MS = 1000
_MAX_JOINED_FRAMES = 120
_PANELS_IN_A_ROW = 4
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
        return _encoded(self._finished_frames(), self._steps_per_frame * _STEP_MS)

    def _draw(self, obs: Observation, inference: Any | None) -> np.ndarray:
        return draw_frame(obs, inference)

    def _finished_frames(self) -> list[np.ndarray]:
        return self._frames


def joined_clips(clips: Sequence[tuple[str, str, bytes]]) -> bytes:
    """Return one clip of the first's goal and then each one's view, all on the same clock.

    Args:
        clips: each with a name, and an outcome to show once it has ended.
    """
    films = [_decoded(clip) for _, _, clip in clips]
    length_ms = max(starts_ms[-1] for starts_ms, _ in films)
    frame_ms = _STEP_MS * max(1, math.ceil(length_ms / _STEP_MS / _MAX_JOINED_FRAMES))
    width, frames = _PANEL_SIZE[0], []
    for now_ms in range(0, length_ms + frame_ms, frame_ms):
        shown = [pictures[bisect.bisect(starts_ms, now_ms) - 1] for starts_ms, pictures in films]
        panels = [shown[0][:, :width], *(picture[:, width:].copy() for picture in shown)]
        for panel, (name, outcome, _), (starts_ms, _) in zip(panels[1:], clips, films, strict=True):
            panel[:18] = 0
            caption(panel, name[-24:] + f": {outcome}" * (now_ms >= starts_ms[-1]))
        across = min(len(panels), _PANELS_IN_A_ROW)
        panels += [np.zeros_like(panels[0])] * (-len(panels) % across)
        rows = range(0, len(panels), across)
        frames.append(np.vstack([np.hstack(panels[start : start + across]) for start in rows]))
    return _encoded(frames, frame_ms)


def _encoded(frames: Sequence[np.ndarray], frame_ms: int) -> bytes:
    first, *rest = map(Image.fromarray, frames)
    durations = [frame_ms] * len(rest) + [_LAST_FRAME_MS]
    encoded = io.BytesIO()
    first.save(encoded, "WEBP", save_all=True, append_images=rest, duration=durations, quality=55)
    return encoded.getvalue()


def _decoded(clip: bytes) -> tuple[list[int], list[np.ndarray]]:
    """Return when each frame begins, and the frames. WebP merges those that are the same."""
    starts_ms, pictures = [], []
    for frame in ImageSequence.Iterator(Image.open(io.BytesIO(clip))):
        pictures.append(np.array(frame.convert("RGB")))
        starts_ms.append(frame.info.get("timestamp", 0))
    stillness_ms = max(frame.info.get("duration", 0) - _LAST_FRAME_MS, 0)
    return [*starts_ms, starts_ms[-1] + stillness_ms], [*pictures, pictures[-1]]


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
