"""Lines of sight through a map, and masks of walls and floors, which the engine does not label."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from envwrappers.doom.levels.geometry import Geometry

UP = np.array([0, 0, 1])

# The engine's field of view is that of a 4:3 picture, whose pixels are a fifth too tall.
_WIDENING = 4 / 3
_PIXEL_ASPECT = 1.2
_STATUS_BAR_SHARE = 32 / 200
_FARTHEST_UNITS = 2048


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def meetings(
    geometry: Geometry, origin: np.ndarray, rays: np.ndarray, lines: np.ndarray
) -> np.ndarray:
    """Return (ray, line): the multiple of each (ray, 2) at which it meets a line, or infinity."""
    offsets, moves = geometry.starts[lines] - origin, geometry.ends[lines] - geometry.starts[lines]
    turn = cross(rays[:, None], moves)
    turn[turn == 0] = 1e-12
    along_ray, along_line = cross(offsets, moves) / turn, cross(offsets, rays[:, None]) / turn
    return np.where((along_ray > 0) & (along_line >= 0) & (along_line <= 1), along_ray, np.inf)


def heights_seen(
    geometry: Geometry, eye: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and highest that an eye at (x, y, z) sees above each (point, 2)."""
    lines = geometry.lines_within(np.vstack([points, eye[:2]]))
    shares = meetings(geometry, eye[:2], points - eye[:2], lines)
    rays, met = np.nonzero(shares < 1 - 1e-6)
    bottoms, tops = (
        (edge[lines[met]] - eye[2]) / shares[rays, met] + eye[2] for edge in geometry.openings
    )
    lowest, highest = np.full(len(points), -np.inf), np.full(len(points), np.inf)
    np.maximum.at(lowest, rays, bottoms)
    np.minimum.at(highest, rays, tops)
    return lowest, highest


