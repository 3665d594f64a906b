"""What is known of an episode: its scene, the latest frame's stamp, and what has happened."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from envwrappers.minetest.geometry import Pose
from envwrappers.minetest.scene import CHEST, DOOR, Box, Scene, Thing, mask_of
from envwrappers.minetest.stamp import Stamp
from envwrappers.minetest.tasks import Task

Event = dict[str, Any]


class Episode:
    """Follows the scene as it changes."""

    def __init__(self, task: Task, scene: Scene, stamp: Stamp) -> None:
        self.task = task
        self.scene = scene
        self.stamp = stamp
        self.has_died = False
        self.has_placed = False
        self._last_event_at: dict[tuple[float, ...], str] = {}

    def update(self, stamp: Stamp, reports: Iterable[dict[str, Any]]) -> list[Event]:
        """Take in a step's news, and return its events."""
        self.stamp = stamp
        events = []
        for report in reports:
            if "event" in report:
                events.append(report)
                self._last_event_at[report["x"], report["y"], report["z"]] = report["event"]
                self.has_placed |= report["event"] == "placed"
            self.has_died |= "died" in report
        return events

    def snapshot(self) -> Episode:
        """Return the episode as it is now. Further play leaves the copy as it is."""
        frozen = copy.copy(self)
        frozen._last_event_at = dict(self._last_event_at)
        return frozen

    def objects(self) -> list[Box]:
        """Return what stands in the scene now."""
        standing = (box for box in self.scene.objects if not self.was("dug", box))
        return [box.opened() if self._is_open_door(box) else box for box in standing]

    def marked(self, thing: Thing) -> list[Box]:
        """Return what a thing's mask covers now. A house's is its chest once it is open."""
        if any(map(self._is_open_door, thing.parts)):
            return [box for box in thing.parts if box.node == CHEST]
        return [box for box in thing.marked if not self.was("dug", box)]

    def mask(self, thing: Thing, pose: Pose, size: tuple[int, int]) -> np.ndarray:
        return mask_of(self.marked(thing), self.objects(), pose, size)

    def object_map(self, pose: Pose, size: tuple[int, int]) -> np.ndarray:
        """Return each pixel's number in ``scene.things``, in a (width, height) picture."""
        numbers = np.zeros(size[::-1], np.uint8)
        for number, thing in self.scene.things.items():
            numbers[self.mask(thing, pose, size)] = number
        return numbers

    def was(self, event: str, box: Box) -> bool:
        """Say whether this is the last that happened to a box."""
        return self._last_event_at.get(box.low) == event

    def _is_open_door(self, box: Box) -> bool:
        return box.node == DOOR and self.was("opened", box)
