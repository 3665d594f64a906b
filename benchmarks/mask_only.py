"""A control that never sees a frame."""

from __future__ import annotations

import math

import numpy as np

from envwrappers import Interaction, noop_action
from envwrappers.actions import Action
from envwrappers.base import Observation
from envwrappers.codec import MAX_CAMERA_DEGREES

# The Doom tasks' camera and walk. Focal lengths are shares of the frame's width and height.
_FOCAL_WIDTHS, _FOCAL_HEIGHTS = 0.375, 0.8
_EYE_HEIGHT_UNITS = 41
_WALK_UNITS_PER_STEP = 9.5
_SPRITE_OVERHANG_UNITS = 4
_STAND_OFF_UNITS = 70
_PRESS_WITHIN_UNITS = 140
_LOOK_UP_DEGREES = -22.0
_STEPS_PER_SLOT = 12
_SLOTS_TO_TRY = 3


class MaskOnlyScript:
    """Takes the goal's mask as drawn on its own first frame, and walks there blind.

    The mask's column gives a bearing, and its rows give a distance and the pitch to aim with.
    The interaction chooses the button, and it tries each hotbar item in turn. Its score is what
    a protocol gives away without any vision.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        self._steps = 0

    def act(self, obs: Observation) -> Action:
        action = noop_action()
        if not obs["goal_mask"].any():
            return action
        if self._steps == 0:
            self._plan(obs["goal_mask"])
        self._steps += 1

        move = self._turn_to_go.clip(-MAX_CAMERA_DEGREES, MAX_CAMERA_DEGREES)
        self._turn_to_go -= move
        action["camera"] = move.astype(np.float32)
        if self._turn_to_go.any():
            return action
        # Something upright stops the walk by itself, but something flat would be overrun.
        if not self._is_flat or self._distance_units > _STAND_OFF_UNITS:
            action["forward"] = 1
            self._distance_units -= _WALK_UNITS_PER_STEP
        if self._distance_units <= (_STAND_OFF_UNITS if self._is_flat else _PRESS_WITHIN_UNITS):
            strikes = obs["interaction"] in (Interaction.HUNT, Interaction.MINE)
            action["attack" if strikes else "use"] = 1
            action[f"hotbar.{self._steps // _STEPS_PER_SLOT % _SLOTS_TO_TRY + 1}"] = 1
        return action

    def _plan(self, mask: np.ndarray) -> None:
        height, width = mask.shape
        rows, columns = np.nonzero(mask)
        bearing = math.atan(((columns.mean() + 0.5) / width - 0.5) / _FOCAL_WIDTHS)
        slopes = ((rows + 0.5) / height - 0.5) / _FOCAL_HEIGHTS  # Drop below the eye, per unit.
        self._is_flat = False
        if slopes.max() <= 0:  # Wholly above the horizon, which tells no distance.
            depth, pitch = 0.0, _LOOK_UP_DEGREES
        elif slopes.min() > 0.25 * slopes.max():
            self._is_flat = True
            drop = _EYE_HEIGHT_UNITS - _SPRITE_OVERHANG_UNITS
            depth, pitch = drop / slopes.mean(), math.degrees(math.atan(drop / _STAND_OFF_UNITS))
        else:
            depth, pitch = (_EYE_HEIGHT_UNITS + _SPRITE_OVERHANG_UNITS) / slopes.max(), 0.0
        self._distance_units = depth / math.cos(bearing)
        self._turn_to_go = np.array([pitch, math.degrees(bearing)])
