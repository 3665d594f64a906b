"""The ways to build one look-alike at a position."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from envwrappers.doom.tasks import kinds
from envwrappers.doom.tasks.kinds import Kind
from envwrappers.doom.tasks.scene import Plot, Rect, Site, Thing

SiteBuilder = Callable[[float, float, np.random.Generator], Site]


def standing(kind: Kind, x: float, y: float, rng: np.random.Generator, z: float = 0) -> Thing:
    """Return an object that faces a random one of the four directions."""
    return Thing(kind, x, y, z, 90 * int(rng.integers(4)))


def alone(kind: Kind) -> SiteBuilder:
    def build(x: float, y: float, rng: np.random.Generator) -> Site:
        return Site(x, y, (standing(kind, x, y, rng),), marked=1)

    return build


def sheep_pen(x: float, y: float, rng: np.random.Generator) -> Site:
    pen = Rect.around(x, y, 60)
    east, north = rng.integers(-24, 25, 2).tolist()
    sheep = standing(kinds.SHEEP, x + east, y + north, rng)
    return Site(x, y, (sheep,), 1, (Plot(pen.outline(), "XHAY", fenced=True),), enclosure=pen)


def ore_on_a_ledge(x: float, y: float, rng: np.random.Generator) -> Site:
    ledge, height = Rect.around(x, y, 24), 48
    ore = standing(kinds.COAL_ORE, x, y, rng, z=height)
    return Site(x, y, (ore,), 1, (Plot(ledge.outline(), "XDIRT", height),), enclosure=ledge)


def house(x: float, y: float, rng: np.random.Generator) -> Site:
    """Four walls with a door to the south, and a chest that cannot be reached from outside."""
    outer, inner, doorway, height = 96, 80, 36, 88
    west_half = [
        (-doorway, -outer),
        (-outer, -outer),
        (-outer, outer),
    ]
    west_lining = [(-inner, inner), (-inner, -inner), (-doorway, -inner)]
    corners = [
        *west_half,
        *((-east, north) for east, north in reversed(west_half)),
        *((-east, north) for east, north in reversed(west_lining)),
        *west_lining,
    ]
    walls = (
        Rect(x - outer, y - outer, x - inner, y + outer),
        Rect(x + inner, y - outer, x + outer, y + outer),
        Rect(x - outer, y + inner, x + outer, y + outer),
        Rect(x - outer, y - outer, x - doorway, y - inner),
        Rect(x + doorway, y - outer, x + outer, y - inner),
    )
    parts = (
        Thing(kinds.DOOR, x, y - outer + 2),
        Thing(kinds.ROOF, x, y, z=height),
        Thing(kinds.CHEST, x + int(rng.integers(-48, 49)), y + 54),
    )
    outline = tuple((x + east, y + north) for east, north in corners)
    return Site(x, y, parts, 2, (Plot(outline, "XPLANK", height),), walls)


def shore(x: float, y: float, rng: np.random.Generator) -> Site:
    """Water on a beach. Only objects can be masked, so the water is a grid of flat ones."""
    offsets = [(east, north) for east in (0, -48, 48) for north in (0, -48, 48)]
    offsets += [(0, -84), (0, 84), (-84, 0), (84, 0)]
    water = tuple(Thing(kinds.OPEN_WATER, x + east, y + north) for east, north in offsets)
    return Site(x, y, water, len(water), (Plot(Rect.around(x, y, 112).outline(), "XSAND"),))


def track(x: float, y: float, rng: np.random.Generator) -> Site:
    east, north, heading = (48, 0, 0) if rng.random() < 0.5 else (0, 48, 90)
    rails = tuple(Thing(kinds.RAIL, x + i * east, y + i * north, 0, heading) for i in (0, -1, 1))
    return Site(x, y, rails, marked=len(rails))
