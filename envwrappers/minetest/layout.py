"""Draws a task's scene from a seed."""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from envwrappers.minetest.geometry import GROUND_Y, Pose
from envwrappers.minetest.scene import FIRST_LAYER, LAVA, Box, Scene, Site, bounds_of, mask_of
from envwrappers.minetest.tasks import Task

_LANDMARKS = tuple(f"wool:{name}" for name in ("red", "blue", "yellow", "white", "black", "orange"))
_BOUNDARIES = tuple(f"default:{name}" for name in ("stonebrick", "mossycobble", "tree", "dirt"))
_WORLD_LOW, _WORLD_HIGH = -32, 31  # The mod's arena.
_ROOF_Y = FIRST_LAYER + 6
_FREE_NODES_BETWEEN = 2
_SIDE_DEGREES = (30, 135)
_CAMERA_LIFT = (1.0, 3.0)
_START_TURN_DEGREES = 15
_BARRIER_HALF_LENGTH = 2
_CHECK_SIZE = (320, 180)
_CLEAR_OF_EDGES_AND_HOTBAR = np.s_[1:-18, 1:-1]
_MIN_VISIBLE_PIXELS = 10
_MIN_VISIBLE_SHARE = 0.3
_VIEWS_PER_LAYOUT = 8


def generate_scene(task: Task, seed: int) -> Scene:
    """Return a scene in which both cameras see every site and landmark.

    The target is drawn last, so nothing in the scene or the cameras gives it away. A task may then
    turn the start away.
    """
    rng = np.random.default_rng([seed, zlib.crc32(task.name.encode())])
    scene = next(_usable_scenes(task, rng))
    target, *others = rng.permutation(task.sites).tolist()
    turn = rng.uniform(-1, 1) * task.turn_away_degrees
    start = scene.start._replace(yaw=scene.start.yaw + turn)
    return replace(scene, start=start, target=target, decoy=others[0] if others else target)


def _usable_scenes(task: Task, rng: np.random.Generator) -> Iterator[Scene]:
    while True:
        sites = _sites(task, rng)
        bystanders = [_bystander(node, task, rng) for node in task.bystanders]
        groups = [[*site.parts, site.landmark] for site in sites] + [[box] for box in bystanders]
        if not all(_are_apart(*pair) for pair in itertools.combinations(groups, 2)):
            continue
        bearing = rng.uniform(0, 360)
        start = _looking_in(bearing, rng.uniform(*task.spacing.start), 0)
        start = start._replace(pitch=0.0, yaw=start.yaw + rng.uniform(-1, 1) * _START_TURN_DEGREES)
        barriers = [_barrier(task.barrier, start, site, rng) for site in sites if task.barrier]
        if not all(_are_apart([barrier], group) for barrier in barriers for group in groups):
            continue
        scenery = (*_boundary(task, rng), *barriers)
        scene = Scene(_ground(task), scenery, tuple(bystanders), sites, start, start)
        if not _shows_everything(scene, start):
            continue
        for _ in range(_VIEWS_PER_LAYOUT):
            round_by = rng.choice([-1, 1]) * rng.uniform(*_SIDE_DEGREES)
            distance, lift = rng.uniform(*task.spacing.camera), rng.uniform(*_CAMERA_LIFT)
            camera = _looking_in(bearing + round_by, distance, lift)
            if _stands_clear(camera, scene.objects) and _shows_everything(scene, camera):
                yield replace(scene, side_camera=camera)


def _sites(task: Task, rng: np.random.Generator) -> tuple[Site, ...]:
    bearings = rng.uniform(0, 360) + np.arange(task.sites) * 360 / task.sites
    colours = rng.choice(_LANDMARKS, task.sites, replace=False).tolist()
    low, high = bounds_of(task.marked)
    sites = []
    for bearing, colour in zip(bearings, colours, strict=True):
        x, z = _point(bearing + rng.uniform(-20, 20), rng.uniform(*task.spacing.sites))
        place = round(x), round(z), int(rng.integers(4))
        # Off a corner, where it blocks neither a doorway nor a side of a block.
        corner_x, corner_z = (int(rng.choice([low[i] - 1, high[i] + 1])) for i in (0, 2))
        top = FIRST_LAYER + task.landmark_height - 1
        landmark = Box(colour, (corner_x, FIRST_LAYER, corner_z), (corner_x, top, corner_z))
        marked = tuple(box.placed(*place) for box in task.marked)
        unmarked = tuple(box.placed(*place) for box in task.unmarked)
        sites.append(Site(marked, unmarked, landmark.placed(*place)))
    return tuple(sites)


