"""Reads the state that the client mod writes into the top row of each frame.

The server hears of a move some frames after the screen shows it, so its pose would not fit the
picture. The stamp is eight fields of six octal digits, a pixel each, with 4, 2 and 1 as red,
green and blue. It runs inwards from both top corners.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from envwrappers.camera import wrap_degrees
from envwrappers.minetest.geometry import Pose

_FIELDS, _DIGITS = 8, 6
_PIXELS = _FIELDS * _DIGITS
_LIT = 40  # Low enough for the inventory screen, which dims white to about 70.


class Stamp(NamedTuple):
    """``scene`` is the number of the scene that the client holds, or 0 while one is arriving."""

    frame: int
    scene: int
    slot: int
    pose: Pose


def take_stamp(picture: np.ndarray) -> Stamp | None:
    """Return a picture's stamp, if it has one, and paint it over with the row below."""
    stamp = _read(picture[0, :_PIXELS]) or _read(picture[0, ::-1][:_PIXELS])
    for corner in (np.s_[:_PIXELS], np.s_[-_PIXELS:]):
        picture[0, corner] = picture[1, corner]
    return stamp


def as_stamped(pose: Pose) -> Pose:
    """Return the nearest pose that a stamp can hold.

    >>> as_stamped(Pose(1.23456, 2.5, 0.0, 10.126, 179.999))
    Pose(x=1.235, y=2.5, z=0.0, pitch=10.13, yaw=-180.0)
    """
    x, y, z = (round(float(nodes), 3) for nodes in pose[:3])
    pitch, yaw = (round(float(degrees), 2) for degrees in pose[3:])
    return Pose(x, y, z, pitch, round(wrap_degrees(yaw), 2))


def _read(pixels: np.ndarray) -> Stamp | None:
    digits = (pixels > _LIT) @ np.array([4, 2, 1])
    *fields, checksum = (digits.reshape(_FIELDS, _DIGITS) @ 8 ** np.arange(_DIGITS)[::-1]).tolist()
    if (1 + sum(fields)) % 8**_DIGITS != checksum:
        return None
    frame, scene_and_slot, *position, pitch, yaw = fields
    x, y, z = ((value - 128_000) / 1000 for value in position)
    pose = as_stamped(Pose(x, y, z, (pitch - 9000) / 100, yaw / 100))
    scene, slot = divmod(scene_and_slot, 16)
    return Stamp(frame, scene, slot, pose)
