"""Every animal, block and item, as boxes. A block is 48 map units."""

from __future__ import annotations

from envwrappers.doom.art.palette import Paint
from envwrappers.doom.art.sprites import Box, Model

Span = tuple[float, float]


def box(x: Span, y: Span, z: Span, paint: str | Paint) -> Box:
    return Box(x, y, z, Paint(paint) if isinstance(paint, str) else paint)


def slab(half_width: float, z: Span, paint: str | Paint) -> Box:
    return box((-half_width, half_width), (-half_width, half_width), z, paint)


def pair(x: Span, y: Span, z: Span, paint: str | Paint) -> tuple[Box, Box]:
    return box(x, y, z, paint), box(x, (-y[1], -y[0]), z, paint)


def _flat(*boxes: Box) -> Model:
    return Model(boxes, elevation_degrees=22)


SHEEP = Model(
    (
        box((-24, 16), (-16, 16), (16, 44), "wool"),
        box((12, 28), (-9, 9), (32, 52), "wool"),
        box((20, 31), (-7, 7), (33, 47), "skin"),
        *pair((28, 31.5), (3, 7.5), (41, 44), "coal"),
        *pair((-20, -12), (5, 13), (0, 16), "skin"),
        *pair((5, 13), (5, 13), (0, 16), "skin"),
    )
)
COW = Model(
    (
        box((-26, 16), (-14, 14), (18, 44), Paint("hide", "wool", 0.3, 11)),
        box((14, 30), (-10, 10), (31, 50), "hide"),
        box((28, 33), (-7, 7), (31, 39), "skin"),
        box((28, 30.5), (-2, 2), (39, 50), "wool"),
        *pair((27, 30.5), (5, 10.5), (42, 45), "coal"),
        *pair((20, 24), (9, 13), (47, 56), "iron"),
        *pair((-24, -16), (5, 13), (0, 18), "hide"),
        *pair((6, 14), (5, 13), (0, 18), "hide"),
        box((-15, -6), (-5, 5), (13, 18), "skin"),
    )
)

EMERALD_ORE = Model((slab(24, (0, 48), Paint("stone", "emerald", 0.35)),))
COAL_ORE = Model((slab(24, (0, 48), Paint("stone", "coal", 0.35)),), elevation_degrees=0)

CHEST = Model(
    (
        slab(22, (0, 46), "chest"),
        slab(22.5, (29, 32), "hide"),
        slab(22.5, (0, 3), "hide"),
        box((22, 25), (-4, 4), (24, 37), "iron"),
    )
)
OPEN_CHEST = Model(
    (
        slab(22, (0, 30), "chest"),
        slab(18, (28, 33), "flame"),
        box((-26, -16), (-22, 22), (30, 70), "chest"),
    )
)


def _door(half_width: float) -> tuple[Box, ...]:
    return (
        box((-3, 3), (-half_width, half_width), (0, 84), "bark"),
        *pair((-3.5, 3.5), (3, half_width - 7), (52, 76), "foam"),
        *pair((-3.5, 3.5), (3, half_width - 7), (8, 34), "dirt"),
        box((-5, 5), (half_width - 10, half_width - 4), (40, 45), "iron"),
    )


DOOR = Model(_door(36), elevation_degrees=0)
PLACED_DOOR = Model(_door(20), turning=False)
ROOF = Model(
    tuple(slab(104 - 22 * step, (18 * step, 18 * step + 18), "brick") for step in range(5)),
    elevation_degrees=0,
)
SAND_HOUSE = Model(
    (
        slab(64, (0, 96), "sandstone"),
        slab(72, (96, 108), "brick"),
        slab(40, (108, 132), "sandstone"),
        slab(46, (132, 140), "brick"),
        box((60, 65), (-16, 16), (0, 64), "bark"),
        *pair((-65, 65), (30, 52), (48, 72), "coal"),
        box((-14, 14), (-65, 65), (48, 72), "coal"),
    ),
    elevation_degrees=0,
)


def _tree(trunk: Paint, crown: Paint) -> Model:
    return Model(
        (slab(14, (0, 76), trunk), slab(40, (68, 108), crown), slab(22, (108, 132), crown)),
        elevation_degrees=0,
    )


TREE = _tree(Paint("bark"), Paint("leaves", "grass", 0.15))
BURNING_TREE = _tree(Paint("coal", "lava", 0.5), Paint("lava", "flame", 0.5))


def _pool(liquid: Paint) -> Model:
    return _flat(slab(32, (0, 5), "slate"), slab(27, (0, 6), liquid))


LAVA_POOL = _pool(Paint("lava", "flame"))
WATER_POOL = _pool(Paint("water", "foam", 0.2))
EMPTY_POOL = _pool(Paint("coal"))
OPEN_WATER = Model(
    (slab(36, (0, 2), Paint("water", "foam", 0.12)),), elevation_degrees=24, turning=False
)

_TRACK = (
    *(box((x, x + 7), (-20, 20), (0, 3), "bark") for x in (-20, -4, 12)),
    *pair((-25, 25), (10, 15), (0, 7), "iron"),
)
RAIL = _flat(*_TRACK)
_CART = (box((-22, 22), (-16, 16), (8, 32), "stone"), box((-18, 18), (-12, 12), (8, 33), "coal"))
RAIL_WITH_CART = _flat(*_TRACK, *_CART)

DIAMOND_BLOCK = _flat(slab(28, (0, 8), Paint("diamond", "snow", 0.2)))
COAL_BLOCK = _flat(slab(28, (0, 8), "coal"))
STONE_BLOCK = _flat(slab(28, (0, 8), "stone"))
DIAMOND_BLOCK_WITH_DOOR = Model((*DIAMOND_BLOCK.boxes, *_door(20)), 22, turning=False)


def banner(colour: str, half_width: int, height: int) -> Model:
    cloth = (-half_width, half_width)
    return Model(
        (
            box((-2, 0), (-2, 2), (0, height), "bark"),
            box((0, 2), cloth, (height / 4, height - 6), colour),
            box((0, 3), cloth, (height - 6, height - 2), "bark"),
        ),
        elevation_degrees=0,
        turning=False,
    )


def _held(*boxes: Box) -> Model:
    return Model((box((-6, 6), (-7, 7), (-24, 8), "skin"), *boxes), 20, turning=False)


HAND = _held()
SWORD = _held(box((-2, 2), (-12, 12), (8, 13), "bark"), box((-1, 1), (-4, 4), (13, 52), "diamond"))
PICKAXE = _held(
    box((-2, 2), (-2, 2), (8, 44), "bark"),
    box((-3, 3), (-16, 16), (38, 44), "diamond"),
    *pair((-3, 3), (15, 20), (31, 41), "diamond"),
)
FLINT_AND_STEEL = _held(
    box((-2, 2), (-12, -7), (6, 30), "iron"),
    box((-2, 2), (-12, 4), (26, 31), "iron"),
    box((-4, 4), (0, 12), (8, 20), "coal"),
)
BUCKET = _held(slab(10, (8, 18), "iron"), slab(13, (18, 30), "iron"), slab(10, (20, 31), "slate"))
MINECART = _held(slab(16, (8, 26), "stone"), slab(12, (10, 27), "coal"))
HELD_DOOR = _held(
    box((-2, 2), (-10, 10), (8, 46), "bark"), *pair((-3, 3), (1, 7), (32, 42), "foam")
)
