"""The scripted teacher for any level, which reads the engine's state and the map."""

from __future__ import annotations

import math

import gymnasium as gym
import numpy as np

from envwrappers.actions import Action, noop_action
from envwrappers.base import Observation
from envwrappers.doom.levels.level import MapLevel
from envwrappers.doom.levels.sight import UP, sees
from envwrappers.doom.levels.targets import Target
from envwrappers.doom.levels.world import USE_REACH_UNITS, World
from envwrappers.doom.steering import WALK_WITHIN_DEGREES, camera_move, walking_keys
from envwrappers.goals import Interaction

_FIRE_WITHIN_UNITS, _STAND_AT_UNITS = 360, 144
_FIST_SLOT, _FIST_REACH_UNITS = 1, 56
_MUZZLE_HEIGHT_UNITS = 36
_LOOK_AHEAD_CELLS = (3, 6, 10, 16, 24)
# How much a sideways slide of one unit a tic bends the direction to walk in.
_SLIDE_GAIN = 0.1


class LevelTeacher:
    """Approaches, hunts or uses the judge's target, with a policy's ``reset`` and ``act``.

    It keeps facing its target and sidesteps along the way, so a learner can see the reason for
    each move. It has no memory, so it can also label states that another policy reached.

    Args:
        decoy: go for whatever the goal marks, and so fail under ``options={"decoy": True}``.
    """

    def __init__(self, level: MapLevel, decoy: bool = False) -> None:
        self._level = level
        self._decoy = decoy

    def reset(self, seed: int | None = None) -> None:
        """Do nothing: the teacher has no state."""

    def act(self, obs: Observation | None = None, prev_action: Action | None = None) -> Action:
        if not hasattr(self._level, "judge"):
            raise gym.error.ResetNeeded("The teacher has no scene yet. Reset its environment.")
        return self.actions([self._level.judge.verb])[0]

    def actions(self, verbs: list[Interaction]) -> list[Action]:
        """Return what it would do now for each of these interactions."""
        world = self._level.world
        target = self._level.marked if self._decoy else self._level.judge.target
        here = world.now(target)
        bearing = world.player.bearing_to(here.x, here.y)
        facing = noop_action() | {"camera": camera_move(bearing, -world.pitch_degrees)}
        walk = _walk_towards(world, target) if abs(bearing) < WALK_WITHIN_DEGREES else {}
        # The turn is spread over the step, and a key acts at its start.
        turn = float(facing["camera"][1]) / 2
        actions = []
        for verb in verbs:
            action = facing | walk
            if verb is Interaction.HUNT and here.shootable:
                fires, stands = _shot(world, here, bearing - turn)
                action = (facing if stands else action) | {"attack": int(fires)}
            elif verb is Interaction.USE and not world.use_is_held:
                player = world.player._replace(heading_degrees=world.player.heading_degrees - turn)
                action["use"] = int(world.switch_ahead(player, USE_REACH_UNITS - 2) == target)
            actions.append(action)
        return actions


def _shot(world: World, target: Target, bearing_degrees: float) -> tuple[bool, bool]:
    """Say whether to fire, and whether this is near enough to stand."""
    player = world.player
    distance = player.distance_to(target.x, target.y)
    is_fist = world.weapon_slot == _FIST_SLOT
    reach = _FIST_REACH_UNITS + target.radius if is_fist else _FIRE_WITHIN_UNITS
    eye = world.feet + UP * _MUZZLE_HEIGHT_UNITS
    if distance > reach or not sees(world.geometry, eye, target.middle[None])[0]:
        return False, False
    aim = player.bearing_to(target.x, target.y)
    for other in world.things_near(player.x, player.y, distance):
        if other.shootable and other.thing_id != target.thing_id:
            there = world.now(other)
            apart = math.radians(min(abs(player.bearing_to(there.x, there.y) - aim), 90))
            nearer = player.distance_to(there.x, there.y)
            if nearer < distance and nearer * math.sin(apart) < 1.2 * other.radius + 4:
                return False, False
    aimed = abs(bearing_degrees) < math.degrees(math.atan2(target.radius + 6, distance))
    return aimed, not is_fist and distance < _STAND_AT_UNITS


def _walk_towards(world: World, target: Target) -> dict[str, int]:
    here, way = world.now(target), world.way_to(target)
    route, waypoint = way.route(world.feet), np.array([here.x, here.y])
    if len(route) > 2:
        last = len(route) - 1
        ahead = [*(cell for cell in _LOOK_AHEAD_CELLS if cell < last), last]
        # The last stretch is walked straight at the target, and so is checked that way.
        short_of_it = waypoint - world.feet[:2]
        short_of_it *= 1 - math.dist(route[-1, :2], waypoint) / (np.hypot(*short_of_it) + 1e-9)
        if not way.ground.is_straight_walk(world.feet, world.feet[:2] + short_of_it, route[-1, 2]):
            clear = (
                x
                for x in ahead[::-1]
                if way.ground.is_straight_walk(world.feet, route[x, :2], route[x, 2])
            )
            waypoint = route[next(clear, 1), :2]
    direction = waypoint - world.feet[:2]
    direction /= np.hypot(*direction) + 1e-9
    slide = world.velocity - direction * (world.velocity @ direction)
    aim = world.feet[:2] + direction - _SLIDE_GAIN * slide
    return walking_keys(world.player.bearing_to(*aim))
