"""What is known of an episode: its scene, the latest frame's stamp, and the judge's reports."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from envwrappers.minetest.scene import CHEST, DOOR, Box, Scene
from envwrappers.minetest.stamp import Stamp
from envwrappers.minetest.tasks import Task


class Episode:
    """Follows the scene as it changes.

    Attributes:
        outcome: ``"success"`` or the cause of failure, once the mod has decided.
    """

    def __init__(self, task: Task, scene: Scene, stamp: Stamp) -> None:
        self.task = task
        self.scene = scene
        self.stamp = stamp
        self.outcome: str | None = None
        self._last_event_at: dict[tuple[float, ...], str] = {}

    def update(self, stamp: Stamp, reports: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        """Take in a step's news, and return its events."""
        self.stamp = stamp
        events = []
        for report in reports:
            if "event" in report:
                events.append(report)
                self._last_event_at[report["x"], report["y"], report["z"]] = report["event"]
            self.outcome = report.get("outcome", self.outcome)
        return events

    def objects(self) -> list[Box]:
        """Return what stands in the scene now."""
        standing = (box for box in self.scene.objects if not self._was("dug", box))
        return [box.opened() if self._is_open_door(box) else box for box in standing]

    def marked(self, site_index: int) -> list[Box]:
        """Return what a site's mask covers now. A house's is its chest once it is open."""
        site = self.scene.sites[site_index]
        if any(map(self._is_open_door, site.parts)):
            return [box for box in site.parts if box.node == CHEST]
        return [box for box in site.marked if not self._was("dug", box)]

    def _is_open_door(self, box: Box) -> bool:
        return box.node == DOOR and self._was("opened", box)

    def _was(self, event: str, box: Box) -> bool:
        return self._last_event_at.get(box.low) == event
