"""Finds where to prompt for an object whose place is known, and which need not be at the crosshair.

In a Doom level, shots find their own height, and an item that is reached lies below the view.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from envwrappers.demos.step_events import CENTRE, StepEvents

# Doom's camera, with lengths in blocks of 48 units, and focal lengths in widths and heights.
_EYE_BLOCKS = 41 / 48
_FOCAL_WIDTHS, _FOCAL_HEIGHTS = 3 / 8, 4 / 5
# A medikit is 19 units high, and a barrel 32.
_AIM_BLOCKS, _AIM_BLOCKS_AT_PREY = 8 / 48, 22 / 48
# The (radius, height) of an item, a barrel, a monster and a tree, and how far sprites overhang.
_SIZES_BLOCKS = np.array([(14, 22), (18, 44), (24, 64), (50, 120)]) / 48
_OVERHANG_BLOCKS = 4 / 48
_MARGIN = 0.1
# The weapon widens from its tip to the frame's foot, and its flash covers what is aimed at.
_WEAPON_TOP, _WEAPON_HALF_WIDTHS = 0.63, (0.03, 0.14)
_FLASH_STEPS = 10


@dataclass(frozen=True)
class Aim:
    """A point on the object, as (x, y) fractions of one step's frame.

    Attributes:
        boxes: (left, top, right, bottom) of things of several sizes there, if its place is known.
    """

    step: int
    point: tuple[float, float] = CENTRE
    boxes: tuple[tuple[float, ...], ...] = ()


def aim_at(
    place: tuple[float, float, float], is_prey: bool, history: Sequence[StepEvents], steps: range
) -> Aim | None:
    """Return the last of the steps that has a clear view of what stands at the place."""
    for step in reversed(steps):
        now = history[step]
        if now.position is None or now.facing is None:
            continue
        pitch, yaw = map(math.radians, now.facing)
        east, north, up = (there - here for there, here in zip(place, now.position, strict=True))
        if (depth := east * math.cos(yaw) - north * math.sin(yaw)) <= 0:
            continue
        right = -east * math.sin(yaw) - north * math.cos(yaw)
        across, upward = _FOCAL_WIDTHS / depth, _FOCAL_HEIGHTS / depth
        foot = 0.5 + upward * (_EYE_BLOCKS - up) - _FOCAL_HEIGHTS * math.tan(pitch)
        x = 0.5 + across * right
        y = foot - upward * (_AIM_BLOCKS_AT_PREY if is_prey else _AIM_BLOCKS)
        is_in_view = all(_MARGIN < each < 1 - _MARGIN for each in (x, y))
        is_covered = abs(x - 0.5) < np.interp(y, (_WEAPON_TOP, 1), _WEAPON_HALF_WIDTHS, left=0)
        is_dazzled = any(each.attacks for each in history[max(step - _FLASH_STEPS, 0) : step])
        if is_in_view and not (is_covered or is_dazzled):
            boxes = [
                (x - half_width, foot - height, x + half_width, foot + upward * _OVERHANG_BLOCKS)
                for half_width, height in (_SIZES_BLOCKS * (across, upward)).tolist()
            ]
            return Aim(step, (x, y), tuple(boxes))
    return None