def sees(geometry: Geometry, eye: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Say whether no wall hides each (point, 3) from an eye."""
    lowest, highest = heights_seen(geometry, eye, points[:, :2])
    return (lowest < points[:, 2]) & (points[:, 2] < highest)


def first_obstacle(
    geometry: Geometry, origin: np.ndarray, heading_degrees: float, reach_units: float
) -> int | None:
    """Return the usable or shut line that a level ray meets first, as the use key's does."""
    heading = math.radians(heading_degrees)
    ray = reach_units * np.array([[math.cos(heading), math.sin(heading)]])
    lines = geometry.lines_within(np.vstack([origin, origin + ray]))
    bottoms, tops = geometry.openings
    lines = lines[geometry.usable[lines] | (bottoms[lines] >= tops[lines])]
    shares = meetings(geometry, origin, ray, lines)[0]
    return int(lines[shares.argmin()]) if len(lines) and shares.min() <= 1 else None


@dataclass(frozen=True)
class Lens:
    """How the engine draws a frame of ``size``, (width, height). Pitch shears it."""

    geometry: Geometry
    eye: np.ndarray
    heading_degrees: float
    pitch_degrees: float
    fov_degrees: float
    size: tuple[int, int]
    has_status_bar: bool = False

    def wall_mask(self, line: int, bottom: float, top: float) -> np.ndarray:
        """Return where the front of a line shows, between two heights."""
        geometry, mask = self.geometry, np.zeros(self.size[::-1], bool)
        start, end = geometry.starts[line], geometry.ends[line]
        if cross(end - start, self.eye[:2] - start) < 0:
            rays = self._rays()
            depths = meetings(geometry, self.eye[:2], rays, np.array([line]))[:, 0]
            if len(columns := np.flatnonzero(depths < _FARTHEST_UNITS)):
                depths = depths[columns]
                points = self.eye[:2] + depths[:, None] * rays[columns]
                lowest, highest = heights_seen(geometry, self.eye, points)
                heights = self.eye[2] + self._slopes()[:, None] * depths
                mask[: len(heights), columns] = (heights > np.maximum(lowest, bottom)) & (
                    heights < np.minimum(highest, top)
                )
        return mask

    def floor_mask(self, centre: np.ndarray, radius_units: float) -> np.ndarray:
        """Return where a level disc round (x, y, z) shows."""
        mask, rays, slopes = np.zeros(self.size[::-1], bool), self._rays(), self._slopes()
        rows = np.flatnonzero(slopes < 0)
        depths = (centre[2] - self.eye[2]) / slopes[rows]
        centre_depth = (centre[:2] - self.eye[:2]) @ rays.mean(0)
        crossing = (depths > 0) & (abs(depths - centre_depth) <= radius_units)
        rows, depths = rows[crossing], depths[crossing]
        east, north = (
            depths[:, None] * rays[:, axis] + self.eye[axis] - centre[axis] for axis in (0, 1)
        )
        mask[rows] = east**2 + north**2 < radius_units**2
        if len(columns := np.flatnonzero(mask.any(0))):
            depths = rays[columns] @ (centre[:2] - self.eye[:2]) / (rays[columns] ** 2).sum(1)
            middles = self.eye[:2] + depths[:, None] * rays[columns]
            above = np.column_stack([middles, np.full(len(columns), centre[2] + 1)])
            mask[:, columns[~sees(self.geometry, self.eye, above)]] = False
        return mask

    def surface_depths(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return how far ahead each pixel's wall, floor or ceiling is. The sky gets NaN."""
        geometry, origin, height = self.geometry, self.eye[:2], self.eye[2]
        distinct, column_of = np.unique(columns, return_inverse=True)
        rays = self._rays()[distinct]
        lines = geometry.lines_within(np.vstack([origin, origin + _FARTHEST_UNITS * rays]))
        depths = meetings(geometry, origin, rays, lines).clip(max=_FARTHEST_UNITS)
        # (pixel, line), from the nearest line that its ray meets.
        order = depths.argsort()[:, : (depths < _FARTHEST_UNITS).sum(1).max() + 1]
        depths, lines = np.take_along_axis(depths, order, 1)[column_of], lines[order][column_of]
        slopes = np.append(self._slopes(), np.nan).take(rows, mode="clip")
        heights = height + slopes[:, None] * depths
        bottoms, tops = geometry.openings
        passes = (bottoms[lines] < heights) & (heights < tops[lines]) & (depths < _FARTHEST_UNITS)
        stop = np.arange(len(rows)), passes.argmin(1)
        line, depth, there = lines[stop], depths[stop], heights[stop]
        from_behind = cross(geometry.ends[line] - geometry.starts[line], rays[column_of]) < 0
        sector = geometry.sectors[line, from_behind.astype(int)]
        level = there.clip(geometry.floors[sector], geometry.ceilings[sector])
        # No wall is drawn between two skies.
        is_sky = (there > level) & geometry.skies[sector]
        lowest_ceiling = geometry.ceilings[geometry.sectors[line]].min(1)
        is_open = geometry.skies[geometry.sectors[line]].all(1) & (geometry.sectors[line, 1] >= 0)
        is_unknown = is_sky | is_open & (there > lowest_ceiling) | (depth == _FARTHEST_UNITS)
        return np.where(is_unknown, np.nan, np.where(there == level, depth, (level - height) / slopes))

    def points_at(self, columns: np.ndarray, rows: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Return (pixel, 3): what each pixel shows, given how far ahead that is."""
        rays = np.column_stack([self._rays()[columns], self._slopes().take(rows, mode="clip")])
        return self.eye + depths[:, None] * rays

    def spot_at(self, column: int, row: int) -> np.ndarray | None:
        """Return the (x, y, z) of the floor that a pixel shows, or at the foot of its wall."""
        geometry, ray, slopes = self.geometry, self._rays()[column], self._slopes()
        if row >= len(slopes):
            return None
        origin, height, slope = self.eye[:2], self.eye[2], slopes[row]
        lines = geometry.lines_within(np.vstack([origin, origin + _FARTHEST_UNITS * ray]))
        depths = meetings(geometry, origin, ray[None], lines)[0]
        bottoms, tops = geometry.openings
        for line, depth in zip(lines[depths.argsort()], np.sort(depths), strict=True):
            if depth > _FARTHEST_UNITS:
                break
            from_behind = cross(geometry.ends[line] - geometry.starts[line], ray) < 0
            sector = geometry.sectors[line, int(from_behind)]
            floor, there = geometry.floors[sector], height + slope * depth
            if there < floor:
                return np.append(origin + ray * (floor - height) / slope, floor)
            if there > geometry.ceilings[sector]:
                break
            if not bottoms[line] < there < tops[line]:
                return np.append(origin + ray * (depth - 1), floor)
        return None

    def _focal_pixels(self) -> float:
        return self.size[0] / 2 / (_WIDENING * math.tan(math.radians(self.fov_degrees) / 2))

    def _rays(self) -> np.ndarray:
        """Return (column, 2): where each column looks, for one unit of depth."""
        heading, width = math.radians(self.heading_degrees), self.size[0]
        rightward = (np.arange(width) + 0.5 - width / 2) / self._focal_pixels()
        cos, sin = math.cos(heading), math.sin(heading)
        return np.stack([cos + rightward * sin, sin - rightward * cos], axis=1)

    def _slopes(self) -> np.ndarray:
        """Return the rise of each row above the status bar, for one unit of depth."""
        rows = round(self.size[1] * (1 - _STATUS_BAR_SHARE * self.has_status_bar))
        level = (rows / 2 - 0.5 - np.arange(rows)) / (_PIXEL_ASPECT * self._focal_pixels())
        return level - math.tan(math.radians(self.pitch_degrees))
