"""Keeps every frame of an episode on disk, for going back to one and for the video."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from crossview.ui import pictures
from crossview.ui.spool import Spool
from envwrappers import Goal, Interaction
from envwrappers.demos import VideoWriter


@dataclass(frozen=True)
class _Entry:
    jpeg: bytes
    packed_objects: bytes
    goal_number: int
    point: tuple[float, float] | None


class Reel:
    """Frames are the JPEGs that the page was sent. Object maps are exact."""

    def __init__(self) -> None:
        self._entries: Spool[_Entry] = Spool()
        self._goals: list[Goal] = []

    def __len__(self) -> int:
        return len(self._entries)

    def add(
        self, jpeg: bytes, objects: np.ndarray | None, goal: Goal, point: tuple[float, float] | None
    ) -> None:
        """Add a frame, with the goal that stood then and where the policy saw its object."""
        packed = b"" if objects is None else zlib.compress(objects.astype(np.uint16).tobytes(), 1)
        if not self._goals or goal is not self._goals[-1]:
            self._goals.append(goal)
        self._entries.append(_Entry(jpeg, packed, len(self._goals) - 1, point))

    def frame(self, step: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the view after so many steps, and its object map."""
        if not 0 <= step < len(self):
            raise ValueError(f"This episode has no step {step}.")
        entry = self._entries[step]
        view = pictures.from_jpeg(entry.jpeg)
        if not entry.packed_objects:
            return view, None
        numbers = zlib.decompress(entry.packed_objects)
        return view, np.frombuffer(numbers, np.uint16).reshape(view.shape[:2])

    def save_video(self, path: Path, on_frame: Callable[[int], None]) -> None:
        """Write the agent's view, with the goal beside it if there ever was one."""
        has_goal = any(goal.interaction is not Interaction.NONE for goal in self._goals)
        goal, panel = None, np.empty(0)
        with VideoWriter(path) as video:
            for step, entry in enumerate(self._entries):
                on_frame(step)
                view = pictures.from_jpeg(entry.jpeg)
                if entry.point:
                    centre = (np.clip(entry.point, 0, 1) * view.shape[1::-1]).astype(int).tolist()
                    cv2.circle(view, centre, 6, pictures.MARK_COLOUR, 2, cv2.LINE_AA)
                if self._goals[entry.goal_number] is not goal:
                    goal = self._goals[entry.goal_number]
                    panel = pictures.with_mask(goal.view, goal.mask)
                video.add(np.hstack([view, panel]) if has_goal else view)
