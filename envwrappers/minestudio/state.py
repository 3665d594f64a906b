"""What the game tells the judges at each tick."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from envwrappers.minerl.pose import pose_of

Cell = tuple[int, int, int]

_EYE_HEIGHT_BLOCKS = 1.62
_ROUNDING_BLOCKS = 1e-3
# The other counters of the group "custom" run on by themselves, with time and distance.
_CUSTOM_EVENTS = ("open_chest", "deaths")


@dataclass(frozen=True)
class State:
    """Names are Minecraft's, without the ``minecraft:`` prefix.

    Attributes:
        counts: the game's running totals, under names such as ``"kill_entity:sheep"``.
        items: the kinds of item in the inventory.
        blocks: the blocks that were asked for, by their place in the world. Air is left out.
    """

    pose: Mapping[str, float]
    counts: Counter[str]
    items: frozenset[str]
    blocks: Mapping[Cell, str]
    alive: bool = True

    @classmethod
    def from_report(cls, report: Mapping[str, Any]) -> State:
        pose = pose_of(report["location"])
        counts = {
            f"{group}:{_short(name)}": int(count)
            for group, totals in report["counters"].items()
            for name, count in totals.items()
            if group != "custom" or _short(name) in _CUSTOM_EVENTS
        }
        blocks = {
            # Whole offsets count from the feet's block, and fractional ones from the feet.
            _cell_of({axis: _sum(pose[axis], voxel[axis]) for axis in "xyz"}): _short(voxel["type"])
            for voxel in report["voxels"]
        }
        alive = report["health"] is None or report["health"] > 0
        return cls(pose, Counter(counts), frozenset(map(_short, report["items"])), blocks, alive)

    @property
    def cell(self) -> Cell:
        """The block that the player's feet are in."""
        return _cell_of(self.pose)

    def sight_line(self, distances_blocks: np.ndarray) -> np.ndarray:
        """Return the (n, 3) points under the crosshair, at these distances from the eye."""
        pitch, yaw = math.radians(self.pose["pitch"]), math.radians(self.pose["yaw"])
        # Yaw 0 faces +z, and a right turn leads to -x.
        level = math.cos(pitch)
        direction = [-math.sin(yaw) * level, -math.sin(pitch), math.cos(yaw) * level]
        eye = [self.pose["x"], self.pose["y"] + _EYE_HEIGHT_BLOCKS, self.pose["z"]]
        return np.array(eye) + np.outer(distances_blocks, direction)


def _cell_of(pose: Mapping[str, float]) -> Cell:
    return math.floor(pose["x"]), math.floor(pose["y"]), math.floor(pose["z"])


def _sum(position: float, offset: float) -> float:
    """A fractional offset leads to a block's very corner, and rounding must not fall short."""
    return position + offset + (0.0 if float(offset).is_integer() else _ROUNDING_BLOCKS)


def _short(name: str) -> str:
    return name.removeprefix("minecraft:")
