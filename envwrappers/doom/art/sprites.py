"""Draws models made of boxes as Doom sprites, from all round."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from envwrappers.doom.art.palette import COLOURS, Paint, png_bytes, shaded
from envwrappers.doom.wad import Lump

# ZDoom's names for 16 views, counter-clockwise from the front.
_VIEW_NAMES = "192A3B4C5D6E7F8G"
_SHADE_OF_FACE = np.array([4, 2, 5])  # Front and back, sides, top.


@dataclass(frozen=True)
class Box:
    """Extents in map units. x points to the model's front, and z up from the floor."""

    x: tuple[float, float]
    y: tuple[float, float]
    z: tuple[float, float]
    paint: Paint


@dataclass(frozen=True)
class Model:
    """Boxes, and how to photograph them.

    A sprite is flat, so one fixed ``elevation_degrees`` stands in for looking down on it.
    A model that is not ``turning`` shows its front to every viewer.
    """

    boxes: tuple[Box, ...]
    elevation_degrees: float = 8.0
    turning: bool = True


def sprite_lumps(
    frame_name: str, model: Model, units_per_pixel: int, tint: str | None = None
) -> list[Lump]:
    """Return one lump per view of the frame, whose name is four letters and a frame letter."""
    lumps = []
    for index, view in enumerate(_VIEW_NAMES if model.turning else "0"):
        rgba, origin = draw(model, 360 * index / len(_VIEW_NAMES), units_per_pixel)
        if tint:
            brightness = rgba[..., :3].max(axis=-1) // 52
            rgba[..., :3] = shaded(np.array(COLOURS[tint]), brightness)
        lumps.append((frame_name + view, png_bytes(rgba, origin)))
    return lumps


def draw(
    model: Model, azimuth_degrees: float, units_per_pixel: float
) -> tuple[np.ndarray, tuple[int, int]]:
    """Cast parallel rays at the model. Return RGBA and the (column, row) of its origin."""
    # The nudge keeps rays off being exactly parallel to a face.
    azimuth, elevation = np.radians([azimuth_degrees + 0.01, model.elevation_degrees + 0.01])
    right = np.array([-np.sin(azimuth), np.cos(azimuth), 0.0])
    to_viewer = np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
    up = np.cross(to_viewer, right)

    extents = np.array([(box.x, box.y, box.z) for box in model.boxes])
    left_edge, right_edge = _pixel_span(extents, right, units_per_pixel)
    bottom_edge, top_edge = _pixel_span(extents, up, units_per_pixel)
    across = (np.arange(left_edge, right_edge) + 0.5) * units_per_pixel
    upward = (np.arange(top_edge, bottom_edge, -1) - 0.5) * units_per_pixel
    starts = across[None, :, None] * right + upward[:, None, None] * up

    rgba = np.zeros((*starts.shape[:2], 4), np.uint8)
    nearest = np.full(starts.shape[:2], -np.inf)
    for box, extent in zip(model.boxes, extents, strict=True):
        low, high = (extent[:, 0] - starts) / to_viewer, (extent[:, 1] - starts) / to_viewer
        near_faces = np.maximum(low, high)
        depth = near_faces.min(axis=-1)
        hit = (depth > np.minimum(low, high).max(axis=-1)) & (depth > nearest)
        nearest[hit] = depth[hit]
        just_inside = starts[hit] + (depth[hit, None] - 0.01) * to_viewer
        rgba[hit, :3] = box.paint.sample(just_inside, _SHADE_OF_FACE[near_faces[hit].argmin(-1)])
        rgba[hit, 3] = 255
    return rgba, (-left_edge, top_edge)


def _pixel_span(extents: np.ndarray, axis: np.ndarray, units_per_pixel: float) -> tuple[int, int]:
    along = extents * axis[:, None] / units_per_pixel
    return int(np.floor(along.min(2).sum(1).min())), int(np.ceil(along.max(2).sum(1).max()))
