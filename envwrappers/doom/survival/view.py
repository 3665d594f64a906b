"""What one frame shows. It is all that the survival teachers are told."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
import vizdoom as vzd

from envwrappers.doom.survival.terrain import CAVE_HALF_WIDTH_UNITS, Terrain
from envwrappers.doom.tasks.scene import Camera, Point

HALF_VIEW_DEGREES = 50  # The screen ends at 53.
#: The directions in which the distance to a wall is read.
WALL_BEARINGS_DEGREES = np.arange(-40, 41, 10)

_LEAST_MOUTH_DEGREES = 7  # Narrower, the mouth is a few pixels of a small frame.


class Sighting(NamedTuple):
    """Something on the screen. Its bearing is in degrees, positive to the right."""

    name: str
    bearing: float
    distance: float


class View:
    """Reads a state's frame through its labels and the walls in its field of view."""

    def __init__(self, state: vzd.GameState, terrain: Terrain) -> None:
        x, y, _, self.pitch_degrees, heading = state.game_variables[:5].tolist()
        self.player = Camera(x, y, heading)
        self.depth_in_cave = terrain.depth_in_cave(x, y)
        self._state = state
        self._terrain = terrain

    @functools.cached_property
    def objects(self) -> list[Sighting]:
        """The objects that have pixels in the frame, unless a wall hides their middle."""
        seen = [
            self._sighting(label.object_name, (label.object_position_x, label.object_position_y))
            for label in self._state.labels
        ]
        headings = [self.player.heading_degrees - each.bearing for each in seen]
        walls = self._terrain.free_distances(self.player[:2], headings).tolist()
        return [each for each, wall in zip(seen, walls, strict=True) if each.distance < wall]

    @functools.cached_property
    def wall_distances(self) -> np.ndarray:
        headings = self.player.heading_degrees - WALL_BEARINGS_DEGREES
        return self._terrain.free_distances(self.player[:2], headings)

    @functools.cached_property
    def cave(self) -> Sighting | None:
        """The deepest point along the cave's middle that shows, if the mouth is plain to see."""
        left, right = (self.player.bearing_to(*end) for end in self._terrain.mouth)
        if abs(right - left) < _LEAST_MOUTH_DEGREES:
            return None
        for depth in (2 * CAVE_HALF_WIDTH_UNITS, 0):
            point = self._terrain.cave_point(0, depth)
            sighting = self._sighting("cave", point)
            if (
                depth > self.depth_in_cave
                and abs(sighting.bearing) < HALF_VIEW_DEGREES
                and self._terrain.in_sight(self.player[:2], point)
            ):
                return sighting
        return None

    def _sighting(self, name: str, point: Point) -> Sighting:
        return Sighting(name, self.player.bearing_to(*point), self.player.distance_to(*point))
