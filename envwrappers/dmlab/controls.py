"""The common action as DeepMind Lab's seven integers."""

from __future__ import annotations

from envwrappers.actions import HOTBAR, Action
from envwrappers.camera import CarryingAxis, wrap_degrees
from envwrappers.mapping import ActionMapping, Binding, dropped

_YAW = "LOOK_LEFT_RIGHT_PIXELS_PER_FRAME"
_PITCH = "LOOK_DOWN_UP_PIXELS_PER_FRAME"  # Positive looks down, despite the name.
_STRAFE = "STRAFE_LEFT_RIGHT"
_MOVE = "MOVE_BACK_FORWARD"

# The engine declares this range and does not enforce it.
_MAX_LOOK_UNITS = 512
# A unit turns 0.0066 degrees per engine millisecond, and the engine's second has 960 of them.
_DEGREES_PER_UNIT = 0.0066 * 48
_ASKED_DEGREES_PER_UNIT = {
    "calibrated": {"pitch": _DEGREES_PER_UNIT, "yaw": _DEGREES_PER_UNIT},
    "paper": {"pitch": 1 / 2.78, "yaw": 1 / 4.75},  # ROCKET-2's Table 1.
}

_CALIBRATED = {
    "forward": Binding((f"{_MOVE} = 1",), "exact"),
    "back": Binding((f"{_MOVE} = -1",), "exact"),
    "left": Binding((f"{_STRAFE} = -1",), "exact"),
    "right": Binding((f"{_STRAFE} = 1",), "exact"),
    "jump": Binding(("JUMP",), "exact"),
    "attack": Binding(("FIRE",), "exact"),
    "sneak": Binding(("CROUCH",), "approximate", "crouches, and cancels a jump in the same step"),
    **{
        key: dropped("no counterpart")
        for key in (*HOTBAR, "ESC", "drop", "inventory", "pickItem", "sprint", "swapHands", "use")
    },
    "pitch": Binding((_PITCH,), "exact"),
    "yaw": Binding((_YAW,), "exact", "what exceeds 162 degrees goes into the next step"),
}
_PAPER = {
    **_CALIBRATED,
    "pitch": Binding((_PITCH,), "approximate", "2.78 units per degree, which turn 0.88 degrees"),
    "yaw": Binding((_YAW,), "approximate", "4.75 units per degree, which turn 1.50 degrees"),
}
_CAMERA_RESOLUTION = "0.317 degrees, with the remainder carried"
_STEP_LENGTH = "50 ms, as 3 frames at 60 frames per second"
MAPPINGS = {
    name: ActionMapping("DeepMind Lab", name, bindings, _CAMERA_RESOLUTION, _STEP_LENGTH)
    for name, bindings in (("calibrated", _CALIBRATED), ("paper", _PAPER))
}


class Controller:
    """Turns one episode's actions into values by the names of the engine's action spec."""

    def __init__(self, mapping: ActionMapping) -> None:
        self._degrees_per_unit = _ASKED_DEGREES_PER_UNIT[mapping.name]
        self._axes = {"pitch": CarryingAxis(), "yaw": CarryingAxis()}

    def translate(self, action: Action) -> dict[str, int]:
        pitch, yaw = action["camera"].tolist()
        # Without these bounds, one wild move would be paid off over many steps.
        pitch = max(-180.0, min(180.0, pitch))
        yaw = yaw if abs(yaw) <= 180.0 else wrap_degrees(yaw)
        return {
            _YAW: self._units("yaw", yaw),
            _PITCH: self._units("pitch", pitch),
            _STRAFE: action["right"] - action["left"],
            _MOVE: action["forward"] - action["back"],
            "FIRE": action["attack"],
            "JUMP": action["jump"],
            "CROUCH": action["sneak"],
        }

    def _units(self, axis: str, degrees: float) -> int:
        return self._axes[axis].units(degrees, self._degrees_per_unit[axis], _MAX_LOOK_UNITS)
