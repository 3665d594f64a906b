"""Follows a scene's objects through the engine's reports."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import cv2
import numpy as np
import vizdoom as vzd

from envwrappers.doom.tasks.actors import MARKERS
from envwrappers.doom.tasks.scene import Camera, Point, Rect, Scene, Thing


@dataclass(frozen=True)
class Event:
    """``touched`` or ``finished`` happen to a thing; ``misplaced`` happens to none."""

    name: str
    thing: Thing | None
    position: Point


class World:
    """The present state of a loaded scene. Build it from the first state after loading."""

    def __init__(self, scene: Scene, state: vzd.GameState) -> None:
        self.scene = scene
        # The engine numbers objects in the order that it first sees them, so only their
        # positions tell which is which.
        starts = {(thing.kind.name, thing.x, thing.y): thing for thing in scene.things}
        self._things: dict[int, Thing] = {}
        for found in state.objects:
            if thing := starts.get((found.name, round(found.position_x), round(found.position_y))):
                self._things[found.id] = thing
        self._positions: dict[Thing, Point] = {thing: (thing.x, thing.y) for thing in scene.things}
        self._roaming = {id_: thing for id_, thing in self._things.items() if thing.kind.roams}
        self._seen_ids: set[int] = set()
        self.finished: set[Thing] = set()
        self.update(state)

    def update(self, state: vzd.GameState) -> list[Event]:
        """Take in a new state and return the events since the last one."""
        x, y, self.player_z, self.pitch_degrees, heading, slot = state.game_variables[:6].tolist()
        self.player = Camera(x, y, heading)
        self.held_slot = int(slot)
        self._state = state
        markers = []
        for found in state.objects:  # Each attribute is a slow call, so most give only their id.
            if thing := self._roaming.get(id_ := found.id):
                self._positions[thing] = (found.position_x, found.position_y)
            elif id_ not in self._seen_ids:
                self._seen_ids.add(id_)
                if event_name := MARKERS.get(found.name):
                    markers.append((event_name, (found.position_x, found.position_y)))
        events = [
            Event(name, None if name == "misplaced" else self._thing_at(position), position)
            for name, position in markers
        ]
        self.finished.update(x.thing for x in events if x.thing and x.name == "finished")
        return events

    def position(self, thing: Thing) -> Point:
        return self._positions[thing]

    def footprint(self, thing: Thing) -> Rect:
        return Rect.around(*self._positions[thing], thing.kind.radius)

    def labeller(self) -> Callable[[Mapping[Thing, int]], np.ndarray]:
        """Return what makes the latest frame's map, now or later.

        The map is uint8 (height, width): a thing's number wherever it shows, and 0 elsewhere.
        """
        return functools.partial(
            _numbered, self._things, self._state.labels, self._state.labels_buffer
        )

    def _thing_at(self, position: Point) -> Thing:
        reacting = (thing for thing in self._positions if thing.kind.reacts)
        return min(reacting, key=lambda thing: math.dist(self._positions[thing], position))


def _numbered(
    things: Mapping[int, Thing],
    labels: list[vzd.Label],
    buffer: np.ndarray,
    numbers: Mapping[Thing, int],
) -> np.ndarray:
    number_of_label = np.zeros(256, np.uint8)
    for label in labels:
        if thing := things.get(label.object_id):
            number_of_label[label.value] = numbers.get(thing, 0)
    return cv2.LUT(buffer, number_of_label)
