"""Boxes of nodes, and what a camera sees of them.

Lengths are in nodes, whose centres lie at whole numbers. Y is up. At yaw 0 the player faces +z,
and at yaw 90 it faces +x.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

GROUND_Y = 2.5
EYE_HEIGHT = 1.47  # Minetest Game's player_api.
VERTICAL_FOV_DEGREES = 72.0

_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
_EDGES = np.array([(a, b) for b in range(8) for a in range(b) if (a ^ b).bit_count() == 1])
_TINY = 1e-9


class Pose(NamedTuple):
    """The feet's position, and the view in degrees, positive down and right."""

    x: float
    y: float
    z: float
    pitch: float
    yaw: float

    @property
    def eye(self) -> np.ndarray:
        return np.array([self.x, self.y + EYE_HEIGHT, self.z])

    def axes(self) -> np.ndarray:
        """Return the view's right, down and forward directions, as rows."""
        pitch, yaw = math.radians(self.pitch), math.radians(self.yaw)
        level, up = np.array([math.sin(yaw), 0, math.cos(yaw)]), np.array([0, 1, 0])
        right = np.array([math.cos(yaw), 0, -math.sin(yaw)])
        down = -math.sin(pitch) * level - math.cos(pitch) * up
        return np.array([right, down, math.cos(pitch) * level - math.sin(pitch) * up])

    def facing(self, point: Sequence[float] | np.ndarray) -> Pose:
        """Return this pose turned to look at a point.

        >>> Pose(0, 0, 0, 0, 0).facing((2, EYE_HEIGHT - 2, 0))[3:]
        (45.0, 90.0)
        """
        x, y, z = (np.asarray(point) - self.eye).tolist()
        pitch, yaw = math.atan2(-y, math.hypot(x, z)), math.atan2(x, z)
        return self._replace(pitch=math.degrees(pitch), yaw=math.degrees(yaw))


def visible_mask(
    wanted: np.ndarray, others: np.ndarray, pose: Pose, size: tuple[int, int]
) -> np.ndarray:
    """Return where some shapes show among others, as (height, width) booleans.

    A shape is its (2, 3) lowest and highest corner. Shapes that overlap do not hide each other.
    """
    eye = pose.eye
    first, end = _row_spans(np.concatenate([wanted, others]) - eye, pose.axes(), size)
    mask = np.zeros(size[::-1], bool)
    for index, shape in enumerate(wanted):
        rows = np.flatnonzero(first[index] < end[index])
        if not len(rows):
            continue
        rows_crossed = np.s_[rows[0] : rows[-1] + 1]
        left, right = first[index, rows].min(), end[index, rows].max()
        columns = np.arange(left, right, dtype=np.int16)
        starts, ends = first[:, rows_crossed, None], end[:, rows_crossed, None]
        shown = (starts[index] <= columns) & (columns < ends[index])
        for other in np.flatnonzero(_may_hide(others, shape, eye)) + len(wanted):
            if (starts[[index, other]].max(axis=0) < ends[[index, other]].min(axis=0)).any():
                shown &= (columns < starts[other]) | (ends[other] <= columns)
        mask[rows_crossed, left:right] |= shown
    return mask


def ray_lengths(shapes: np.ndarray, start: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Return how far a ray goes before it enters each shape; infinite where it misses."""
    crossings = (shapes - start) / np.where(direction == 0, _TINY, direction)
    enters = crossings.min(axis=1).max(axis=1).clip(0)
    return np.where(enters <= crossings.max(axis=1).min(axis=1), enters, np.inf)


def _may_hide(others: np.ndarray, shape: np.ndarray, eye: np.ndarray) -> np.ndarray:
    """Say which lie on the eye's side of every face of the shape that parts the two."""
    before, beyond = others[:, 1] <= shape[0], others[:, 0] >= shape[1]
    wrong_side = (before & (eye >= shape[0])) | (beyond & (eye <= shape[1]))
    return (before | beyond).any(axis=1) & ~wrong_side.any(axis=1)


def _row_spans(shapes: np.ndarray, axes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return (2, shape, row): the first and the past-the-last column in each shape's outline.

    The rays that meet a box are bounded by planes through the eye and the outline's edges. That
    holds for a box that reaches behind the camera too, so nothing needs clipping.
    """
    width, height = size
    corners = shapes[:, _CORNERS, np.arange(3)] @ axes.T
    normals = np.cross(corners[:, _EDGES[:, 0]], corners[:, _EDGES[:, 1]])
    normals = np.concatenate([normals, -normals], axis=1)
    on_outline = (normals @ corners.transpose(0, 2, 1) >= -_TINY).all(axis=2)
    owners, (across, down, ahead) = np.nonzero(on_outline)[0], normals[on_outline].T[..., None]
    across = np.where(across == 0, _TINY, across)
    focal_pixels = height / 2 / math.tan(math.radians(VERTICAL_FOV_DEGREES / 2))
    rows = np.arange(height) + 0.5 - height / 2
    limits = width / 2 - 0.5 - (down * rows + ahead * focal_pixels) / across
    columns = np.ceil(limits).clip(0, width).astype(np.int16)
    spans = np.zeros((2, len(shapes), height), np.int16)
    spans[1] = width
    for owner, is_left_edge, edge in zip(owners, across[:, 0] > 0, columns, strict=True):
        if is_left_edge:
            np.maximum(spans[0, owner], edge, out=spans[0, owner])
        else:
            np.minimum(spans[1, owner], edge, out=spans[1, owner])
    return spans
