"""Actions as they would be in the mirror image of their scene."""

from __future__ import annotations

import numpy as np

from envwrappers.codec import BUTTON_GROUPS, CAMERA_BINS, DIGIT_SIZES
from policies.rocket2.network import EMBEDDED_BUTTONS

_SIDEWAYS_DIGIT = BUTTON_GROUPS.index(("left", "right"))
_SIDEWAYS_KEYS = [EMBEDDED_BUTTONS.index(key) for key in ("left", "right")]


def mirrored_vectors(vectors: np.ndarray) -> np.ndarray:
    """Take and return (..., 21), from ``action_vector``."""
    flipped = vectors.copy()
    flipped[..., _SIDEWAYS_KEYS] = vectors[..., _SIDEWAYS_KEYS[::-1]]
    flipped[..., -1] *= -1
    return flipped


def mirrored_classes(classes: np.ndarray) -> np.ndarray:
    """Take and return (..., 2), from ``encode_action``."""
    buttons, camera = np.moveaxis(classes, -1, 0)
    digits = list(np.unravel_index(buttons, DIGIT_SIZES))
    digits[_SIDEWAYS_DIGIT] = -digits[_SIDEWAYS_DIGIT] % 3  # Swaps 1 and 2, and leaves 0.
    pitch_bin, yaw_bin = np.divmod(camera, CAMERA_BINS)
    camera = CAMERA_BINS * pitch_bin + CAMERA_BINS - 1 - yaw_bin
    return np.stack([np.ravel_multi_index(digits, DIGIT_SIZES), camera], axis=-1)
