"""The common action as X11 keys and mouse buttons."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from envwrappers.actions import BUTTONS, HOTBAR
from envwrappers.mapping import ActionMapping, Binding, dropped

#: Minecraft's scale at its default sensitivity, as in VPT's recordings.
MINECRAFT_DEGREES_PER_PIXEL = 0.15
MOUSE_BUTTONS = {"mouse_left": 1, "mouse_middle": 2, "mouse_right": 3}

_MINECRAFT_KEYS = {
    "forward": "w",
    "back": "s",
    "left": "a",
    "right": "d",
    "jump": "space",
    "sneak": "Shift_L",
    "sprint": "Control_L",
    "attack": "mouse_left",
    "use": "mouse_right",
    "pickItem": "mouse_middle",
    "drop": "q",
    "inventory": "e",
    "swapHands": "f",
    "ESC": "Escape",
    **{button: str(slot) for slot, button in enumerate(HOTBAR, 1)},
}
_CAMERA_NOTE = "true when degrees_per_pixel is the game's"
BINDINGS = {
    **{button: Binding((key,), "exact") for button, key in _MINECRAFT_KEYS.items()},
    "pitch": Binding(("pointer y",), "approximate", _CAMERA_NOTE),
    "yaw": Binding(("pointer x",), "approximate", _CAMERA_NOTE),
}
STEP_LENGTH = "50 ms of wall-clock time; the game does not wait"
_CAMERA_RESOLUTION = "one pixel (0.15 degrees by default), with the remainder carried"
MAPPINGS = {
    name: ActionMapping("Desktop", name, BINDINGS, _CAMERA_RESOLUTION, STEP_LENGTH)
    for name in ("calibrated", "paper")
}


def rebound(mapping: ActionMapping, keys: Mapping[str, str | None]) -> ActionMapping:
    """Return the mapping with some buttons moved to other keys, or dropped with ``None``.

    >>> rebound(MAPPINGS["calibrated"], {"inventory": "i"}).bindings["inventory"].native
    ('i',)
    """
    if not isinstance(keys, Mapping):
        raise ValueError(f"keys is a dict such as {{'inventory': 'i'}}, not {keys!r}.")
    bindings = dict(mapping.bindings)
    for button, key in keys.items():
        if button not in BUTTONS:
            raise ValueError(f"Unknown button {button!r} in keys; the buttons are {BUTTONS}.")
        if key is None:
            bindings[button] = dropped("left unbound")
        elif isinstance(key, str) and (key in MOUSE_BUTTONS or keysym(key)):
            bindings[button] = Binding((key,), "exact")
        else:
            raise ValueError(
                f"Unknown key {key!r} for {button!r}. Give an X11 keysym name, such as 'w', "
                f"'Tab' or 'Shift_L', or one of {', '.join(MOUSE_BUTTONS)}, or None."
            )
    return dataclasses.replace(mapping, bindings=bindings)


def keysym(name: str) -> int:
    """Return the number of an X11 keysym name, or 0 if there is none."""
    from Xlib import XK

    return int(XK.string_to_keysym(name))
