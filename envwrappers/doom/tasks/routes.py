"""Shortest walks among rectangles."""

from __future__ import annotations

import functools

import numpy as np
import scipy  # It loads ``sparse`` on first use, and only teachers use it.

from envwrappers.doom.tasks.scene import Point, Rect

_CLEARANCE_UNITS = 28
# Corners lie outside the clearance, so the next one comes into view before this one is reached.
_CORNER_UNITS = 36
_OUTWARD = np.array([-1.0, -1.0, 1.0, 1.0])


def crossings(starts: np.ndarray, ends: np.ndarray, rects: np.ndarray) -> np.ndarray:
    """Return (..., rectangle): whether the segment between (..., 2) points enters it."""
    starts = starts[..., None, :]
    direction = ends[..., None, :] - starts
    direction = np.where(direction == 0, 1e-9, direction)
    low, high = (rects[:, :2] - starts) / direction, (rects[:, 2:] - starts) / direction
    enters = np.maximum(np.minimum(low, high).max(axis=-1), 0)
    return enters < np.minimum(np.maximum(low, high).min(axis=-1), 1)


def next_waypoint(here: Point, goal: Point, obstacles: tuple[Rect, ...]) -> Point:
    """Return the first point on the shortest walk to the goal that keeps clear of obstacles."""
    if not obstacles:
        return goal
    start = np.array(here)
    grown = _grown(np.array(obstacles), np.array([here, goal]))
    if not crossings(start, np.array(goal), grown).any():
        return goal
    corners, remaining = _corners_towards(goal, obstacles)
    step = np.linalg.norm(corners - start, axis=1)
    usable = ~crossings(start, corners, grown).any(axis=-1) & (step > 4)
    total = np.where(usable, step + remaining, np.inf)
    return goal if np.isinf(total.min()) else tuple(corners[total.argmin()].tolist())


def _grown(rects: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Add the clearance to each rectangle, short of swallowing any of the points."""
    gaps = np.maximum(rects[:, :2] - points[:, None], points[:, None] - rects[:, 2:]).max(axis=-1)
    return rects + np.minimum(gaps.min(axis=0) - 0.5, _CLEARANCE_UNITS)[:, None] * _OUTWARD


@functools.lru_cache(maxsize=64)
def _corners_towards(goal: Point, obstacles: tuple[Rect, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the goal and the points off each corner, and the walk from each to the goal."""
    rects = np.array(obstacles)
    corners = (rects + _CORNER_UNITS * _OUTWARD)[:, [[0, 1], [0, 3], [2, 3], [2, 1]]]
    points = np.vstack([goal, corners.reshape(-1, 2)])
    blocked = crossings(points[:, None], points[None], _grown(rects, points[:1])).any(axis=-1)
    lengths = np.linalg.norm(points[:, None] - points[None], axis=-1)
    return points, scipy.sparse.csgraph.dijkstra(np.where(blocked, 0, lengths), indices=0)
