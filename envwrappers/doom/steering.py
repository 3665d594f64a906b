"""How the teachers of goals turn and walk. They do it alike, so that one network can learn both."""

from __future__ import annotations

import numpy as np

from envwrappers.codec import MAX_CAMERA_DEGREES

WALK_WITHIN_DEGREES = 30

_CAMERA_GAIN = 0.6
_HALF_VIEW_DEGREES = 60  # A little past the screen's edge, which a wide object still crosses.


def camera_move(bearing_degrees: float, pitch_error_degrees: float) -> np.ndarray:
    # With the target out of sight it always turns right: a learner cannot know the short way.
    in_sight = abs(bearing_degrees) < _HALF_VIEW_DEGREES
    yaw = _CAMERA_GAIN * bearing_degrees if in_sight else MAX_CAMERA_DEGREES
    camera = np.array([_CAMERA_GAIN * pitch_error_degrees, yaw], np.float32)
    return camera.clip(-MAX_CAMERA_DEGREES, MAX_CAMERA_DEGREES)


def walking_keys(bearing_degrees: float) -> dict[str, int]:
    """Return the keys that walk in a direction without turning.

    >>> [key for key, down in walking_keys(45).items() if down]
    ['forward', 'right']
    """
    return {
        "forward": int(abs(bearing_degrees) < 62),
        "back": int(abs(bearing_degrees) > 118),
        "right": int(18 < bearing_degrees < 162),
        "left": int(-162 < bearing_degrees < -18),
    }
