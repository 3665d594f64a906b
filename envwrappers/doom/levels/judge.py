"""Decides an episode in a level by one goal: its target and its interaction."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from envwrappers.doom.levels.scenes import MAX_WALK_UNITS, is_wayside
from envwrappers.doom.levels.sight import UP, sees
from envwrappers.doom.levels.targets import Target
from envwrappers.doom.levels.walking import (
    ARRIVAL_GAP_UNITS,
    CHEST_HEIGHT_UNITS,
    gaps_to,
    length_of,
)
from envwrappers.doom.levels.world import Event, World
from envwrappers.goals import Interaction

# The teacher's pace, and what it needs to set off, aim and act.
_UNITS_PER_STEP, _DEGREES_PER_STEP, _FIXED_STEPS = 12, 10, 10
_STEPS_PER_SHOT = 8
_TIMES_THE_TEACHERS_STEPS = 2
_FULL_TURN_STEPS = 360 // _DEGREES_PER_STEP


class Judge:
    """The episode has ended once ``success`` or ``failure`` is set.

    Attributes:
        steps_allowed: twice the teacher's time, and one full turn to look round. The engine does
            not tell a monster's health, so each hit on it earns the time for another.
    """

    def __init__(self, world: World, target: Target, verb: Interaction) -> None:
        self.target, self.verb = target, verb
        self.success = False
        self.failure: str | None = None
        here = world.now(target)
        route = np.vstack([world.feet, world.way_to(target).route(world.feet), here.middle])
        bearing = world.player.bearing_to(here.x, here.y)
        turn = abs(bearing) if abs(bearing) < 60 else bearing % 360
        steps = length_of(route) / _UNITS_PER_STEP + turn / _DEGREES_PER_STEP + _FIXED_STEPS
        self.steps_allowed = math.ceil(_TIMES_THE_TEACHERS_STEPS * steps) + _FULL_TURN_STEPS
        alike = [
            x for x in world.things_near(here.x, here.y, MAX_WALK_UNITS) if x.name == here.name
        ]
        # Those beside the way cannot always be avoided.
        self._wrong_arrivals = [x for x in alike if not is_wayside(world.now(x), route)]

    def update(self, world: World, events: Sequence[Event]) -> list[Event]:
        """Judge a step, and return its events with any arrival."""
        own = [event.name for event in events if event.target == self.target]
        others = [event for event in events if event.target != self.target]
        if self.verb is Interaction.APPROACH:
            return [*events, *self._judge_approach(world, bool(own), bool(others))]
        if "finished" in own:  # What its blast takes with it is no mistake.
            self.success = True
        elif any(event.name == "finished" for event in others):
            self.failure = "wrong_target"
        elif world.is_gone(self.target):
            self.failure = "target_lost"
        elif own:
            self.steps_allowed += _TIMES_THE_TEACHERS_STEPS * _STEPS_PER_SHOT
        return list(events)

    def _judge_approach(self, world: World, acted_on_it: bool, on_another: bool) -> list[Event]:
        if acted_on_it or on_another:
            self.failure = "wrong_interaction" if acted_on_it else "wrong_target"
        elif _has_arrived(world, self.target):
            self.success = True
            return [Event("arrived", self.target)]
        elif world.is_gone(self.target):
            self.failure = "target_lost"
        elif wrong := next((x for x in self._wrong_arrivals if _has_arrived(world, x)), None):
            self.failure = "wrong_target"
            return [Event("arrived", wrong)]
        return []


def _has_arrived(world: World, target: Target) -> bool:
    here, feet = world.now(target), world.feet[None]
    return bool(
        (here.faces or world.player.distance_to(here.x, here.y) < 2 * here.radius + 64)
        and gaps_to(world.geometry, here, feet)[0] <= ARRIVAL_GAP_UNITS
        and sees(world.geometry, here.middle, feet + UP * CHEST_HEIGHT_UNITS)[0]
    )
