"""What a user's task may do in Doom: move the player, add things, and read where they are."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple

import numpy as np

from envwrappers.camera import wrap_degrees
from envwrappers.errors import SceneSkipped
from envwrappers.scene import Scene

_SETTLING_STEPS = 10  # A warp drops the eye to the floor, and a new thing falls.
_ARRIVES_WITHIN_UNITS = 2.0


class Thing(NamedTuple):
    """Where an object was when it was read. Its ``id`` lasts for the episode."""

    id: int
    name: str
    x: float
    y: float
    z: float


class DoomScene(Scene):
    """Lengths are in map units. Yaw 0 faces along x, and yaw 90 against y."""

    env: Any  # A DoomEnv, which imports this module.

    def command(self, text: str) -> None:
        """Give the engine a console command, such as ``give shotgun``. It acts in the next step."""
        self.env.send_command(text)

    def warp(self, x: float, y: float, yaw: float | None = None) -> None:
        """Stand the player at a place, to the nearest unit."""
        self.command(f"warp {round(x)} {round(y)}")
        turn = 0.0 if yaw is None else wrap_degrees(yaw - self.pose["yaw"])
        self.act({"camera": [0.0, turn / _SETTLING_STEPS]}, _SETTLING_STEPS)
        if math.hypot(self.pose["x"] - x, self.pose["y"] - y) > _ARRIVES_WITHIN_UNITS:
            raise ValueError(f"The player cannot stand at ({x:g}, {y:g}).")

    def summon(self, name: str) -> Thing:
        """Add a thing of this Doom class just ahead of the player."""
        if not re.fullmatch(r"\w+", name):
            raise ValueError(f"{name!r} is not the name of a Doom class.")
        before = {thing.id for thing in self.things(name)}
        self.command(f"summon {name}")
        self.act({}, _SETTLING_STEPS)
        if not (new := [thing for thing in self.things(name) if thing.id not in before]):
            raise ValueError(f"No {name} appeared: there is no such Doom class, or no room ahead.")
        return new[0]

    def things(self, name: str | None = None) -> list[Thing]:
        """Return every object in the map now, or those of one Doom class."""
        return [
            Thing(each.id, each.name, each.position_x, each.position_y, each.position_z)
            for each in self.env.state.objects
            if name is None or each.name.lower() == name.lower()
        ]

    def now(self, thing: Thing) -> Thing | None:
        """Return the thing as it is now, or ``None`` once it is gone."""
        return next((each for each in self.things() if each.id == thing.id), None)

    def distance_to(self, thing: Thing) -> float:
        """Return how far it is along the ground, or where it was read if it is gone."""
        here = self.now(thing) or thing
        return math.hypot(here.x - self.pose["x"], here.y - self.pose["y"])

    def bearing_to(self, thing: Thing) -> float:
        """Return the turn that faces it, in degrees to the right."""
        here = self.now(thing) or thing
        yaw = -math.degrees(math.atan2(here.y - self.pose["y"], here.x - self.pose["x"]))
        return wrap_degrees(yaw - self.pose["yaw"])

    def mask(self, thing: Thing) -> np.ndarray:
        """Return its pixels in ``pov``. A scene that is being set up is skipped if it has none."""
        state = self.env.state
        values = [label.value for label in state.labels if label.object_id == thing.id]
        mask = np.isin(state.labels_buffer, values)
        if not (mask.any() or self.is_under_way):
            raise SceneSkipped(f"With seed {self.seed}, the {thing.name} to mark is out of sight.")
        return mask
