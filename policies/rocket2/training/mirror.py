"""Flips clips left to right, which doubles the scenes at no cost."""

from __future__ import annotations

import numpy as np

from envwrappers.codec import BUTTON_GROUPS, CAMERA_BINS, DIGIT_SIZES
from policies.rocket2.network import EMBEDDED_BUTTONS

_SIDEWAYS_DIGIT = BUTTON_GROUPS.index(("left", "right"))
_SIDEWAYS_KEYS = [EMBEDDED_BUTTONS.index(key) for key in ("left", "right")]


def mirrored(rows: np.ndarray) -> np.ndarray:
    """Return ``labelled_image`` rows as they would be in the mirror image of their scene."""
    flipped = rows.copy()
    flipped["image"] = rows["image"][..., ::-1, :]
    for name in ("coverage", "landmarks"):
        flipped[name] = rows[name][..., ::-1]
    flipped["place"][..., [0, 2, 4]] = 1 - rows["place"][..., [0, 4, 2]]

    flipped["previous_action"][..., _SIDEWAYS_KEYS] = rows["previous_action"][
        ..., _SIDEWAYS_KEYS[::-1]
    ]
    flipped["previous_action"][..., -1] *= -1

    buttons, camera = np.moveaxis(rows["teacher_action"], -1, 0)
    digits = list(np.unravel_index(buttons, DIGIT_SIZES))
    digits[_SIDEWAYS_DIGIT] = -digits[_SIDEWAYS_DIGIT] % 3  # Swaps 1 and 2, and leaves 0.
    pitch_bin, yaw_bin = np.divmod(camera, CAMERA_BINS)
    flipped["teacher_action"][..., 0] = np.ravel_multi_index(digits, DIGIT_SIZES)
    flipped["teacher_action"][..., 1] = CAMERA_BINS * pitch_bin + CAMERA_BINS - 1 - yaw_bin
    return flipped
