"""Teaches an agent to look round before it goes for something that it is not sure of."""

from __future__ import annotations

import numpy as np

from envwrappers.actions import Action, noop_action
from envwrappers.codec import MAX_CAMERA_DEGREES

CIRCLE_STEPS = round(360 / MAX_CAMERA_DEGREES)


def turning_action() -> Action:
    """What every teacher does while its target is out of sight."""
    return noop_action() | {"camera": np.array([0, MAX_CAMERA_DEGREES], np.float32)}
