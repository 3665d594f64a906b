"""The common action: MineRL 1.0's buttons, and a camera move in degrees."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

Action = dict[str, Any]

STEPS_PER_SECOND = 20
HOTBAR = tuple(f"hotbar.{slot}" for slot in range(1, 10))
BUTTONS = (
    *("ESC", "attack", "back", "drop", "forward"),
    *HOTBAR,
    *("inventory", "jump", "left", "pickItem", "right", "sneak", "sprint", "swapHands", "use"),
)
_KEYS = frozenset((*BUTTONS, "camera"))


def make_action_space() -> spaces.Dict:
    """Return a new action space; ``camera`` is [pitch, yaw], positive down and right."""
    members: dict[str, spaces.Space[Any]] = {name: spaces.Discrete(2) for name in BUTTONS}
    members["camera"] = spaces.Box(-180.0, 180.0, shape=(2,), dtype=np.float32)
    return spaces.Dict(members)


def noop_action() -> Action:
    """Return a new action that presses nothing and holds the camera still."""
    return {**dict.fromkeys(BUTTONS, 0), "camera": np.zeros(2, np.float32)}


def complete_action(action: Mapping[str, Any]) -> Action:
    """Check an action and return a copy with every key, int buttons and a float64 camera.

    >>> action = complete_action({"forward": True, "camera": [0, 2.5]})
    >>> action["forward"], action["jump"], action["camera"].tolist()
    (1, 0, [0.0, 2.5])
    """
    if not isinstance(action, Mapping):
        raise ValueError(
            f"An action is a dict such as {{'forward': 1}}, not {type(action).__name__}. "
            "For integer actions, wrap the environment in VPTActions or FlatView."
        )
    if unknown := action.keys() - _KEYS:
        raise ValueError(
            f"Unknown action keys {sorted(map(str, unknown))}; the keys are {sorted(_KEYS)}."
        )
    whole: Action = dict.fromkeys(BUTTONS, 0)
    for name, value in action.items():
        if name != "camera" and not (type(value) is int and value == 0):  # Most are a plain 0.
            whole[name] = _button_state(name, value)
    whole["camera"] = _camera_degrees(action.get("camera", (0.0, 0.0)))
    return whole


def _button_state(name: str, value: Any) -> int:
    if (type(value) is not int and np.shape(value) != ()) or value not in (0, 1):
        raise ValueError(f"Button {name!r} must be a single 0 or 1, not {value!r}.")
    return int(value)


def _camera_degrees(value: Any) -> np.ndarray:
    problem = "'camera' must be two finite numbers, [pitch, yaw] in degrees, not {!r}."
    try:
        degrees = np.array(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(problem.format(value)) from error
    if degrees.shape != (2,) or not all(map(math.isfinite, degrees.tolist())):
        raise ValueError(problem.format(value))
    return degrees
