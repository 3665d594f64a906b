"""Scripted teachers for five of ViZDoom's scenarios, which press only each one's own buttons.

They react to the things that the frame shows, though with the engine's exact positions and speeds.
Only the maze's teacher knows what is out of sight, and its maze never changes.
"""

from __future__ import annotations

import functools
import itertools
import math
from abc import ABC, abstractmethod

import gymnasium as gym
import numpy as np
import vizdoom as vzd

from envwrappers.actions import Action, noop_action
from envwrappers.base import Observation
from envwrappers.codec import MAX_CAMERA_DEGREES
from envwrappers.doom.configs import game_maker, map_lumps
from envwrappers.doom.levels.geometry import read_geometry
from envwrappers.doom.levels.targets import Target
from envwrappers.doom.levels.walking import Ground, Way
from envwrappers.doom.scenario import ScenarioLevel
from envwrappers.doom.steering import walking_keys
from envwrappers.doom.tasks.scene import Camera

_CAMERA_GAIN = 0.6
_AIM_UNITS = 20  # How far from a monster's middle a shot still hits.


class ScenarioTeacher(ABC):
    """Plays a scenario's own game, with a policy's ``reset`` and ``act``."""

    def __init__(self, level: ScenarioLevel) -> None:
        self._level = level
        self.reset()

    def reset(self, seed: int | None = None) -> None:  # noqa: B027
        """Forget the episode, as only the dodger needs to."""

    def act(self, obs: Observation | None = None, prev_action: Action | None = None) -> Action:
        if (state := self._level.state) is None:
            raise gym.error.ResetNeeded("The teacher has no scene yet. Reset its environment.")
        x, y, _, _, heading = state.game_variables[:5].tolist()
        return noop_action() | self._choose(Camera(x, y, heading), state)

    @abstractmethod
    def _choose(self, player: Camera, state: vzd.GameState) -> Action:
        """Return the keys and the camera move that are not idle."""


class _Defender(ScenarioTeacher):
    """Turns right until a monster is near enough for a sure shot, since ammunition is short."""

    _RANGE_UNITS = 560
    _UNITS_PER_DEGREE = 4

    def _choose(self, player: Camera, state: vzd.GameState) -> Action:
        near = [x for x in _sightings(player, state, "Monster") if x[1] < self._RANGE_UNITS]
        if not near:
            return _turn(180)
        bearing, distance = min(near, key=lambda x: x[1] + self._UNITS_PER_DEGREE * abs(x[0]))
        return _turn(bearing) | {"attack": int(_is_aimed(bearing, distance))}


class _Gatherer(ScenarioTeacher):
    """Walks to the medikit that is soonest reached, and turns right where it sees none."""

    _UNITS_PER_DEGREE = 4
    _WALK_WITHIN_DEGREES = 30

    def _choose(self, player: Camera, state: vzd.GameState) -> Action:
        if not (kits := _sightings(player, state, "Health")):
            return _turn(180)
        bearing, _ = min(kits, key=lambda x: x[1] + self._UNITS_PER_DEGREE * abs(x[0]))
        return _turn(bearing) | {"forward": int(abs(bearing) < self._WALK_WITHIN_DEGREES)}


class _Homecomer(ScenarioTeacher):
    """Takes the shortest way through the maze."""

    _VEST = Target("GreenArmor", 1040, -352, 0, height=16)
    _MAZE_HALF_WIDTH_CELLS = 58
    _LOOK_AHEAD_CELLS = (10, 6, 3)
    _WALK_WITHIN_DEGREES = 45

    @functools.cached_property
    def _way(self) -> Way:
        centre, geometry = (self._VEST.x, self._VEST.y), read_geometry(self._level.lumps)
        return Ground(geometry, centre, (), self._MAZE_HALF_WIDTH_CELLS).way_to(self._VEST)

    def _choose(self, player: Camera, state: vzd.GameState) -> Action:
        feet, ground = np.array([player.x, player.y, 0]), self._way.ground
        route = self._way.route(feet)
        ahead = [route[cells] for cells in self._LOOK_AHEAD_CELLS if cells < len(route)]
        clear = (x for x in ahead if ground.is_straight_walk(feet, x[:2], x[2]))
        x, y, _ = next(clear, ahead[-1] if ahead else self._VEST.middle)
        bearing = player.bearing_to(x, y)
        walk = walking_keys(bearing) if abs(bearing) < self._WALK_WITHIN_DEGREES else {}
        return _turn(bearing) | walk


class _CorridorFighter(ScenarioTeacher):
    """Shoots each guard as it comes into sight, the deadlier first, and then walks on."""

    _VEST = (1312, 0)
    _DEADLIEST_FIRST = ("ChaingunGuy", "ShotgunGuy", "Zombieman")
    _RANGE_UNITS = 300  # From further off, only a sliver of a guard shows past its corner.
    _WALK_WITHIN_DEGREES = 20

    def _choose(self, player: Camera, state: vzd.GameState) -> Action:
        guards = [x for x in state.labels if x.object_name in self._DEADLIEST_FIRST]
        guards = [x for x in guards if _sighting(player, x)[1] < self._RANGE_UNITS]
        guards.sort(key=lambda x: (x.object_position_x, self._DEADLIEST_FIRST.index(x.object_name)))
        if guards:
            bearing, distance = _sighting(player, guards[0])
            return _turn(bearing) | {"attack": int(_is_aimed(bearing, distance))}
        bearing = player.bearing_to(*self._VEST)
        return _turn(bearing) | {"forward": int(abs(bearing) < self._WALK_WITHIN_DEGREES)}


