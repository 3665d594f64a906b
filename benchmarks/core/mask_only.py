"""A control that never sees a frame."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from envwrappers import Interaction, noop_action
from envwrappers.actions import Action
from envwrappers.base import Observation
from envwrappers.codec import MAX_CAMERA_DEGREES

_STEPS_PER_SLOT = 12
_SLOTS_TO_TRY = 3
_LOOK_UP_DEGREES = -22.0


@dataclass(frozen=True)
class Body:
    """What the script knows of an engine's camera and walk. Lengths are in blocks.

    Attributes:
        focal_length: (horizontal, vertical), as shares of the frame's width and height.
        overhang: how far below the ground an object's lowest pixels seem to lie.
        stand_off: how far from an object to stop and act.
        has_gun: it hunts from afar with what it holds, as in Doom's own levels.
    """

    focal_length: tuple[float, float]
    eye_height: float
    walk_per_step: float
    overhang: float
    stand_off: float
    has_gun: bool = False


DOOM_BODY = Body((0.375, 0.8), 41 / 48, 9.5 / 48, overhang=4 / 48, stand_off=70 / 48)
DOOM_LEVEL_BODY = replace(DOOM_BODY, walk_per_step=14.5 / 48, stand_off=256 / 48, has_gun=True)
MINETEST_BODY = Body((0.387, 0.688), 1.47, 0.2, overhang=0.0, stand_off=2.2)


class MaskOnlyScript:
    """Takes the goal's mask as drawn on its own first frame, and walks there blind.

    The mask's column gives a bearing, and its rows give a distance and the pitch to aim with.
    The interaction chooses the button, and without a gun it tries each hotbar item in turn. Its
    score is what a protocol gives away without any vision.
    """

    def __init__(self, body: Body = DOOM_BODY) -> None:
        self._body = body
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        self._has_plan = self._presses = False
        self._steps_there = 0

    def act(self, obs: Observation) -> Action:
        action = noop_action()
        if not obs["goal_mask"].any():
            return action
        if not self._has_plan:
            self._plan(obs["goal_mask"])
            self._has_plan = True

        move = self._turn_to_go.clip(-MAX_CAMERA_DEGREES, MAX_CAMERA_DEGREES)
        self._turn_to_go -= move
        action["camera"] = move.astype(np.float32)
        if self._turn_to_go.any():
            return action
        self._distance -= self._body.walk_per_step
        arrived = self._distance <= self._body.stand_off
        approaches = obs["interaction"] == Interaction.APPROACH
        strikes = obs["interaction"] in (Interaction.HUNT, Interaction.MINE)
        self._steps_there += arrived
        if self._body.has_gun:
            action["forward"] = int(not (strikes and arrived))
            if not approaches:  # Tapping keeps a gun true, and a held key opens nothing.
                self._presses = not self._presses
                action["attack" if strikes else "use"] = int(self._presses)
            return action
        # It waits long enough to try each item, and then presses on in case it stopped short.
        waits = 0 < self._steps_there <= _STEPS_PER_SLOT * _SLOTS_TO_TRY
        action["forward"] = int(approaches or not waits)
        if arrived and not approaches:
            action["attack" if strikes else "use"] = 1
            action[f"hotbar.{self._steps_there // _STEPS_PER_SLOT % _SLOTS_TO_TRY + 1}"] = 1
        return action

    def _plan(self, mask: np.ndarray) -> None:
        body, (height, width), (rows, columns) = self._body, mask.shape, np.nonzero(mask)
        bearing = math.atan(((columns.mean() + 0.5) / width - 0.5) / body.focal_length[0])
        slopes = ((rows + 0.5) / height - 0.5) / body.focal_length[1]  # Drop below the eye.
        if slopes.max() <= 0:  # Wholly above the horizon: take it for a block on a block.
            depth, pitch = (body.eye_height - 2) / min(slopes.min(), -1e-3), _LOOK_UP_DEGREES
        elif slopes.min() > 0.25 * slopes.max():  # Wholly below it, so low on the ground.
            drop = body.eye_height - body.overhang
            depth, pitch = drop / slopes.mean(), math.degrees(math.atan(drop / body.stand_off))
        else:
            depth, pitch = (body.eye_height + body.overhang) / slopes.max(), 0.0
        if body.has_gun:
            pitch = math.degrees(math.atan(slopes.mean()))
        self._distance = depth / math.cos(bearing)
        self._turn_to_go = np.array([pitch, math.degrees(bearing)])
