"""The creatures, plants and drops of the survival tasks, as boxes."""

from __future__ import annotations

from envwrappers.doom.art.models import box, pair, slab
from envwrappers.doom.art.palette import Paint
from envwrappers.doom.art.sprites import Model

ZOMBIE = Model(
    (
        *pair((-5, 5), (1, 11), (0, 28), "blue"),
        box((-5, 5), (-11, 11), (28, 54), "cyan"),
        *pair((-4, 24), (11, 18), (45, 53), "moss"),
        slab(9, (54, 72), "moss"),
        *pair((8, 9.5), (2, 7), (62, 65), "coal"),
    )
)
SPIDER = Model(
    (
        box((-32, -4), (-14, 14), (10, 32), Paint("coal", "hide", 0.2)),
        box((-4, 8), (-8, 8), (11, 25), "coal"),
        box((8, 24), (-10, 10), (10, 28), "coal"),
        *pair((23, 25), (2, 8), (19, 24), "red"),
        *(part for x in (-16, -7, 2, 11) for part in pair((x, x + 4), (8, 34), (20, 24), "coal")),
        *(part for x in (-16, -7, 2, 11) for part in pair((x, x + 4), (31, 35), (0, 22), "coal")),
    )
)


def beast(coat: str, head: str, half_width: int, height: int) -> Model:
    """Return a plain four-legged creature."""
    side, back = half_width, 0.75 * height
    return Model(
        (
            box((-side, 0.6 * side), (-side, side), (0.3 * height, back), Paint(coat, head, 0.15)),
            box((0.2 * side, side + 6), (-9, 9), (0.55 * height, height), head),
            *pair((-side, 8 - side), (side - 8, side), (0, back), coat),
            *pair((0.6 * side - 8, 0.6 * side), (side - 8, side), (0, back), coat),
        )
    )


TALL_GRASS = Model(
    tuple(
        box((-2, 2), (y, y + 5), (0, height), Paint("hay", "lime", 0.25, 4))
        for y, height in zip(range(-20, 20, 6), (20, 30, 24, 34, 27, 32, 19), strict=True)
    ),
    turning=False,
)
LOG = Model((slab(9, (4, 22), "bark"), slab(7, (4, 23), "plank")), 22, turning=False)
SEEDS = Model((slab(8, (4, 20), Paint("emerald", "leaves", 0.4, 4)),), 22, turning=False)