def _bystander(node: str, task: Task, rng: np.random.Generator) -> Box:
    x, z = map(round, _point(rng.uniform(0, 360), rng.uniform(0, task.spacing.sites[1] + 2)))
    return Box(node, (x, FIRST_LAYER, z), (x, FIRST_LAYER, z))


def _barrier(node: str, start: Pose, site: Site, rng: np.random.Generator) -> Box:
    """Return a wall or a trench across the straight way from the start to a site."""
    here = np.array([start.x, start.z])
    way = bounds_of(site.marked).mean(axis=0)[::2] - here
    x, z = np.round(here + way * rng.uniform(0.25, 0.5)).astype(int).tolist()
    y = FIRST_LAYER - 1 if node == LAVA else FIRST_LAYER
    across = Box(node, (-_BARRIER_HALF_LENGTH, y, 0), (_BARRIER_HALF_LENGTH, y, 0))
    return across.placed(x, z, quarter_turns=int(abs(way[0]) > abs(way[1])))


def _ground(task: Task) -> tuple[Box, ...]:
    def slab(node: str, bottom: int, top: int) -> Box:
        return Box(node, (_WORLD_LOW, bottom, _WORLD_LOW), (_WORLD_HIGH, top, _WORLD_HIGH))

    floor = slab("default:stone", 0, 1), slab(task.floor, FIRST_LAYER - 1, FIRST_LAYER - 1)
    return (*floor, slab(task.roof, _ROOF_Y, _ROOF_Y)) if task.roof else floor


def _boundary(task: Task, rng: np.random.Generator) -> list[Box]:
    reach, top = task.spacing.boundary, _ROOF_Y - 1 if task.roof else FIRST_LAYER + 2
    return [
        Box(node, (-reach, FIRST_LAYER, reach), (reach - 1, top, reach)).placed(0, 0, turns)
        for turns, node in enumerate(rng.permutation(_BOUNDARIES).tolist())
    ]


def _point(bearing_degrees: float, distance: float) -> tuple[float, float]:
    bearing = math.radians(bearing_degrees)
    return distance * math.sin(bearing), distance * math.cos(bearing)


def _looking_in(bearing_degrees: float, distance: float, lift: float) -> Pose:
    x, z = _point(bearing_degrees, distance)
    return Pose(x, GROUND_Y + lift, z, 0.0, 0.0).facing((0, GROUND_Y + 1, 0))


def _are_apart(some: Iterable[Box], others: Iterable[Box]) -> bool:
    a, b = bounds_of(some), bounds_of(others)
    return bool(np.maximum(a[0] - b[1], b[0] - a[1])[::2].max() > _FREE_NODES_BETWEEN)


def _stands_clear(pose: Pose, objects: Iterable[Box]) -> bool:
    feet = (round(pose.x), FIRST_LAYER, round(pose.z))
    corners = np.array([(box.low, box.high) for box in objects])
    return bool(
        np.maximum(corners[:, 0] - feet, feet - corners[:, 1])[:, ::2].max(axis=1).min() > 1
    )


def _shows_everything(scene: Scene, pose: Pose) -> bool:
    for site in scene.sites:
        for boxes in (site.marked, (site.landmark,)):
            alone = mask_of(boxes, (), pose, _CHECK_SIZE)
            if boxes is site.marked and alone[_CLEAR_OF_EDGES_AND_HOTBAR].sum() < alone.sum():
                return False
            shown = mask_of(boxes, scene.objects, pose, _CHECK_SIZE).sum()
            if shown < max(_MIN_VISIBLE_PIXELS, _MIN_VISIBLE_SHARE * alone.sum()):
                return False
    return True
