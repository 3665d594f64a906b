"""Changes a finished frame's colours, light and field of view, and puts a HUD over it."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from envwrappers.doom.art.palette import COLOURS, SHADES, named_shades
from envwrappers.doom.tasks.kinds import BANNER_COLOURS

_NAMES = list(COLOURS)
# Most games agree roughly on these, so they go only this share of the way to a random colour.
_MAX_DRIFT = {"lava": 0.3, "flame": 0.3, "water": 0.45, "foam": 0.45, "sky": 0.45}
_MIN_LANDMARK_DISTANCE = 85  # Between two colours, in RGB.


@dataclass(frozen=True)
class Film:
    """How one camera shows one scene.

    Attributes:
        colours: uint8 (256, 1, 3), what stands for each of the engine's colours.
        lens: the 3x3 map from the engine's pixels to the picture's.
        hud: boxes, each with a colour.
    """

    colours: np.ndarray
    lens: np.ndarray
    hud: tuple[tuple[tuple[slice, slice], np.ndarray], ...]

    @classmethod
    def draw(cls, seed: int, size: tuple[int, int], camera: int) -> Film:
        """Return the agent's film for camera 0. Other cameras also tilt, and differ in light."""
        scene_rng, camera_rng = np.random.default_rng(seed), np.random.default_rng([seed, camera])
        colours = _scene_colours(scene_rng) * camera_rng.uniform(0.8, 1.1, (len(COLOURS), 1, 1))
        table = np.zeros((256, 1, 3), np.uint8)
        table[1 : 1 + colours.size // 3, 0] = colours.reshape(-1, 3).clip(0, 255)
        zoom = scene_rng.uniform((1.0, 0.9), (1.25, 1.25))
        tilt = camera_rng.uniform(-0.02, 0.13) if camera else 0.0
        return cls(table, _lens(size, zoom, tilt), _hud(size, scene_rng))

    def picture(self, frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        packed = cv2.cvtColor(frame, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0] & 0xFFFFFF
        recoloured = cv2.applyColorMap(_palette_indices().take(packed), self.colours)
        picture = self._through_lens(cv2.resize(recoloured, size), cv2.INTER_LINEAR)
        for box, colour in self.hud:
            picture[box] = picture[box] // 3 + colour
        return picture

    def labels(self, labels: np.ndarray) -> np.ndarray:
        """Return a map of labels, at the picture's size, moved as the picture's pixels are."""
        return self._through_lens(labels, cv2.INTER_NEAREST)

    def sources(self, pixels: np.ndarray) -> np.ndarray:
        """Return where the engine drew each of the picture's (pixel, 2), as (x, y)."""
        return cv2.perspectiveTransform(pixels[None], np.linalg.inv(self.lens))[0]

    def _through_lens(self, image: np.ndarray, interpolation: int) -> np.ndarray:
        return cv2.warpPerspective(
            image, self.lens, image.shape[1::-1], None, interpolation, cv2.BORDER_REPLICATE
        )


@functools.cache
def _palette_indices() -> np.ndarray:
    shades = named_shades().reshape(-1, 3).astype(np.uint32)
    indices = np.zeros(1 << 24, np.uint8)
    indices[shades @ (1, 1 << 8, 1 << 16)] = np.arange(1, len(shades) + 1)
    return indices


def _scene_colours(rng: np.random.Generator) -> np.ndarray:
    """Return (colour, shade, 3)."""
    drift = rng.uniform(0, 1, len(COLOURS)) * rng.uniform(0.1, 1.0)
    drift *= [_MAX_DRIFT.get(name, 1.0) for name in COLOURS]
    plain = np.array(list(COLOURS.values()))
    colours = plain + drift[:, None] * (rng.uniform(0, 255, plain.shape) - plain)
    colours *= [[rng.uniform(0.85 if name in _MAX_DRIFT else 0.45, 1.15)] for name in COLOURS]
    if rng.random() < 0.3:  # Buildings are often made of the ground that they stand on.
        colours[_NAMES.index("sandstone")] = colours[_NAMES.index("sand")] * rng.uniform(0.7, 0.95)
    taken = [colours[_NAMES.index("sky")]]
    for name in rng.permutation(BANNER_COLOURS):
        while True:
            colour = 255 * rng.beta(0.55, 0.65, 1 if rng.random() < 0.3 else 3) * np.ones(3)
            if np.linalg.norm(colour - taken, axis=1).min() >= _MIN_LANDMARK_DISTANCE:
                break
        taken.append(colour)
        colours[_NAMES.index(name)] = colour
    shades = SHADES ** rng.uniform(0.3, 2.5, (len(COLOURS), 1))
    return rng.uniform(0.7, 1.15) * colours[:, None] * shades[..., None]


def _lens(size: tuple[int, int], zoom: np.ndarray, tilt: float) -> np.ndarray:
    """Zoom about the crosshair. ``tilt`` looks down by that share of the picture's height."""
    width, height = size
    centred = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, 1]])
    # The engine shears where a true camera would turn, which makes uprights lean apart.
    turned = np.array([[zoom[0], 0, 0], [0, zoom[1], -tilt * height], [0, 2 * tilt / height, 1]])
    return np.linalg.inv(centred) @ turned @ centred


def _hud(
    size: tuple[int, int], rng: np.random.Generator
) -> tuple[tuple[tuple[slice, slice], np.ndarray], ...]:
    def box(x: float, y: float, half_width: float, half_height: float) -> tuple[slice, slice]:
        rows = (round(size[1] * edge) for edge in (y - half_height, y + half_height))
        columns = (round(size[0] * edge) for edge in (x - half_width, x + half_width))
        return slice(*rows), slice(*columns)

    bright, arm = np.full(3, 170, np.uint8), rng.uniform(0.008, 0.02)
    crosshair = [(box(0.5, 0.5, arm, 0.003), bright), (box(0.5, 0.5, 0.002, 1.8 * arm), bright)]
    panels = [
        (
            box(rng.uniform(0.3, 0.7), 0.96, rng.uniform(0.02, 0.25), rng.uniform(0.02, 0.04)),
            np.full(3, rng.integers(100), np.uint8),
        )
        for _ in range(rng.integers(3))
    ]
    return tuple(crosshair * (rng.random() < 0.6) + panels)
