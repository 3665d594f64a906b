"""Takes a scene's pictures by placing the camera, which is several times quicker than a walk."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import vizdoom as vzd

from envwrappers.actions import Action
from envwrappers.doom.levels.geometry import read_geometry
from envwrappers.doom.levels.level import MapLevel
from envwrappers.doom.levels.views import View
from envwrappers.doom.tasks.level import TaskLevel
from envwrappers.doom.tasks.scene import Camera, Point, Rect
from envwrappers.doom.tasks.udmf import arena
from envwrappers.goals import Interaction
from envwrappers.practice import Tour

#: For each frame on the way: the shares of the way between which it lies, and its error of aim.
_STOPS = (((0.15, 0.6), 28), ((0.6, 1.0), 16))
_TURN_DEGREES = (40, 320)
_SPOTS_TRIED = 8
_TOWARDS_A_LOOK_ALIKE_SHARE = 0.3
_ROOM_UNITS = 26

#: Returns the teacher's action for each interaction, where the camera now stands.
Teach = Callable[[], dict[Interaction, Action]]


class Shown(NamedTuple):
    """A picture as the engine drew it. Only a frame has the teacher's actions."""

    picture: np.ndarray
    instances: np.ndarray
    view: View
    teacher: dict[Interaction, Action]


def tour_map(
    game: vzd.DoomGame, level: MapLevel, teach: Teach, targets: int, rng: np.random.Generator
) -> list[Tour[Shown]]:
    """Tour the level's scene, and then more in the same map, since loading it takes long."""
    tours = []
    with level.frozen(game):
        for number in range(targets):
            if number:
                level.draw_another(game, rng)
            scene, frames = level.scene, []
            shots = scene.shots["side"], scene.shots[rng.choice(("opposite", "hidden"))]
            views = [Shown(x.picture, level.object_map(x.view), x.view, {}) for x in shots]
            for camera in _cameras_in_map(level, rng):
                picture = level.move_to(game, camera)
                frames.append(Shown(picture, level.object_map(), level.view, teach()))
            tours.append(Tour(scene.verb, views, frames))
    return tours


def _cameras_in_map(level: MapLevel, rng: np.random.Generator) -> list[Camera]:
    scene, target = level.scene, (level.scene.target.x, level.scene.target.y)
    cameras = [scene.shots["first"].camera]
    for shares, error_degrees in _STOPS:
        x, y, _ = scene.route[int(rng.uniform(*shares) * len(scene.route))].tolist()
        cameras.append(_aimed((x, y), target, rng.uniform(-1, 1) * error_degrees))
    return [*cameras, *(_aimed(x[:2], target, rng.uniform(*_TURN_DEGREES)) for x in cameras[:2])]


def tour_task(
    game: vzd.DoomGame, level: TaskLevel, teach: Teach, seed: int, rng: np.random.Generator
) -> list[Tour[Shown]]:
    """Tour the scene of one of the twelve tasks, whose episode has begun from ``first``."""
    scene, geometry = level.world.scene, read_geometry(arena(level.task, level.world.scene).lumps())

    def shown(state: vzd.GameState, is_frame: bool) -> Shown:
        view = View(geometry, game, state, has_status_bar=False)
        return Shown(state.screen_buffer, level.instance_map(), view, teach() if is_frame else {})

    frames = [shown(game.get_state(), True)]
    for camera in [*_cameras_in_task(level, rng)]:
        frames.append(shown(level.load(game, replace(scene, start=camera), camera, seed), True))
    cameras = (scene.cameras[x] for x in ("side", rng.choice(("opposite", "hidden"))))
    views = [shown(level.load(game, scene, each, seed), False) for each in cameras]
    return [Tour(level.task.interaction, views, frames)]


def _cameras_in_task(level: TaskLevel, rng: np.random.Generator) -> Iterator[Camera]:
    scene, start = level.world.scene, np.array(level.world.scene.start[:2])
    taken = [
        *scene.barriers,
        *(x for site in scene.sites for x in (*site.walls, site.enclosure) if x),
        *(Rect.around(thing.x, thing.y, thing.kind.radius) for thing in scene.things),
    ]
    for shares, error_degrees in _STOPS:
        is_astray = rng.random() < _TOWARDS_A_LOOK_ALIKE_SHARE
        end = scene.sites[scene.decoy if is_astray else scene.target].middle
        for _ in range(_SPOTS_TRIED):
            spot = start + rng.uniform(*shares) * (end - start) + rng.normal(0, _ROOM_UNITS, 2)
            x, y = spot.round().tolist()
            if all(Rect.around(x, y, _ROOM_UNITS).gap_to(each) > 0 for each in taken):
                yield _aimed((x, y), end, rng.uniform(-1, 1) * error_degrees)
                break
    yield _aimed(scene.start[:2], scene.sites[scene.target].middle, rng.uniform(*_TURN_DEGREES))


def _aimed(spot: Point, at: Point, off_degrees: float) -> Camera:
    azimuth = math.degrees(math.atan2(at[1] - spot[1], at[0] - spot[0]))
    return Camera(*spot, round(azimuth + off_degrees) % 360)
