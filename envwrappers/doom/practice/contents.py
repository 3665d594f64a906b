"""What Doom's maps hold: things by their editor numbers, and the names of their art."""

from __future__ import annotations

import functools

import numpy as np

from envwrappers.doom.configs import game_for, map_lumps

MONSTERS = (3004, 9, 65, 3001, 3002, 3006, 2035, 2035)
TOUGH_MONSTERS = (3005, 69, 3003, 66, 67, 68, 71, 64)
PICKUPS = (
    *(2011, 2012, 2014, 2015, 2018, 2019, 2013, 83, 2022, 2023, 2024, 2025, 2026, 2045, 8),
    *(2007, 2048, 2008, 2049, 2010, 2046, 2047, 17, *range(2001, 2007), 82, 5, 6, 13, 38, 39, 40),
)
STANDING_SCENERY = (2028, 85, 86, *range(25, 34), 35, 36, 37, *range(41, 49), 55, 56, 57, 70)
SCENERY = (2028, 85, 86, *range(25, 38), *range(41, 49), 54, 55, 56, 57, 70, 15, 18, 19, 20, 21)

#: A side's upper, lower and middle textures.
TEXTURES = np.dtype([("", "V4"), ("names", "S8", 3), ("", "V2")])
#: A sector's floor and ceiling.
FLATS = np.dtype([("", "V4"), ("names", "S8", 2), ("light", "<i2"), ("", "V4")])


@functools.cache
def lumps_of(name: str) -> dict[str, bytes]:
    """Return a map of Freedoom Phase 2."""
    return map_lumps(game_for("freedoom2", name))


def name_of(field: bytes) -> str:
    return field.split(b"\0")[0].decode().upper()


def is_control(texture: str) -> bool:
    """Say whether it shows a door or a switch."""
    return texture.startswith(("SW1", "BIGDOOR", "SPCDOOR"))
