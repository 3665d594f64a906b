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
        geometry, slopes = self.geometry, self._slopes_of(rows)
        lines, sectors, depths = self._stops(columns, slopes)
        heights, both = self.eye[2] + slopes * depths, geometry.sectors[lines]
        levels = heights.clip(geometry.floors[sectors], geometry.ceilings[sectors])
        is_sky = (heights > levels) & geometry.skies[sectors]
        # No wall is drawn between two skies.
        is_open = geometry.skies[both].all(1) & (both[:, 1] >= 0)
        is_sky |= is_open & (heights > geometry.ceilings[both].min(1))
        depths = np.where(heights == levels, depths, (levels - self.eye[2]) / slopes)
        return np.where(is_sky, np.nan, depths)

    def points_at(self, columns: np.ndarray, rows: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Return (pixel, 3): what each pixel shows, given how far ahead that is."""
        rays = np.column_stack([self._rays()[columns], self._slopes_of(rows)])
        return self.eye + depths[:, None] * rays

    def spot_at(self, column: int, row: int) -> np.ndarray | None:
        """Return the (x, y, z) of the floor that a pixel shows, or at the foot of its wall."""
        slopes = self._slopes_of(np.array([row]))
        _, (sector,), (depth,) = self._stops(np.array([column]), slopes)
        floor, height = self.geometry.floors[sector], self.eye[2] + slopes[0] * depth
        if not height <= self.geometry.ceilings[sector]:
            return None
        ahead = (floor - self.eye[2]) / slopes[0] if height < floor else depth - 1
        return np.append(self.eye[:2] + ahead * self._rays()[column], floor)

    def _stops(self, columns: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the first line that each ray cannot pass, the sector before it, and its depth.

        The depth is NaN where there is none within reach.
        """
        geometry, origin = self.geometry, self.eye[:2]
        distinct, ray_of = np.unique(columns, return_inverse=True)
        rays = self._rays()[distinct]
        lines = geometry.lines_within(np.vstack([origin, origin + _FARTHEST_UNITS * rays]))
        lines = np.append(lines, 0)  # One that is never met, for the rays that meet no other.
        depths = meetings(geometry, origin, rays, lines)
        depths[:, -1] = np.nan
        depths[depths > _FARTHEST_UNITS] = np.nan
        order = depths.argsort()[:, : np.isfinite(depths).sum(1).max() + 1]
        depths, lines = np.take_along_axis(depths, order, 1)[ray_of], lines[order][ray_of]
        heights, (bottoms, tops) = self.eye[2] + slopes[:, None] * depths, geometry.openings
        passes = (bottoms[lines] < heights) & (heights < tops[lines])
        stops = np.arange(len(columns)), passes.argmin(1)
        lines = lines[stops]
        from_behind = cross(geometry.ends[lines] - geometry.starts[lines], rays[ray_of]) < 0
        return lines, geometry.sectors[lines, from_behind.astype(int)], depths[stops]

    def _slopes_of(self, rows: np.ndarray) -> np.ndarray:
        """A row of the status bar gets NaN."""
        return np.append(self._slopes(), np.nan).take(rows, mode="clip")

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
