"""Keeps every frame of an episode on disk, for going back to one and for the video."""

from __future__ import annotations

import os
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from crossview.ui import pictures
from envwrappers import Goal, Interaction
from envwrappers.demos import VideoWriter


@dataclass(frozen=True)
class _Entry:
    offset: int
    jpeg_bytes: int
    objects_bytes: int
    goal: Goal
    point: tuple[float, float] | None


class Reel:
    """Frames are the JPEGs that the page was sent. Object maps are exact."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._entries: list[_Entry] = []

    def __len__(self) -> int:
        return len(self._entries)

    def add(
        self, jpeg: bytes, objects: np.ndarray | None, goal: Goal, point: tuple[float, float] | None
    ) -> None:
        """Add a frame, with the goal that stood then and where the policy saw its object."""
        packed = b"" if objects is None else zlib.compress(objects.astype(np.uint16).tobytes(), 1)
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(jpeg + packed)
        self._entries.append(_Entry(offset, len(jpeg), len(packed), goal, point))

    def frame(self, step: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the view after so many steps, and its object map."""
        if not 0 <= step < len(self):
            raise ValueError(f"This episode has no step {step}.")
        entry = self._entries[step]
        self._file.seek(entry.offset)
        view = pictures.from_jpeg(self._file.read(entry.jpeg_bytes))
        if not entry.objects_bytes:
            return view, None
        numbers = zlib.decompress(self._file.read(entry.objects_bytes))
        return view, np.frombuffer(numbers, np.uint16).reshape(view.shape[:2])

    def save_video(self, path: Path, on_frame: Callable[[int], None]) -> None:
        """Write the agent's view, with the goal beside it if there ever was one."""
        has_goal = any(x.goal.interaction is not Interaction.NONE for x in self._entries)
        goal, panel = None, np.empty(0)
        with VideoWriter(path) as video:
            for step, entry in enumerate(self._entries):
                on_frame(step)
                view, _ = self.frame(step)
                if entry.point:
                    centre = (np.clip(entry.point, 0, 1) * view.shape[1::-1]).astype(int).tolist()
                    cv2.circle(view, centre, 6, pictures.MARK_COLOUR, 2, cv2.LINE_AA)
                if entry.goal is not goal:
                    goal, panel = entry.goal, pictures.with_mask(entry.goal.view, entry.goal.mask)
                video.add(np.hstack([view, panel]) if has_goal else view)

    def close(self) -> None:
        self._file.close()
