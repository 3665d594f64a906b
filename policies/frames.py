"""Checks and resizes stacks of RGB frames."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import ArrayLike


def checked_frames(frames: ArrayLike, *leading_axes: str) -> np.ndarray:
    """Return the frames as an array, or raise ``ValueError`` unless they are uint8 RGB."""
    array = np.asarray(frames)
    shaped = array.ndim == len(leading_axes) + 3 and array.shape[-1] == 3
    if array.dtype != np.uint8 or not shaped or 0 in array.shape[-3:]:
        axes = ", ".join((*leading_axes, "height", "width", "3"))
        raise ValueError(f"Frames are uint8 RGB, ({axes}); got {array.dtype} {array.shape}.")
    return array


def resize_frames(frames: np.ndarray, size: tuple[int, int], antialias: bool) -> np.ndarray:
    """Return a new array: (..., height, width, 3) stretched to ``size``, which is (width, height).

    Without antialiasing this is the bilinear filter that the released models were trained with.
    """
    width, height = size
    interpolation = cv2.INTER_AREA if antialias else cv2.INTER_LINEAR
    resized = np.empty((*frames.shape[:-3], height, width, 3), np.uint8)
    for index in np.ndindex(frames.shape[:-3]):
        resized[index] = cv2.resize(frames[index], size, interpolation=interpolation)
    return resized
