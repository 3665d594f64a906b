"""Doom draws with 256 colours. Ours are a few named colours in six shades each."""

from __future__ import annotations

import io
import struct
from dataclasses import dataclass

import numpy as np
from PIL import Image, PngImagePlugin

from envwrappers.doom.wad import Lump

COLOURS = {
    "grass": (104, 164, 66),
    "leaves": (48, 116, 46),
    "dirt": (134, 96, 64),
    "bark": (98, 72, 42),
    "plank": (186, 146, 88),
    "chest": (178, 118, 40),
    "hay": (190, 172, 82),
    "sand": (224, 210, 158),
    "sandstone": (204, 170, 112),
    "stone": (138, 138, 138),
    "slate": (84, 86, 96),
    "coal": (36, 36, 40),
    "brick": (158, 84, 66),
    "moss": (100, 126, 92),
    "snow": (232, 238, 244),
    "wool": (244, 240, 232),
    "hide": (92, 60, 38),
    "skin": (226, 170, 150),
    "iron": (200, 202, 210),
    "emerald": (30, 222, 104),
    "diamond": (110, 232, 226),
    "water": (48, 98, 216),
    "foam": (120, 170, 240),
    "lava": (240, 92, 16),
    "flame": (255, 204, 48),
    "sky": (140, 188, 250),
    "red": (220, 30, 36),
    "orange": (250, 138, 20),
    "yellow": (252, 236, 40),
    "lime": (140, 250, 40),
    "cyan": (20, 210, 220),
    "blue": (30, 44, 214),
    "purple": (134, 40, 200),
    "pink": (252, 110, 200),
}
SHADES = np.array([0.66, 0.75, 0.84, 0.92, 1.0, 1.07])
_LIGHT_LEVELS = 32


@dataclass(frozen=True)
class Paint:
    """A noisy surface colour, with optional flecks of a second one."""

    colour: str
    fleck: str | None = None
    fleck_share: float = 0.3
    fleck_units: int = 8

    def sample(self, points: np.ndarray, lightest_shade: np.ndarray | int) -> np.ndarray:
        """Return uint8 RGB at (..., axes) points, given in map units."""
        rgb = np.broadcast_to(COLOURS[self.colour], (*points.shape[:-1], 3))
        if self.fleck:
            flecked = cell_noise(points, self.fleck_units) < self.fleck_share
            rgb = np.where(flecked[..., None], COLOURS[self.fleck], rgb)
        shade = lightest_shade - (cell_noise(points + 400, 4) < 0.35)
        return shaded(rgb, shade)


def shaded(rgb: np.ndarray, shade: np.ndarray | int) -> np.ndarray:
    return np.clip(rgb * SHADES[shade][..., None], 0, 255).astype(np.uint8)


_NOISE = np.random.RandomState(0).random_sample((32, 32, 32))


def cell_noise(points: np.ndarray, cell_units: int) -> np.ndarray:
    """Return a fixed value in [0, 1) for the cubic cell that holds each (x, y, z) point."""
    cells = np.floor(points / cell_units).astype(np.int64) % len(_NOISE)
    return _NOISE[cells[..., 0], cells[..., 1], cells[..., 2]]


def named_shades() -> np.ndarray:
    """Return uint8 (colour, shade, 3): everything that the engine can draw."""
    return shaded(np.array(list(COLOURS.values()))[:, None], np.arange(len(SHADES)))


def palette_lumps() -> list[Lump]:
    """Return the palette, and a light table that keeps every colour as it is."""
    named = named_shades()
    palette = np.zeros((256, 3), np.uint8)
    palette[1 : 1 + named.size // 3] = named.reshape(-1, 3)  # Index 0 means transparent.
    return [("PLAYPAL", palette.tobytes()), ("COLORMAP", bytes(range(256)) * (_LIGHT_LEVELS + 2))]


def png_bytes(rgba: np.ndarray, origin: tuple[int, int] | None = None) -> bytes:
    """Encode an image; ``origin`` is the (column, row) that ZDoom puts at the actor's feet."""
    chunks = PngImagePlugin.PngInfo()
    if origin is not None:
        chunks.add(b"grAb", struct.pack(">ii", *origin))
    encoded = io.BytesIO()
    Image.fromarray(rgba).save(encoded, "PNG", pnginfo=chunks, compress_level=1)
    return encoded.getvalue()
