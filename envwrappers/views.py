"""Finds the object that a goal marks, by finding the frame of the episode that its view shows."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

import numpy as np

from envwrappers.goals import resize_mask

#: Takes a 0/1 mask on one frame, of any size, and returns the number of the object that it marks.
Identify = Callable[[np.ndarray], int | None]

#: Besides an episode's first frame and its task's goal view.
REMEMBERED_FRAMES = 128

_SAMPLES = (18, 32)  # Rows and columns.
_MAX_MEAN_DIFFERENCE = 4.0  # Of 255. Saving as JPEG stays under it.
_MIN_SHARE_OF_MASK = 0.25


class SeenViews:
    """The frames of one episode on which a goal may be drawn."""

    def __init__(self) -> None:
        self._opening: list[tuple[np.ndarray, Identify]] = []
        self._latest: deque[tuple[np.ndarray, Identify]] = deque(maxlen=REMEMBERED_FRAMES)

    def add(self, view: np.ndarray, identify: Identify | None, *, for_good: bool = False) -> None:
        if identify is not None:
            (self._opening if for_good else self._latest).append((_sampled(view), identify))

    def marked_object(self, view: np.ndarray, mask: np.ndarray) -> int | None:
        """Return its number, or ``None`` for an unknown view or a mask on nothing."""
        if not (seen := [*reversed(self._latest), *self._opening]):
            return None
        samples = np.stack([each for each, _ in seen]).astype(np.int16)
        differences = np.abs(samples - _sampled(view)).mean((1, 2, 3))
        closest = int(differences.argmin())
        return seen[closest][1](mask) if differences[closest] <= _MAX_MEAN_DIFFERENCE else None


def marked_number(object_map: np.ndarray, mask: np.ndarray) -> int | None:
    """Return the object that best overlaps a mask, if it fills a fair part of it.

    >>> marked_number(np.array([[0, 1, 2, 2]]), np.array([[0, 1, 1, 1]]))
    2
    >>> marked_number(np.array([[0, 0, 0, 0, 3]]), np.array([[1, 1, 1, 1, 1]])) is None
    True
    """
    marked = resize_mask(mask, *object_map.shape[::-1]) > 0
    inside = np.bincount(object_map[marked], minlength=2)
    inside[0] = 0
    number = int(inside.argmax())
    return number if inside[number] >= max(_MIN_SHARE_OF_MASK * marked.sum(), 1) else None


def _sampled(view: np.ndarray) -> np.ndarray:
    rows, columns = (
        max(side // count, 1) for side, count in zip(view.shape, _SAMPLES, strict=False)
    )
    return view[rows // 2 :: rows, columns // 2 :: columns].copy()
