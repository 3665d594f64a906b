"""Floors, walls, the fence and the sky."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from envwrappers.doom.art.palette import COLOURS, Paint, cell_noise, png_bytes, shaded
from envwrappers.doom.wad import Lump

FENCE = "XFENCE"
SKY = "XSKY"
FENCE_HEIGHT_UNITS = 26
_TILE_UNITS = 64

# Name: paint, and the (width, height) of its bricks or planks, if it has any.
SURFACES: dict[str, tuple[Paint, tuple[int, int] | None]] = {
    "XGRASS": (Paint("grass"), None),
    "XSAND": (Paint("sand"), None),
    "XHAY": (Paint("hay", "dirt", 0.15), None),
    "XCAVE": (Paint("slate"), None),
    "XDARK": (Paint("coal", "slate", 0.15), None),
    "XLAVA": (Paint("lava", "flame"), None),
    "XDIRT": (Paint("dirt", "bark", 0.2), None),
    "XSTONE": (Paint("stone"), (32, 32)),
    "XSLATE": (Paint("slate"), (32, 16)),
    "XBRICK": (Paint("brick"), (32, 16)),
    "XMOSS": (Paint("stone", "moss", 0.6), (32, 32)),
    "XSNOW": (Paint("snow"), (64, 32)),
    "XHEDGE": (Paint("leaves"), None),
    "XPLANK": (Paint("plank"), (64, 16)),
    "XSANDST": (Paint("sandstone"), (64, 32)),
}


def texture_lumps(others: Mapping[str, np.ndarray] | None = None) -> list[Lump]:
    """Return every texture, with any other images added or put in their namesakes' place."""
    images = {name: surface(*pattern) for name, pattern in SURFACES.items()}
    images |= {FENCE: _fence(), SKY: sky(), **(others or {})}
    lumps = [(name, png_bytes(image)) for name, image in images.items()]
    return [("TX_START", b""), *lumps, ("TX_END", b"")]


def _plane(width: int, height: int) -> np.ndarray:
    rows, columns = np.mgrid[:height, :width]
    return np.stack([columns, rows, np.zeros_like(rows)], axis=-1)


def surface(paint: Paint, brick: tuple[int, int] | None) -> np.ndarray:
    points = _plane(_TILE_UNITS, _TILE_UNITS)
    if brick is None:
        return paint.sample(points, 4)
    width, height = brick
    course, row = np.divmod(points[..., 1], height)
    column = (points[..., 0] + course % 2 * width // 2) % width
    return paint.sample(points, np.where((row < 2) | (column < 2), 1, 4))


def _fence() -> np.ndarray:
    points = _plane(32, FENCE_HEIGHT_UNITS)
    post = points[..., 0] < 5
    rail = np.isin(points[..., 1], (4, 5, 6, 14, 15, 16))
    rgb = Paint("plank").sample(points, np.where(post, 1, 3))
    return np.dstack([rgb, np.uint8(255) * (post | rail)])


def sky(cloud_share: float = 0.14) -> np.ndarray:
    points = _plane(256, 256)
    cloud = (cell_noise(points * (1, 4, 1), 32) < cloud_share) & (points[..., 1] < 176)
    return shaded(np.where(cloud[..., None], COLOURS["snow"], COLOURS["sky"]), np.array(4))
