"""The common action as a character's timed velocities, head angle and animation."""

from __future__ import annotations

from dataclasses import dataclass

from envwrappers.actions import BUTTONS, STEPS_PER_SECOND, Action
from envwrappers.camera import wrap_degrees
from envwrappers.mapping import ActionMapping, Binding, dropped

# In the human play published with UnrealZoo's RescueBench, 30 units turn 94 degrees a second.
DEFAULT_TURN_GAIN = 3.13
# At the 100 cm/s of the same recordings, this walks just under one Minecraft step of 21.6 cm.
DEFAULT_HOLD_S = 0.2

_STEP_S = 1 / STEPS_PER_SECOND
_MAX_ANGULAR = 30.0
_MAX_VELOCITY = 100.0
_MAX_PITCH_DEGREES = 90.0
_LEVEL_VIEWPORT = 0
_SMALLEST_TURN_DEGREES = 0.1
_MAX_OWED_DEGREES = 10.0
_MAX_CORRECTIONS = 3
_SLOW_ANIMATIONS = ("carry", "drop")  # ATEC sleeps a second before it sends either.

_CALIBRATED = {
    **dict.fromkeys(BUTTONS, dropped("no counterpart")),
    **dict.fromkeys(("left", "right"), dropped("the character cannot strafe")),
    "forward": Binding(("velocity +100",), "approximate", "about 1 m/s"),
    "back": Binding(("velocity -100",), "approximate", "about 1 m/s"),
    "jump": Binding(("jump",), "approximate", "ignored while carrying"),
    "sneak": Binding(("crouch",), "approximate", "gives way to any other animation"),
    "attack": Binding(
        ("carry", "open_door"), "approximate", "ATEC only; opens doors while carrying"
    ),
    "use": Binding(
        ("drop", "open_door"), "approximate", "ATEC only; opens doors while empty-handed"
    ),
    "pitch": Binding(("set_cam pitch",), "exact", "stops 90 degrees up and down"),
    "yaw": Binding(("angular",), "approximate", "a timed turn, corrected from the pose"),
}
_PAPER = {
    **_CALIBRATED,
    "attack": Binding(("carry",), "approximate", "ATEC only"),
    "pitch": dropped("undefined in ROCKET-2's Table 1, and masked in its Table 4"),
    "yaw": Binding(("angular",), "approximate", "one unit per degree, up to 30: not true degrees"),
}
MAPPINGS = {
    "calibrated": ActionMapping(
        "Unreal",
        "calibrated",
        _CALIBRATED,
        "0.1 degrees of yaw, with the remainder carried",
        "real time: 50 ms, or as long as the turn needs, then the capture",
    ),
    "paper": ActionMapping(
        "Unreal", "paper", _PAPER, "0.001 angular units", "real time: 50 ms, then the capture"
    ),
}


@dataclass(frozen=True)
class Plan:
    """One step. The game keeps a velocity until it gets another, so every plan ends at rest.

    Attributes:
        moves: (seconds into the step, angular, velocity), in order. At most one comes after the
            capture, and the next step cancels it by arriving in time.
        capture_s: when the head and the animation are set and the frame is taken.
        head: a viewport's index, or [roll, pitch, yaw] in degrees with pitch positive up.
    """

    moves: list[tuple[float, float, float]]
    capture_s: float
    head: int | list[float]
    animation: str


class Controller:
    """Plans the steps of one episode.

    Attributes:
        pitch_degrees: where the head points, positive down.
    """

    def __init__(
        self, mapping: str, *, turn_gain: float, hold_s: float, has_hands: bool, guard_drop: bool
    ) -> None:
        self._paper = mapping == "paper"
        self._turn_gain = turn_gain
        self._hold_s = hold_s
        self._has_hands = has_hands
        self._guard_drop = guard_drop
        self.pitch_degrees = 0.0
        self._owed_degrees = 0.0
        self._corrections_left = 0
        self._awaits_turn = False
        self._use_was_held = False

    def plan(self, action: Action, carrying: bool) -> Plan:
        pitch, yaw = action["camera"].tolist()
        animation = self._animation(action, carrying)
        velocity = _MAX_VELOCITY * (action["forward"] - action["back"])
        hold_s = _STEP_S if animation in _SLOW_ANIMATIONS else self._hold_s
        head: int | list[float]
        if self._paper:
            angular, turn_s, capture_s = _within(yaw, _MAX_ANGULAR), hold_s, _STEP_S
            head = _LEVEL_VIEWPORT
        else:
            angular, turn_s = self._timed_turn(yaw)
            capture_s = turn_s
            self.pitch_degrees = _within(self.pitch_degrees + pitch, _MAX_PITCH_DEGREES)
            head = [0.0, round(0.0 - self.pitch_degrees, 3), 0.0]
        if animation == "carry":  # Picking up swings the character round, and that should stand.
            self._owed_degrees, self._awaits_turn = 0.0, False
        moves: list[tuple[float, float, float]] = []
        for at_s in sorted({0.0, turn_s, hold_s}):
            speeds = round(angular, 3) if at_s < turn_s else 0.0, velocity if at_s < hold_s else 0.0
            if not moves or moves[-1][1:] != speeds:
                moves.append((at_s, *speeds))
        return Plan(moves, capture_s, head, animation)

    def turned(self, degrees: float) -> None:
        """Take the turn that the pose shows for the last plan. What it missed goes to the next."""
        if self._awaits_turn:
            missed = wrap_degrees(self._owed_degrees - degrees)
            self._owed_degrees = _within(missed, _MAX_OWED_DEGREES)

    def _timed_turn(self, degrees: float) -> tuple[float, float]:
        """Return an angular velocity and the seconds to hold it.

        A large turn makes a long step. Spreading it over later steps would show the agent a
        turn that seems to fall short, and it would ask for more.
        """
        self._owed_degrees = wrap_degrees(self._owed_degrees + degrees)
        # Counted, or a gain set far too low would shake a still camera for ever.
        self._corrections_left = _MAX_CORRECTIONS if degrees else self._corrections_left - 1
        worth_turning = abs(self._owed_degrees) >= _SMALLEST_TURN_DEGREES
        self._awaits_turn = worth_turning and self._corrections_left >= 0
        if not self._awaits_turn:
            return 0.0, _STEP_S
        unit_seconds = self._owed_degrees / self._turn_gain
        seconds = max(_STEP_S, abs(unit_seconds) / _MAX_ANGULAR)
        return unit_seconds / seconds, seconds

    def _animation(self, action: Action, carrying: bool) -> str:
        use_is_new = action["use"] and not self._use_was_held
        self._use_was_held = bool(action["use"])
        if self._has_hands:
            # Any drop ends the episode, so a press that was meant for a door must not be one.
            if (use_is_new and carrying) if self._guard_drop else action["use"]:
                return "drop"
            if action["attack"]:
                return "open_door" if carrying and not self._paper else "carry"
            if action["use"]:
                return "open_door"
        return "jump" if action["jump"] else "crouch" if action["sneak"] else "stand"


def _within(value: float, limit: float) -> float:
    return max(-limit, min(limit, value))
