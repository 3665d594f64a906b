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
        # Only the rays within the box's outline can hit it. A pixel is spared for rounding.
        left, past_right = _pixel_span(extent[None], right, units_per_pixel)
        bottom, top = _pixel_span(extent[None], up, units_per_pixel)
        window = np.s_[
            max(top_edge - top - 1, 0) : top_edge - bottom + 1,
            max(left - left_edge - 1, 0) : past_right - left_edge + 1,
        ]
        _paint_box(box.paint, extent, starts[window], to_viewer, rgba[window], nearest[window])
    return rgba, (-left_edge, top_edge)


def _paint_box(
    paint: Paint,
    extent: np.ndarray,
    starts: np.ndarray,
    to_viewer: np.ndarray,
    rgba: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """Update ``rgba`` and ``nearest`` where the rays meet this box before any other so far."""
    # One plane for each axis, since numpy is slow to reduce a last axis of three.
    planes = np.ascontiguousarray(starts.transpose(2, 0, 1))
    low, high = (extent.T[..., None, None] - planes) / to_viewer[:, None, None]
    near_faces = np.maximum(low, high)
    depth = near_faces.min(axis=0)
    hit = (depth > np.minimum(low, high).max(axis=0)) & (depth > nearest)
    nearest[hit] = depth[hit]
    just_inside = starts[hit] + (depth[hit, None] - 0.01) * to_viewer
    rgba[hit, :3] = paint.sample(just_inside, _SHADE_OF_FACE[near_faces[:, hit].argmin(0)])
    rgba[hit, 3] = 255


def _pixel_span(extents: np.ndarray, axis: np.ndarray, units_per_pixel: float) -> tuple[int, int]:
    along = extents * axis[:, None] / units_per_pixel
    return int(np.floor(along.min(2).sum(1).min())), int(np.ceil(along.max(2).sum(1).max()))
