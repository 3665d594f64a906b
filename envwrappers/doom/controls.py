"""The common action as ViZDoom's buttons."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import vizdoom as vzd

from envwrappers.actions import HOTBAR, STEPS_PER_SECOND, Action
from envwrappers.camera import CarryingAxis, wrap_degrees
from envwrappers.doom.arguments import is_switched_on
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

# What a scenario may offer in place of the mouse: the keys for a positive and a negative move,
# and the units that they turn a tic: at first, then when held, and held with SPEED.
_CAMERA_KEYS = {
    "yaw": (("TURN_RIGHT", "TURN_LEFT"), (320, 640, 1280)),
    "pitch": (("LOOK_DOWN", "LOOK_UP"), (450, 450, 512)),
}
_SLOW_TURN_TICS = 5
_LONGEST_STEP_TICS = 2
# And in place of the walking keys: an axis, with its value for a walk and for a run.
_WALKING_AXES = {
    "forward": ("MOVE_FORWARD_BACKWARD_DELTA", (25, 50)),
    "back": ("MOVE_FORWARD_BACKWARD_DELTA", (-25, -50)),
    "right": ("MOVE_LEFT_RIGHT_DELTA", (24, 40)),
    "left": ("MOVE_LEFT_RIGHT_DELTA", (-24, -40)),
}


def controller_for(
    mapping: ActionMapping, controls: str, game: vzd.DoomGame | None = None
) -> Controller:
    """Return a controller of every key, or of only the buttons of a scenario's game.

    A game that lists no buttons, as a bare WAD does not, forbids none.
    """
    if controls not in ("all", "scenario"):
        raise ValueError(f"controls is 'all' or 'scenario', not {controls!r}.")
    if game is None:
        if controls == "scenario":
            raise ValueError("controls='scenario' needs a scenario or an engine.")
        return Controller(mapping)
    bindings, limits = dict(mapping.bindings), None
    if controls == "scenario":
        limits = {x.name: game.get_button_max_value(x) for x in game.get_available_buttons()}
    if limits:
        bindings = {name: _within(limits, name, each) for name, each in bindings.items()}
    if always_runs := is_switched_on(game, "cl_run"):  # SPEED would then slow the player down.
        bindings["sprint"] = dropped("the scenario always runs")
    return Controller(replace(mapping, bindings=bindings), limits, always_runs)


def _within(limits: Mapping[str, float], control: str, binding: Binding) -> Binding:
    """Return what is left of a binding among a scenario's buttons."""
    if not binding.native:
        return binding
    if native := tuple(name for name in binding.native if name in limits):
        if control in _CAMERA_KEYS and (limit := limits[native[0]]):
            return Binding(native, "approximate", f"at most {limit:g} degrees a tic")
        return replace(binding, native=native)
    if control in _CAMERA_KEYS:
        if keys := tuple(name for name in _CAMERA_KEYS[control][0] if name in limits):
            return Binding(keys, "approximate", "held for whole steps, at the keys' own rate")
    elif control in _WALKING_AXES and (axis := _WALKING_AXES[control][0]) in limits:
        return Binding((axis,), "approximate", "at the key's pace, within the scenario's limit")
    return dropped("not among the scenario's buttons")


