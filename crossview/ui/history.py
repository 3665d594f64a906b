"""Keeps an episode's history on the disk, so that a long one takes no more memory."""

from __future__ import annotations

import os
import pickle
import struct
import tempfile
import weakref
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from crossview.ui import pictures
from envwrappers import Goal, Interaction
from envwrappers.demos import VideoWriter
from envwrappers.runtime.files import naming

Item = TypeVar("Item")

_SPAN = struct.Struct("<QQ")  # An item's length and offset.


class DiskList(Sequence[Item]):
    """A list that only grows. One thread may append while others read.

    Its files have no names, so no kill leaves them.

    >>> items = DiskList()
    >>> items.append({"step": 0}), items.append(None)
    (None, None)
    >>> list(items), items[-2], items[1:]
    ([{'step': 0}, None], {'step': 0}, [None])
    """

    def __init__(self) -> None:
        self._items = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._spans = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._length = self._end = 0
        for file in (self._items, self._spans):
            weakref.finalize(self, file.close)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        position = range(self._length)[index]
        if isinstance(position, range):
            return [self[each] for each in position]
        span = os.pread(self._spans.fileno(), _SPAN.size, position * _SPAN.size)
        return pickle.loads(os.pread(self._items.fileno(), *_SPAN.unpack(span)))

    def append(self, item: Item) -> None:
        packed = pickle.dumps(item)
        _write(self._items.fileno(), packed, self._end)
        _write(self._spans.fileno(), _SPAN.pack(len(packed), self._end), self._length * _SPAN.size)
        self._end += len(packed)
        self._length += 1


def _write(file: int, content: bytes, offset: int) -> None:
    with naming(Path(tempfile.gettempdir())):
        while content:  # As the disk fills, a write is cut short before one fails.
            written = os.pwrite(file, content, offset)
            content, offset = content[written:], offset + written


@dataclass(frozen=True)
class _Entry:
    jpeg: bytes
    packed_objects: bytes
    goal_number: int
    point: tuple[float, float] | None


class FrameHistory:
    """Every frame of an episode, for going back to one and for the video.

    Frames are the JPEGs that the page was sent. Object maps are exact.
    """

    def __init__(self) -> None:
        self._entries: DiskList[_Entry] = DiskList()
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
