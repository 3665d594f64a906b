"""The common action as MineDojo's keyboard-and-mouse dict, which uses the same names."""

from __future__ import annotations

from typing import Any

from envwrappers.actions import BUTTONS, Action
from envwrappers.mapping import ActionMapping, Binding, dropped

_MISSING_KEYS = ("ESC", "inventory", "swapHands")
_BINDINGS = {
    **{key: Binding((key,), "exact") for key in BUTTONS},
    **{key: dropped("MineDojo has no such key") for key in _MISSING_KEYS},
    "pitch": Binding(("camera[0]",), "exact"),
    "yaw": Binding(("camera[1]",), "exact"),
}
MAPPINGS = {
    name: ActionMapping("MineDojo", name, _BINDINGS, "continuous", "50 ms, as one tick")
    for name in ("calibrated", "paper")
}


def translate(action: Action) -> dict[str, Any]:
    """Return the keys that MineDojo has, as plain numbers: it sends them to Java as text."""
    keys = {key: action[key] for key in BUTTONS if key not in _MISSING_KEYS}
    return {**keys, "camera": action["camera"].tolist()}