class Controller:
    """Turns each step's action into button values and a number of tics.

    Args:
        limits: a scenario's own buttons, each with its largest value or 0. Without them, keys act
            even where a map forbids jumping, crouching or looking up.
    """

    def __init__(
        self,
        mapping: ActionMapping,
        limits: Mapping[str, float] | None = None,
        always_runs: bool = False,
    ) -> None:
        self.mapping = mapping
        self._limits = limits
        self._always_runs = always_runs
        self._inputs = [
            (control, name)
            for control, binding in mapping.bindings.items()
            for name in binding.native
        ]
        # A level may try a turn, to see whether the player can move yet.
        self._names = list(dict.fromkeys([*(x for _, x in self._inputs), "TURN_LEFT_RIGHT_DELTA"]))
        self.buttons = [getattr(vzd.Button, name) for name in self._names]
        self.reset()

    def configure(self, game: vzd.DoomGame) -> None:
        """Give a game that has not started these buttons, in place of its own."""
        game.set_available_buttons(self.buttons)
        for button in self.buttons:
            game.set_button_max_value(button, (self._limits or {}).get(button.name, 0))
        game.add_game_args("+freelook 1")
        if self._limits is None:
            game.add_game_args("+sv_jump 2 +sv_crouch 2 +sv_freelook 2")  # 2 is "allowed".

    def reset(self) -> None:
        self._steps = 0
        self._axes = {"pitch": CarryingAxis(), "yaw": CarryingAxis()}
        self._keys = {axis: _CameraKeys(*keys) for axis, keys in _CAMERA_KEYS.items()}

    def translate(self, action: Action) -> tuple[list[float], int]:
        """Return a value for each of ``buttons``, and the tics to hold them."""
        tics = tics_after(self._steps + 1) - tics_after(self._steps)
        self._steps += 1
        pitch, yaw = action["camera"].tolist()
        pitch = max(-_MAX_PITCH_MOVE_DEGREES, min(_MAX_PITCH_MOVE_DEGREES, pitch))
        yaw = wrap_degrees(yaw)
        wanted = {
            **action,
            "pitch": self._degrees_per_tic("pitch", -pitch, tics),  # Doom's positive is up.
            "yaw": self._degrees_per_tic("yaw", yaw, tics),
        }
        values = dict.fromkeys(self._names, 0.0)
        is_running = self._always_runs or (bool(action["sprint"]) and "SPEED" in values)
        for control, name in self._inputs:
            if control in _WALKING_AXES and name.endswith("_DELTA"):
                values[name] += wanted[control] * _WALKING_AXES[control][1][is_running]
            elif control not in _CAMERA_KEYS or name.endswith("_DELTA"):
                values[name] = float(wanted[control])
        for keys, degrees in ((self._keys["pitch"], pitch), (self._keys["yaw"], yaw)):
            if keys.names[degrees < 0] in values:
                values[keys.names[degrees < 0]] = float(keys.are_pressed(degrees, tics, is_running))
        return list(values.values()), tics

    def _degrees_per_tic(self, axis: str, degrees: float, tics: int) -> float:
        units = self._axes[axis].units(degrees, tics * _DEGREES_PER_UNIT)
        # The engine floors, so aim inside the unit and not at its edge.
        return (units + 0.25) * _DEGREES_PER_UNIT if units else 0.0


class _CameraKeys:
    """Presses a pair of keys in the steps that bring their turn closest to the mouse's."""

    def __init__(self, names: tuple[str, str], units_per_tic: tuple[int, int, int]) -> None:
        self.names = names
        self._units_per_tic = units_per_tic
        self._held_tics = 0
        self._owed_degrees = 0.0

    def are_pressed(self, degrees: float, tics: int, is_running: bool) -> bool:
        slow_tics = min(tics, max(_SLOW_TURN_TICS - self._held_tics, 0))
        at_first, when_held = self._units_per_tic[0], self._units_per_tic[1 + is_running]
        turn = (slow_tics * at_first + (tics - slow_tics) * when_held) * _DEGREES_PER_UNIT
        wanted = degrees + self._owed_degrees
        is_pressed = wanted * degrees > 0 and abs(wanted) >= turn / 2
        left = wanted - is_pressed * math.copysign(turn, degrees)
        # What the keys are too slow for is lost, so that a later nudge does not swing the view.
        fastest = _LONGEST_STEP_TICS * when_held * _DEGREES_PER_UNIT
        self._owed_degrees = 0.0 if abs(degrees) > fastest else max(-fastest, min(fastest, left))
        self._held_tics = self._held_tics + tics if is_pressed else 0
        return is_pressed


def tics_after(steps: int) -> int:
    """Return the tics that have run after some steps: 2, 2, 2, 1 make four steps of 50 ms.

    >>> [tics_after(steps) for steps in (1, 2, 3, 4, 20)]
    [2, 4, 6, 7, 35]
    """
    return -(-steps * TICS_PER_SECOND // STEPS_PER_SECOND)
