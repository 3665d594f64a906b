"""A valley: cliffs all round, a few hills, and one cave in a cliff."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from envwrappers.doom.tasks.scene import Point, Rect

HALF_WIDTH_UNITS = 672
CAVE_HALF_WIDTH_UNITS = 96
CAVE_DEPTH_UNITS = 288

Wall = tuple[Point, Point]


@dataclass(frozen=True)
class Terrain:
    """The ground plan.

    Attributes:
        cave_side: 0 to 3 for the north, west, south or east cliff.
        cave_offset: how far right of that cliff's middle the cave lies, seen from the valley.
        textures: of the cliffs, and then of each hill.
    """

    hills: tuple[Rect, ...]
    cave_side: int
    cave_offset: int
    textures: tuple[str, ...]

    def cave_point(self, right: float, depth: float) -> Point:
        """Return a point by its place from the middle of the cave's mouth."""
        x, y = self.cave_offset + right, HALF_WIDTH_UNITS + depth
        for _ in range(self.cave_side):
            x, y = -y, x
        return x, y

    def depth_in_cave(self, x: float, y: float) -> float:
        """Return how far past the mouth a point that can be walked to lies; negative outside."""
        return (y, -x, -y, x)[self.cave_side] - HALF_WIDTH_UNITS

    @property
    def mouth(self) -> Wall:
        """From left to right, so with the valley on its right."""
        half = CAVE_HALF_WIDTH_UNITS
        return self.cave_point(-half, 0), self.cave_point(half, 0)

    # Every wall has the open ground on its right, which is a line's front in Doom.

    @property
    def cliff_walls(self) -> list[Wall]:
        half, offset = HALF_WIDTH_UNITS, self.cave_offset
        corners = ((half, 0), (half, -2 * half), (-half, -2 * half), (-half, 0))
        points = [self.cave_point(right - offset, depth) for right, depth in corners]
        return _walls_through([self.mouth[1], *points, self.mouth[0]])

    @property
    def cave_walls(self) -> list[Wall]:
        half = CAVE_HALF_WIDTH_UNITS
        back = [self.cave_point(right, CAVE_DEPTH_UNITS) for right in (-half, half)]
        return _walls_through([self.mouth[0], *back, self.mouth[1]])

    @property
    def hill_walls(self) -> list[list[Wall]]:
        outlines = (hill.outline()[::-1] for hill in self.hills)
        return [_walls_through([*outline, outline[0]]) for outline in outlines]

    def free_distances(self, origin: Point, headings_degrees: ArrayLike) -> np.ndarray:
        """Return how far one sees in each direction before a wall."""
        starts, spans = self._segments
        angles = np.radians(headings_degrees)[..., None]
        east, north = np.cos(angles), np.sin(angles)
        to_x, to_y = starts[0] - origin[0], starts[1] - origin[1]
        with np.errstate(divide="ignore", invalid="ignore"):
            across = east * spans[1] - north * spans[0]
            distance = (to_x * spans[1] - to_y * spans[0]) / across
            share = (to_x * north - to_y * east) / across
        return np.where((distance >= 0) & (share >= 0) & (share <= 1), distance, np.inf).min(-1)

    def in_sight(self, origin: Point, point: Point) -> bool:
        east, north = point[0] - origin[0], point[1] - origin[1]
        free = self.free_distances(origin, np.degrees(np.arctan2(north, east)))
        return bool(free >= np.hypot(east, north))

    def has_room(self, point: Point, clearance: float) -> bool:
        """Say whether a point in the valley is this far from every cliff and hill."""
        spot = Rect.around(*point, clearance)
        inside = max(map(abs, spot)) <= HALF_WIDTH_UNITS
        return inside and all(spot.gap_to(hill) >= 0 for hill in self.hills)

    @functools.cached_property
    def _segments(self) -> tuple[np.ndarray, np.ndarray]:
        hills = [wall for walls in self.hill_walls for wall in walls]
        ends = np.array([*self.cliff_walls, *self.cave_walls, *hills], float)
        return ends[:, 0].T, (ends[:, 1] - ends[:, 0]).T


def _walls_through(points: list[Point]) -> list[Wall]:
    return list(itertools.pairwise(points))
