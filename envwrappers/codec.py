"""VPT's action codec: an action dict to and from (buttons, camera) indices.

>>> encode_action({"forward": 1, "camera": [0.0, 10.0]})
(289, 65)
>>> decode_action(289, 65)["camera"].tolist()
[0.0, 10.0]
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from envwrappers.actions import HOTBAR, Action, complete_action, noop_action

#: Digits of the button index, most significant first. Digit 0 presses none of the group.
BUTTON_GROUPS: tuple[tuple[str, ...], ...] = (
    HOTBAR,
    ("forward", "back"),
    ("left", "right"),
    ("sprint", "sneak"),
    ("use",),
    ("drop",),
    ("attack",),
    ("jump",),
)
#: The last digit says whether the camera moves.
DIGIT_SIZES = (*(len(group) + 1 for group in BUTTON_GROUPS), 2)
INVENTORY_INDEX = int(np.prod(DIGIT_SIZES))
BUTTON_CLASSES = INVENTORY_INDEX + 1

CAMERA_BINS = 11
CAMERA_CLASSES = CAMERA_BINS**2
STILL_CAMERA_INDEX = CAMERA_CLASSES // 2
MAX_CAMERA_DEGREES = 10.0
_MU = 10.0
_CENTRE_BIN = CAMERA_BINS // 2
_CANCELLING_GROUPS = (("forward", "back"), ("left", "right"))


def degrees_to_bins(degrees: ArrayLike) -> np.ndarray:
    """Quantise camera moves with the mu-law; halves round to the even bin."""
    limit = MAX_CAMERA_DEGREES
    fraction = np.clip(np.asarray(degrees, np.float64), -limit, limit) / limit
    companded = np.sign(fraction) * (np.log(1 + _MU * np.abs(fraction)) / np.log(1 + _MU)) * limit
    return np.round((companded + limit) / (limit / _CENTRE_BIN)).astype(np.int64)


def bins_to_degrees(bins: ArrayLike) -> np.ndarray:
    """Return the camera move that each bin stands for."""
    companded = (np.asarray(bins, np.float64) - _CENTRE_BIN) / _CENTRE_BIN
    return np.sign(companded) * ((1 + _MU) ** np.abs(companded) - 1) * MAX_CAMERA_DEGREES / _MU


def encode_action(action: Mapping[str, Any]) -> tuple[int, int]:
    """Return (buttons, camera). ``ESC``, ``pickItem`` and ``swapHands`` have no code."""
    action = complete_action(action)
    if action["inventory"]:
        return INVENTORY_INDEX, STILL_CAMERA_INDEX
    pitch_bin, yaw_bin = degrees_to_bins(action["camera"]).tolist()
    camera = CAMERA_BINS * pitch_bin + yaw_bin
    buttons = 0
    for group in BUTTON_GROUPS:
        pressed = [digit for digit, name in enumerate(group, 1) if action[name]]
        cancelled = len(pressed) == 2 and group in _CANCELLING_GROUPS
        buttons = buttons * (len(group) + 1) + (0 if cancelled else max(pressed, default=0))
    return 2 * buttons + (camera != STILL_CAMERA_INDEX), camera


def decode_action(buttons: int, camera: int) -> Action:
    """Return the whole action dict for a pair of indices."""
    if buttons not in range(BUTTON_CLASSES) or camera not in range(CAMERA_CLASSES):
        raise ValueError(
            f"Expected whole numbers, buttons below {BUTTON_CLASSES} and camera below "
            f"{CAMERA_CLASSES}; got {buttons} and {camera}."
        )
    action = noop_action()
    if buttons == INVENTORY_INDEX:
        # The official decoder lets the camera through for this index.
        action["inventory"], camera_on = 1, 1
    else:
        rest, camera_on = divmod(int(buttons), 2)
        for group in reversed(BUTTON_GROUPS):
            rest, digit = divmod(rest, len(group) + 1)
            if digit:
                action[group[digit - 1]] = 1
    if camera_on:
        action["camera"] = bins_to_degrees(divmod(camera, CAMERA_BINS)).astype(np.float32)
    return action
