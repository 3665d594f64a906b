"""Goals: a camera view, a mask on it, and what to do to the masked object."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image


class Interaction(IntEnum):
    """What to do to the masked object."""

    NONE = 0
    HUNT = 1
    MINE = 2
    USE = 3
    CRAFT = 4
    SWITCH = 5
    APPROACH = 6


@dataclass(frozen=True, eq=False, init=False)
class Goal:
    """An object marked in any camera view.

    Args:
        view: uint8 RGB or RGBA, (height, width, channels), of any size.
        mask: boolean, 0/1 or 0/255, with the view's height and width.
        interaction: an ``Interaction``, its number or its name.

    >>> goal = Goal(np.zeros((2, 3, 3), np.uint8), [[0, 255, 0], [0, 0, 0]], "hunt")
    >>> goal.mask.tolist(), goal.interaction.name
    ([[0, 1, 0], [0, 0, 0]], 'HUNT')
    """

    view: np.ndarray
    mask: np.ndarray
    interaction: Interaction

    def __init__(self, view: ArrayLike, mask: ArrayLike, interaction: int | str) -> None:
        object.__setattr__(self, "view", _rgb_view(view))
        object.__setattr__(self, "mask", binary_mask(mask))
        object.__setattr__(self, "interaction", as_interaction(interaction))
        if self.mask.shape != self.view.shape[:2]:
            raise ValueError(
                f"The mask does not fit its view: its (height, width) is {self.mask.shape}, "
                f"and the view's is {self.view.shape[:2]}."
            )
        if self.interaction is not Interaction.NONE and not self.mask.any():
            raise ValueError(
                f"The mask is empty, so {self.interaction.name} has no object. "
                "Mark one, or use Interaction.NONE."
            )

    @classmethod
    def none(cls, width: int, height: int) -> Goal:
        """Return "no goal": a black view and an empty mask."""
        view = np.zeros((height, width, 3), np.uint8)
        return cls(view, view[..., 0], Interaction.NONE)

    def resized(self, width: int, height: int) -> Goal:
        """Stretch the goal to another size."""
        if self.mask.shape == (height, width):
            return self
        view = cv2.resize(self.view, (width, height), interpolation=cv2.INTER_AREA)
        return Goal(view, resize_mask(self.mask, width, height), self.interaction)


def resize_mask(mask: np.ndarray, width: int, height: int) -> np.ndarray:
    """Stretch a 0/1 mask. It never vanishes, however small it gets."""
    # OpenCV's area filter skips pixels when one side grows while the other shrinks.
    image = Image.fromarray(mask.astype(np.float32))
    coverage = np.asarray(image.resize((width, height), Image.Resampling.BOX))
    return (coverage > coverage.max() / 2).astype(np.uint8)


def mask_iou(mask: np.ndarray, other: np.ndarray) -> float:
    """Return the intersection over the union, which is 0 for two empty masks.

    >>> mask_iou(np.array([1, 1, 0, 0]), np.array([0, 1, 1, 1]))
    0.25
    """
    return float(np.logical_and(mask, other).sum() / max(np.logical_or(mask, other).sum(), 1))


def as_interaction(value: Any) -> Interaction:
    """Return the ``Interaction`` with this number or name."""
    try:
        if isinstance(value, str):
            return Interaction[value.strip().upper()]
        return Interaction(np.asarray(value).item())
    except (KeyError, ValueError):
        choices = ", ".join(f"{member.name} ({member.value})" for member in Interaction)
        raise ValueError(f"Unknown interaction {value!r}; choose from {choices}.") from None


def binary_mask(mask: ArrayLike) -> np.ndarray:
    """Return a boolean, 0/1 or 0/255 mask as a new uint8 (height, width) array of 0 and 1."""
    values = np.asarray(mask)
    if values.ndim == 3 and values.shape[2] in (1, 3) and (values == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim != 2 or values.dtype.kind not in "buif":
        raise ValueError(
            f"A mask is a (height, width) array of numbers; got {values.dtype} {values.shape}."
        )
    marked = values != 0
    levels = np.unique(values[marked]).tolist()
    if levels not in ([], [1], [255]):
        raise ValueError(
            f"A mask is boolean, 0/1 or 0/255, but this one holds {levels[:5]}. "
            "Threshold it first, for example mask > 127."
        )
    return marked.astype(np.uint8)


def _rgb_view(view: ArrayLike) -> np.ndarray:
    pixels = np.asarray(view)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (3, 4):
        raise ValueError(
            f"A goal's view is uint8 RGB, (height, width, 3); got {pixels.dtype} {pixels.shape}."
        )
    if pixels.size == 0:
        raise ValueError(f"A goal's view has no pixels: its shape is {pixels.shape}.")
    return pixels[..., :3].copy()
