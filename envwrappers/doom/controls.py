"""The common action as ViZDoom's buttons."""

from __future__ import annotations

import vizdoom as vzd

from envwrappers.actions import HOTBAR, STEPS_PER_SECOND, Action
from envwrappers.camera import CarryingAxis, wrap_degrees
from envwrappers.mapping import ActionMapping, Binding, dropped

TICS_PER_SECOND = 35
_DEGREES_PER_UNIT = 360 / 65536
_MAX_PITCH_MOVE_DEGREES = 90.0  # Covers Doom's whole range; 180 would mean "centre the view".

_CALIBRATED = {
    "forward": Binding(("MOVE_FORWARD",), "exact"),
    "back": Binding(("MOVE_BACKWARD",), "exact"),
    "left": Binding(("MOVE_LEFT",), "exact"),
    "right": Binding(("MOVE_RIGHT",), "exact"),
    "jump": Binding(("JUMP",), "exact"),
    "attack": Binding(("ATTACK",), "exact"),
    "use": Binding(("USE", "ALTATTACK"), "approximate", "doors and switches, and the held item"),
    "sneak": Binding(("CROUCH",), "approximate", "halves the eye height"),
    "sprint": Binding(("SPEED",), "approximate", "doubles the speed in stock scenarios"),
    **{
        key: Binding((f"SELECT_WEAPON{slot}",), "approximate", "ignored when the slot is empty")
        for slot, key in enumerate(HOTBAR, 1)
    },
    **{
        key: dropped("no counterpart")
        for key in ("ESC", "drop", "inventory", "pickItem", "swapHands")
    },
    "pitch": Binding(("LOOK_UP_DOWN_DELTA",), "approximate", "stops 32 degrees up and 56 down"),
    "yaw": Binding(("TURN_LEFT_RIGHT_DELTA",), "exact"),
}
_CAMERA_RESOLUTION = "0.0055 degrees, with the remainder carried"
_STEP_LENGTH = "50 ms, as 2, 2, 2 and 1 tics in turn"
_PAPER = {**_CALIBRATED, "pitch": dropped("masked in ROCKET-2's Table 1")}
MAPPINGS = {
    name: ActionMapping("Doom", name, bindings, _CAMERA_RESOLUTION, _STEP_LENGTH)
    for name, bindings in (("calibrated", _CALIBRATED), ("paper", _PAPER))
}


class Controller:
    """Turns each step's action into button values and a number of tics."""

    def __init__(self, mapping: ActionMapping) -> None:
        self._inputs = [
            (control, name)
            for control, binding in mapping.bindings.items()
            for name in binding.native
        ]
        self.buttons = [getattr(vzd.Button, name) for _, name in self._inputs]
        self.reset()

    def reset(self) -> None:
        self._steps = 0
        self._axes = {"pitch": CarryingAxis(), "yaw": CarryingAxis()}

    def translate(self, action: Action) -> tuple[list[float], int]:
        """Return a value for each of ``buttons``, and the tics to hold them."""
        tics = tics_after(self._steps + 1) - tics_after(self._steps)
        self._steps += 1
        pitch, yaw = action["camera"].tolist()
        pitch = max(-_MAX_PITCH_MOVE_DEGREES, min(_MAX_PITCH_MOVE_DEGREES, pitch))
        values = {
            **action,
            "pitch": self._degrees_per_tic("pitch", -pitch, tics),  # Doom's positive is up.
            "yaw": self._degrees_per_tic("yaw", wrap_degrees(yaw), tics),
        }
        return [float(values[control]) for control, _ in self._inputs], tics

    def _degrees_per_tic(self, axis: str, degrees: float, tics: int) -> float:
        units = self._axes[axis].units(degrees, tics * _DEGREES_PER_UNIT)
        # The engine floors, so aim inside the unit and not at its edge.
        return (units + 0.25) * _DEGREES_PER_UNIT if units else 0.0


def tics_after(steps: int) -> int:
    """Return the tics that have run after some steps: 2, 2, 2, 1 make four steps of 50 ms.

    >>> [tics_after(steps) for steps in (1, 2, 3, 4, 20)]
    [2, 4, 6, 7, 35]
    """
    return -(-steps * TICS_PER_SECOND // STEPS_PER_SECOND)
