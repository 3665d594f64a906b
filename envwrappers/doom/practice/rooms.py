"""Generates a room from Freedoom Phase 2's art, with more look-alikes than its maps have."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from envwrappers.doom.practice.contents import (
    FLATS,
    MONSTERS,
    PICKUPS,
    SCENERY,
    TEXTURES,
    TOUGH_MONSTERS,
    is_control,
    lumps_of,
    name_of,
)
from envwrappers.doom.tasks.layout import polar
from envwrappers.doom.tasks.scene import Point, Rect
from envwrappers.doom.tasks.udmf import SKY_FLAT, TextMap

_PLAYER = 1  # Its editor number.
_ROLES = (MONSTERS, TOUGH_MONSTERS, PICKUPS, SCENERY)
_ROLE_SHARES = (0.25, 0.08, 0.42, 0.25)
_LIGHT_CHANGE = 112  # A special that harms nothing.


@functools.cache
def _art(maps: tuple[str, ...]) -> tuple[list[str], list[str], list[str]]:
    """Return the walls, the doors and switches, and the floors that these maps use."""
    walls, flats = set[bytes](), set[bytes]()
    for name in maps:
        lumps = lumps_of(name)
        walls.update(np.frombuffer(lumps["SIDEDEFS"], TEXTURES)["names"][:, [0, 1]].ravel())
        flats.update(np.frombuffer(lumps["SECTORS"], FLATS)["names"].ravel())
    names = sorted(set(map(name_of, walls)) - {"-", ""})
    controls = [each for each in names if is_control(each)]
    floors = sorted(set(map(name_of, flats)) - {SKY_FLAT})
    return [each for each in names if each not in controls], controls, floors


def draw_room(rng: np.random.Generator, maps: Sequence[str]) -> TextMap:
    """Return a map in the art of these maps of Phase 2."""
    walls, controls, floors = _art(tuple(maps))
    palette = rng.choice(walls, rng.choice((1, 2, 4, 8))).tolist()
    room, light = TextMap(), int(rng.integers(104, 256))
    ceiling = SKY_FLAT if rng.random() < 0.3 else str(rng.choice(floors))
    height = int(rng.choice((96, 128, 128, 160, 256)))
    ground = room.add_sector(str(rng.choice(floors)), 0, ceiling, height, light)

    radius, sides, turn = (
        rng.uniform(330, 800),
        int(rng.choice((4, 4, 5, 6, 8))),
        rng.uniform(0, 90),
    )
    corners = [polar(turn - 360 * i / sides, radius * rng.uniform(0.9, 1.1)) for i in range(sides)]
    shown_controls = rng.choice(controls, 2).tolist()
    for start, end in itertools.pairwise([*corners, corners[0]]):
        wall = {"texturemiddle": str(rng.choice(palette))}
        control = {"texturemiddle": str(rng.choice(shown_controls))}
        width = 128 if control["texturemiddle"].startswith("BIG") else 64
        if rng.random() < 0.3 and (length := math.dist(start, end)) > width + 96:
            left = rng.uniform(40, length - width - 40)
            a, b = (_along(start, end, each / length) for each in (left, left + width))
            room.add_line(start, a, ground, None, wall)
            action: dict[str, Any] = {
                "special": _LIGHT_CHANGE,
                "arg0": 99,
                "playeruse": True,
                "dontpegbottom": True,
            }
            room.add_line(a, b, ground, None, control, **action)
            start = b
        room.add_line(start, end, ground, None, wall)

    inner = 0.9 * radius * math.cos(math.pi / sides) - 48
    taken = [Rect.around(0, 0, 32)]
    room.add_thing(_PLAYER, 0, 0, 0)
    for _ in range(rng.integers(5)):
        half_width, half_depth = rng.integers(16, 96, 2).tolist()
        if plot := _free_plot(rng, inner, half_width, half_depth, taken):
            rise = int(rng.choice((8, 16, 24, 40, height, height)))
            shade = int(np.clip(light + rng.integers(-32, 33), 0, 255))
            sector = room.add_sector(str(rng.choice(floors)), rise, ceiling, height, shade)
            side = {"texturebottom": str(rng.choice([*palette, rng.choice(walls)]))}
            room.add_loop(plot.outline(), sector, ground, [side] * 4, blocking=False)
    for _ in range(rng.integers(1, 7)):
        role = _ROLES[rng.choice(len(_ROLES), p=_ROLE_SHARES)]
        number, half = int(rng.choice(role)), 64 if role is TOUGH_MONSTERS else 30
        for _ in range(rng.choice((1, 1, 2, 3, 4, 8))):
            if plot := _free_plot(rng, inner, half, half, taken):
                room.add_thing(number, plot.west + half, plot.south + half, int(rng.integers(360)))
    return room


def _along(start: Point, end: Point, share: float) -> Point:
    x, y = (round(a + share * (b - a)) for a, b in zip(start, end, strict=True))
    return x, y


def _free_plot(
    rng: np.random.Generator, radius: float, half_width: int, half_depth: int, taken: list[Rect]
) -> Rect | None:
    """Take a rectangle within a circle and clear of the others, if a few tries find one."""
    for _ in range(5):
        reach = max(radius - math.hypot(half_width, half_depth) + 30, 0) * math.sqrt(rng.random())
        plot = Rect.around(*polar(rng.uniform(0, 360), reach), half_width, half_depth)
        if all(plot.gap_to(other) > 4 for other in taken):
            taken.append(plot)
            return plot
    return None