class _Dodger(ScenarioTeacher):
    """Tries sidesteps of several lengths against the fireballs' paths, and starts the safest."""

    _WALLS_Y = (16, 752)
    _TICS = np.arange(1, 61)
    #: A direction, with left as 1, and the tics for which its key is held.
    _PLANS = np.array([(0, 0), *itertools.product((1, -1), (4, 8, 14, 22, 34, 60))])
    # Doom's sidestep adds this speed each tic, and friction keeps this share of it.
    _PUSH_UNITS, _KEPT_SPEED = 0.75, 0.90625
    _HIT_UNITS, _MARGIN_UNITS = 22, 20
    _ROOM_UNITS, _DANGER_AT_A_WALL = 200, 0.05

    def reset(self, seed: int | None = None) -> None:
        self._last: tuple[int, float] | None = None  # A tic, and the player's y then.
        self._balls: dict[int, tuple[int, vzd.Label]] = {}  # One leaves the view before it passes.

    def _choose(self, player: Camera, state: vzd.GameState) -> Action:
        tic, y = self._last or (state.tic, player.y)
        self._last = state.tic, player.y
        self._balls |= {
            x.object_id: (state.tic, x) for x in state.labels if x.object_name == "DoomImpBall"
        }
        self._balls = {k: x for k, x in self._balls.items() if state.tic - x[0] < len(self._TICS)}
        ys = self._paths(player.y, (player.y - y) / max(state.tic - tic, 1))
        room = np.abs(ys[:, -1:] - self._WALLS_Y).min(1)
        danger = self._DANGER_AT_A_WALL * (1 - room / self._ROOM_UNITS).clip(0)
        for seen_at, ball in self._balls.values():
            tics = self._TICS + state.tic - seen_at
            ball_xs = ball.object_position_x + ball.object_velocity_x * tics
            ball_ys = ball.object_position_y + ball.object_velocity_y * tics
            gaps = np.maximum(np.abs(ball_xs - player.x), np.abs(ball_ys - ys)).min(1)
            if ball.object_velocity_x:  # It stops as it bursts.
                danger += (1 - (gaps - self._HIT_UNITS) / self._MARGIN_UNITS).clip(0) ** 2
        way = self._PLANS[danger.argmin(), 0]
        return {"left": int(way > 0), "right": int(way < 0)}

    def _paths(self, y: float, speed: float) -> np.ndarray:
        """Return where each plan has the player at each tic."""
        ways, held_tics = self._PLANS.T[..., None]
        kept, top_speed = self._KEPT_SPEED, self._PUSH_UNITS / (1 - self._KEPT_SPEED)
        gained = kept ** (self._TICS - held_tics).clip(0) - kept**self._TICS
        speeds = speed * kept**self._TICS + ways * top_speed * gained
        return (y + speeds.cumsum(1)).clip(*self._WALLS_Y)


_TEACHERS: dict[str, type[ScenarioTeacher]] = {
    "defend_the_center": _Defender,
    "health_gathering": _Gatherer,
    "my_way_home": _Homecomer,
    "deadly_corridor": _CorridorFighter,
    "take_cover": _Dodger,
}
#: The stock scenarios that have a teacher for their own game.
TAUGHT_SCENARIOS = tuple(_TEACHERS)


def scenario_teacher(level: ScenarioLevel, decoy: bool = False) -> ScenarioTeacher:
    """Know a scenario by its map, so that a config of the user's own may name it too."""
    if decoy:
        raise ValueError("A scenario's own game has no goal, and so no decoy.")
    for name, teacher in _TEACHERS.items():
        if level.lumps == map_lumps(game_maker(name)()):
            return teacher(level)
    raise ValueError(
        "This scenario's own game has no scripted teacher; those of "
        f"{', '.join(TAUGHT_SCENARIOS)} have. With a task such as 'any', every level has one."
    )


def _sighting(player: Camera, label: vzd.Label) -> tuple[float, float]:
    """Return a thing's bearing in degrees, and its distance."""
    place = label.object_position_x, label.object_position_y
    return player.bearing_to(*place), player.distance_to(*place)


def _sightings(player: Camera, state: vzd.GameState, category: str) -> list[tuple[float, float]]:
    return [_sighting(player, x) for x in state.labels if x.object_category == category]


def _is_aimed(bearing_degrees: float, distance: float) -> bool:
    return abs(bearing_degrees) < math.degrees(math.atan2(_AIM_UNITS, distance))


def _turn(bearing_degrees: float) -> Action:
    yaw = max(-MAX_CAMERA_DEGREES, min(MAX_CAMERA_DEGREES, _CAMERA_GAIN * bearing_degrees))
    return {"camera": np.array([0, yaw], np.float32)}
