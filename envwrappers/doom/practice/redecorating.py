"""Gives a map of Freedoom Phase 2 another map's art, other light and other things.

A network learns 27 maps by heart, and a generated room is far plainer than a real level. This keeps
a real level's shape, and its few kinds of wall, while no scene comes twice.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from envwrappers.doom.practice.contents import (
    FLATS,
    PICKUPS,
    STANDING_SCENERY,
    TEXTURES,
    is_control,
    lumps_of,
    name_of,
)
from envwrappers.doom.tasks.udmf import SKY_FLAT
from envwrappers.doom.wad import pack_wad

_THINGS = np.dtype([("", "V4"), ("degrees", "<i2"), ("number", "<i2"), ("", "V2")])
_SIDES_OF_LINES = np.dtype([("", "V10"), ("sides", "<u2", 2)])
_NO_SIDE = 0xFFFF
# The things of a group are as large, and as solid, so each fits where another stood.
_GROUPS = ((3004, 9, 65, 3001), (3002, 58), PICKUPS, STANDING_SCENERY)
_LIGHT_CHANGE = (-16, 40)


def redecorated(name: str, donor: str, rng: np.random.Generator) -> bytes:
    """Return a WAD with one map in the art of the ``donor``, whose lines are all as they were."""
    lumps = {key: bytearray(content) for key, content in lumps_of(name).items()}
    sides, sectors, things = (
        np.frombuffer(lumps[key], kind)
        for key, kind in (("SIDEDEFS", TEXTURES), ("SECTORS", FLATS), ("THINGS", _THINGS))
    )
    walls = _walls(name)
    donors_walls = np.frombuffer(lumps_of(donor)["SIDEDEFS"], TEXTURES)["names"][_walls(donor)]
    sides["names"][walls] = _swapped(sides["names"][walls], donors_walls, rng)
    donors_flats = np.frombuffer(lumps_of(donor)["SECTORS"], FLATS)["names"]
    sectors["names"] = _swapped(sectors["names"], donors_flats, rng)
    sectors["light"] = (sectors["light"] + rng.integers(*_LIGHT_CHANGE)).clip(0, 255)
    for group in _GROUPS:
        chosen = np.isin(things["number"], group)
        swaps = dict(zip(group, rng.choice(group, len(group)), strict=True))
        things["number"][chosen] = [swaps[number] for number in things["number"][chosen]]
        things["degrees"][chosen] = 45 * rng.integers(8, size=chosen.sum())
    return pack_wad([("MAP01", b""), *((key, bytes(content)) for key, content in lumps.items())])


@functools.cache
def _walls(name: str) -> np.ndarray:
    """Return (side, 3): whether each texture is a wall. A middle one between sectors is bars."""
    lumps = lumps_of(name)
    lines = np.frombuffer(lumps["LINEDEFS"], _SIDES_OF_LINES)["sides"]
    walls = np.ones((len(lumps["SIDEDEFS"]) // TEXTURES.itemsize, 3), bool)
    walls[lines[lines[:, 1] != _NO_SIDE], 2] = False
    return walls


def _swapped(own: np.ndarray, donors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replace each name by one that is about as common in the donor. A door stays a door."""
    names, places, counts = np.unique(own, return_inverse=True, return_counts=True)
    swaps: dict[str, str] = {}
    for controls in (False, True):
        old, new = (
            _commonest_first(zip(*each, strict=True), controls, rng)
            for each in ((names, counts), np.unique(donors, return_counts=True))
        )
        swaps |= zip(old, np.resize(new or old, len(old)), strict=True)
    return np.array([swaps.get(name_of(x), x) for x in names], own.dtype)[places].reshape(own.shape)


def _commonest_first(
    counted: Iterable[tuple[bytes, int]], controls: bool, rng: np.random.Generator
) -> Sequence[str]:
    counts = Counter[str]()
    for name, count in counted:
        counts[name_of(name)] += count
    names = [x for x in counts if is_control(x) == controls and x not in ("-", "", SKY_FLAT)]
    return sorted(names, key=lambda name: -counts[name] * rng.lognormal())
