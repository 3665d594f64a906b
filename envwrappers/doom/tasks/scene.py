"""A scene as plain geometry, in map units: x is east, y north, and headings run anticlockwise."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from envwrappers.camera import wrap_degrees
from envwrappers.doom.tasks.kinds import Kind

Point = tuple[float, float]


class Rect(NamedTuple):
    west: float
    south: float
    east: float
    north: float

    @classmethod
    def around(cls, x: float, y: float, half_width: float, half_depth: float | None = None) -> Rect:
        half_depth = half_width if half_depth is None else half_depth
        return cls(x - half_width, y - half_depth, x + half_width, y + half_depth)

    def gap_to(self, other: Rect) -> float:
        """Return the larger of the gaps along x and y, negative when they overlap."""
        return max(
            self.west - other.east,
            other.west - self.east,
            self.south - other.north,
            other.south - self.north,
        )

    def contains(self, x: float, y: float) -> bool:
        return self.west <= x <= self.east and self.south <= y <= self.north

    def outline(self) -> tuple[Point, ...]:
        """Return the corners, clockwise."""
        west, south, east, north = self
        return (west, south), (west, north), (east, north), (east, south)


class Camera(NamedTuple):
    x: float
    y: float
    heading_degrees: float

    def bearing_to(self, x: float, y: float) -> float:
        """Return the yaw that would face a point: positive to the right, like the action's."""
        return wrap_degrees(self.heading_degrees - math.degrees(math.atan2(y - self.y, x - self.x)))

    def distance_to(self, x: float, y: float) -> float:
        return math.hypot(x - self.x, y - self.y)


@dataclass(frozen=True)
class Thing:
    """An object where it starts; ``z`` is its base above the arena's floor."""

    kind: Kind
    x: float
    y: float
    z: float = 0
    heading_degrees: int = 270


@dataclass(frozen=True)
class Plot:
    """A polygon of other ground, clockwise. Raised or fenced, it cannot be entered or left."""

    outline: tuple[Point, ...]
    texture: str
    height: int = 0
    fenced: bool = False


@dataclass(frozen=True)
class Site:
    """One of the look-alikes, with what is built round it.

    Attributes:
        parts: the objects that belong to it.
        marked: how many of the first parts its mask covers.
        walls: what blocks walking and reaching.
        enclosure: what blocks walking, but can be reached over.
    """

    x: float
    y: float
    parts: tuple[Thing, ...]
    marked: int
    plots: tuple[Plot, ...] = ()
    walls: tuple[Rect, ...] = ()
    enclosure: Rect | None = None

    @property
    def middle(self) -> Point:
        """The middle of what its mask covers at the start. An animal starts off its pen's."""
        return (self.parts[0].x, self.parts[0].y) if self.marked == 1 else (self.x, self.y)


@dataclass(frozen=True)
class Scene:
    """Everything that a seed fixes.

    Attributes:
        boundary: textures of the west, north, east and south walls.
        bystanders: objects of other kinds, which it is also wrong to act on.
        landmarks: one beside each site, in the same order, then any others.
        barriers: obstacles between the agent and the sites.
        cameras: the goal camera of each viewpoint.
        hidden_start: the start when the agent must not see the target.
    """

    boundary: tuple[str, ...]
    sites: tuple[Site, ...]
    bystanders: tuple[Thing, ...]
    landmarks: tuple[Thing, ...]
    barriers: tuple[Rect, ...]
    start: Camera
    hidden_start: Camera
    cameras: dict[str, Camera]
    target: int
    decoy: int

    @property
    def things(self) -> tuple[Thing, ...]:
        parts = (part for site in self.sites for part in site.parts)
        return (*parts, *self.bystanders, *self.landmarks)

    def left_to_right(self, camera: Camera) -> list[int]:
        """Return the indices of the sites, in the order that a camera facing them shows them."""
        bearings = [camera.bearing_to(*site.middle) for site in self.sites]
        return sorted(range(len(bearings)), key=bearings.__getitem__)
