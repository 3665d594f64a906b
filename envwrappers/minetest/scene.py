"""What a scene is made of."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from envwrappers.minetest.geometry import GROUND_Y, Pose, visible_mask

Node = tuple[int, int, int]

#: The y of the nodes that stand on the ground.
FIRST_LAYER = 3
DOOR, CHEST, RAIL = "doors:door_wood_a", "default:chest", "carts:rail"
WATER, LAVA = "default:water_source", "default:lava_source"

_DOOR_THICKNESS = 2 / 16
_FLAT_THICKNESS = 1 / 64


@dataclass(frozen=True)
class Box:
    """Nodes of one kind, from ``low`` to ``high`` inclusive.

    Attributes:
        facing: Minetest's facedir. The front is to -z at 0, then -x, +z and +x.
    """

    node: str
    low: Node
    high: Node
    facing: int = 0

    def placed(self, x: int, z: int, quarter_turns: int) -> Box:
        """Return the box turned right about the origin, and then moved."""
        corners = np.array([self.low, self.high])
        for _ in range(quarter_turns):
            corners = corners[:, ::-1] * (1, 1, -1)
        low, high = (np.sort(corners, axis=0) + np.array([x, 0, z])).tolist()
        has_a_front = self.node in (DOOR, CHEST)
        facing = (self.facing + quarter_turns) % 4 if has_a_front else 0
        return Box(self.node, tuple(low), tuple(high), facing)

    def opened(self) -> Box:
        """Return a door swung a quarter turn on its hinge."""
        return replace(self, facing=(self.facing + 1) % 4)

    @functools.cached_property
    def shape(self) -> np.ndarray:
        """The (2, 3) lowest and highest corner of what is drawn."""
        shape = np.array([self.low, self.high]) + np.array([[-0.5], [0.5]])
        if self.node == DOOR:  # Its model is two nodes high, along the node's front.
            axis, side = ((2, 0), (0, 0), (2, 1), (0, 1))[self.facing]
            shape[1 - side, axis] = shape[side, axis] + _DOOR_THICKNESS * (1 - 2 * side)
            shape[1, 1] += 1
        elif self.node == RAIL or self.high[1] < FIRST_LAYER:
            shape[:, 1] = GROUND_Y, GROUND_Y + _FLAT_THICKNESS
        return shape


def shapes_of(boxes: Iterable[Box]) -> np.ndarray:
    return np.array([box.shape for box in boxes]).reshape(-1, 2, 3)


def bounds_of(boxes: Iterable[Box]) -> np.ndarray:
    """Return the (2, 3) lowest and highest node of some boxes."""
    corners = np.array([corner for box in boxes for corner in (box.low, box.high)])
    return np.array([corners.min(axis=0), corners.max(axis=0)])


@dataclass(frozen=True)
class Thing:
    """What a goal can mark: the boxes that its mask covers, and those that come with them."""

    marked: tuple[Box, ...]
    unmarked: tuple[Box, ...]

    @property
    def parts(self) -> tuple[Box, ...]:
        return (*self.marked, *self.unmarked)


@dataclass(frozen=True)
class Site(Thing):
    """One of a task's look-alikes, with the pillar that stands beside it."""

    landmark: Box


@dataclass(frozen=True)
class Scene:
    """A world, and where the agent and the goal camera stand in it.

    Attributes:
        ground: the floor, and a cave's roof. They hide nothing.
        scenery: the boundary and the barriers.
        bystanders: single nodes that stand among the sites.
        side_camera: its feet are in the air.
        target: the index of a site, as is ``decoy``.
    """

    ground: tuple[Box, ...]
    scenery: tuple[Box, ...]
    bystanders: tuple[Box, ...]
    sites: tuple[Site, ...]
    start: Pose
    side_camera: Pose
    target: int = 0
    decoy: int = 1

    @property
    def objects(self) -> tuple[Box, ...]:
        """Everything but the ground."""
        on_sites = (box for site in self.sites for box in (*site.parts, site.landmark))
        return (*self.scenery, *self.bystanders, *on_sites)

    @functools.cached_property
    def things(self) -> dict[int, Thing]:
        """By number, from 1: the target, the other sites, the landmarks and the bystanders."""
        sites = sorted(self.sites, key=lambda site: site != self.sites[self.target])
        singles = (Thing((box,), ()) for box in (*(x.landmark for x in sites), *self.bystanders))
        return dict(enumerate((*sites, *singles), 1))

    def look_alikes_of(self, thing: Thing) -> list[Thing]:
        """Return the other things of its kind. Landmarks are of one kind, whatever their colour."""
        landmarks = {site.landmark for site in self.sites}

        def kind(each: Thing) -> str:
            return "landmark" if each.marked[0] in landmarks else each.marked[0].node

        return [x for x in self.things.values() if x != thing and kind(x) == kind(thing)]


def mask_of(
    wanted: Iterable[Box], objects: Iterable[Box], pose: Pose, size: tuple[int, int]
) -> np.ndarray:
    """Return where some of the objects show in a (width, height) picture taken from a pose."""
    wanted = tuple(wanted)
    others = (box for box in objects if box not in wanted)
    return visible_mask(shapes_of(wanted), shapes_of(others), pose, size)
