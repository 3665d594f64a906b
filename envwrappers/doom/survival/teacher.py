"""The scripted teacher of the survival tasks, which acts only on what the frames have shown."""

from __future__ import annotations

import math

import gymnasium as gym
import numpy as np

from envwrappers.actions import Action, noop_action
from envwrappers.base import Observation
from envwrappers.camera import wrap_degrees
from envwrappers.codec import MAX_CAMERA_DEGREES
from envwrappers.doom.survival.catalogue import SURVIVAL_TASKS
from envwrappers.doom.survival.level import SurvivalLevel
from envwrappers.doom.survival.view import WALL_BEARINGS_DEGREES, Sighting, View
from envwrappers.doom.tasks.kinds import EYE_HEIGHT_UNITS, REACH_UNITS, Kind

_CAMERA_GAIN = 0.4
_SIGHT_UNITS = 700
_UNITS_PER_DEGREE = 8  # In choosing among objects, how much walking a degree of turning is worth.
_WALK_WITHIN_DEGREES = 30
_AIM_WITHIN_UNITS = 220
_STOP_AT_UNITS = 48  # From an object's edge; near enough to collect what it drops.
_SWING_MARGIN_UNITS = 12
_SIDESTEP_WITHIN_UNITS = 100
_BODY_CLEARANCE_UNITS = 28
_TURN_FROM_WALL_UNITS = 190
_STOP_AT_WALL_UNITS = 90
_REST_DEPTH_UNITS = 130
_LOOK_ROUND_DEGREES = 3.0


class SurvivalTeacher:
    """Looks for its quarry by turning right, explores if there is none, then goes for it.

    It always turns right because a learner cannot know the short way to what it has not seen.

    Args:
        task: pursue this task in place of the level's own.
    """

    def __init__(self, level: SurvivalLevel, task: str | None = None) -> None:
        self._level = level
        quarry = (level.task if task is None else SURVIVAL_TASKS[task]).quarry
        self._prey = {each.kind.name: each.kind for each in quarry}
        self._drops = {each.drop.name: each.drop for each in quarry if each.drop}
        self._solids = {e.kind.name: e.kind for e in level.task.inhabitants if e.kind.solid}
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        self._degrees_searched = 0.0
        self._last_heading: float | None = None

    def act(self, obs: Observation | None = None, prev_action: Action | None = None) -> Action:
        if not hasattr(self._level, "view"):
            raise gym.error.ResetNeeded("The teacher has no scene yet. Reset its environment.")
        view = self._level.view
        return self._hunt(view) if self._prey else self._find_cave(view)

    def _hunt(self, view: View) -> Action:
        heading = view.player.heading_degrees
        if self._last_heading is not None:
            self._degrees_searched += wrap_degrees(self._last_heading - heading)
        self._last_heading = heading
        for kinds in (self._drops, self._prey):
            seen = [s for s in view.objects if s.name in kinds and s.distance < _SIGHT_UNITS]
            if seen:
                self._degrees_searched = 0.0
                target = min(seen, key=lambda s: s.distance + _UNITS_PER_DEGREE * abs(s.bearing))
                return self._go_for(view, target, kinds[target.name])
        if self._degrees_searched < 360:
            return _look(view, MAX_CAMERA_DEGREES)
        return self._explore(view)

    def _go_for(self, view: View, target: Sighting, kind: Kind) -> Action:
        pitch = 0.0
        if kind.height < EYE_HEIGHT_UNITS and target.distance < _AIM_WITHIN_UNITS:
            pitch = math.degrees(math.atan2(EYE_HEIGHT_UNITS - kind.height / 2, target.distance))
        action = _look(view, _CAMERA_GAIN * target.bearing, pitch)
        gap = target.distance - kind.radius
        if abs(target.bearing) < _WALK_WITHIN_DEGREES and gap > _STOP_AT_UNITS:
            action |= self._walk(view, short_of=target.distance)
        aimed = abs(_offset(target)) < kind.radius + _SWING_MARGIN_UNITS
        action["attack"] = int(kind.reacts and aimed and gap < REACH_UNITS["attack"])
        return action

    def _find_cave(self, view: View) -> Action:
        if view.depth_in_cave > _REST_DEPTH_UNITS:
            return _look(view, _LOOK_ROUND_DEGREES)
        if view.cave is None:
            return _look(view, MAX_CAMERA_DEGREES) if self._level.in_cave else self._explore(view)
        action = _look(view, _CAMERA_GAIN * view.cave.bearing)
        if abs(view.cave.bearing) < _WALK_WITHIN_DEGREES:
            action |= self._walk(view)
        return action

    def _explore(self, view: View) -> Action:
        """Walk on, bearing right from walls, which ends in laps of the valley."""
        room = view.wall_distances[WALL_BEARINGS_DEGREES <= 0].min()
        urgency = (_TURN_FROM_WALL_UNITS - room) / (_TURN_FROM_WALL_UNITS - _STOP_AT_WALL_UNITS)
        action = _look(view, MAX_CAMERA_DEGREES * max(0.0, urgency))
        if view.wall_distances[WALL_BEARINGS_DEGREES == 0] > _STOP_AT_WALL_UNITS:
            action |= self._walk(view)
        return action

    def _walk(self, view: View, short_of: float = math.inf) -> dict[str, int]:
        """Walk forward, and sideways from the nearest thing in the way."""
        walls = zip(WALL_BEARINGS_DEGREES.tolist(), view.wall_distances.tolist(), strict=True)
        obstacles = [(Sighting("wall", *wall), 0) for wall in walls]
        obstacles += [
            (s, self._solids[s.name].radius) for s in view.objects if s.name in self._solids
        ]
        in_the_way = [
            sighting
            for sighting, radius in obstacles
            if sighting.distance < min(short_of, _SIDESTEP_WITHIN_UNITS)
            and abs(_offset(sighting)) < radius + _BODY_CLEARANCE_UNITS
        ]
        if not in_the_way:
            return {"forward": 1}
        nearest = min(in_the_way, key=lambda sighting: sighting.distance)
        return {"forward": 1, "left" if nearest.bearing > 0 else "right": 1}


def _offset(sighting: Sighting) -> float:
    """Return how far to the side of the line of sight something is."""
    return sighting.distance * math.sin(math.radians(sighting.bearing))


def _look(view: View, yaw_move: float, wanted_pitch: float = 0.0) -> Action:
    camera = np.array([_CAMERA_GAIN * (wanted_pitch - view.pitch_degrees), yaw_move], np.float32)
    return noop_action() | {"camera": camera.clip(-MAX_CAMERA_DEGREES, MAX_CAMERA_DEGREES)}
