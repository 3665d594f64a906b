"""Generates a valley from a seed. Every task gets the same one; a fight adds its enemy."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from envwrappers.doom.survival import species
from envwrappers.doom.survival.catalogue import SurvivalTask
from envwrappers.doom.survival.terrain import CAVE_HALF_WIDTH_UNITS, HALF_WIDTH_UNITS, Terrain
from envwrappers.doom.tasks.layout import Crowded, polar, require
from envwrappers.doom.tasks.scene import Camera, Point, Rect, Thing
from envwrappers.doom.tasks.sites import standing

#: Nothing to harvest starts nearer than this, which is well out of reach.
CLEARING_UNITS = 220
#: MineDojo puts the enemy within seven blocks.
ENEMY_DISTANCE_UNITS = (200, 336)

_ROCK = ("XDIRT", "XSTONE", "XMOSS", "XSANDST")
_HILLS, _TREES, _GRASS_PATCHES, _TUFTS_PER_PATCH = 3, 5, 3, 5
_HILL_HALF_SIDE_UNITS = (56, 140)
_PASSAGE_UNITS = 220
_NEAREST_PLANT_UNITS = 480
_ATTEMPTS = 40


@dataclass(frozen=True)
class Valley:
    """Everything that a seed fixes."""

    terrain: Terrain
    start: Camera
    things: tuple[Thing, ...]


def generate_valley(task: SurvivalTask, seed: int) -> Valley:
    valley = _peaceful_valley(seed)
    if not task.enemies:
        return valley
    rng = np.random.default_rng([1, seed])
    enemy, start = task.enemies[rng.integers(len(task.enemies))], valley.start[:2]
    while True:  # The clearing holds no other thing, so there is always a place.
        spot = polar(rng.uniform(0, 360), rng.uniform(*ENEMY_DISTANCE_UNITS), start)
        if _is_free(valley, spot, 48) and valley.terrain.in_sight(start, spot):
            things = (*valley.things, standing(enemy.kind, *spot, rng))
            return Valley(valley.terrain, valley.start, things)


@functools.lru_cache(maxsize=8)
def _peaceful_valley(seed: int) -> Valley:
    rng = np.random.default_rng([0, seed])
    while True:
        try:
            return _draw_valley(rng)
        except Crowded:
            continue


def _draw_valley(rng: np.random.Generator) -> Valley:
    terrain = _draw_terrain(rng)
    mouth = [terrain.cave_point(side * (CAVE_HALF_WIDTH_UNITS - 1), 0) for side in (-1, 0, 1)]
    start = _draw_point(
        rng,
        lambda spot: (
            terrain.has_room(spot, 90) and not any(terrain.in_sight(spot, point) for point in mouth)
        ),
    )
    valley = Valley(terrain, Camera(*start, int(rng.integers(360))), ())
    for each, count, tufts in (
        (species.TALL_GRASS, _GRASS_PATCHES, _TUFTS_PER_PATCH),
        (species.TREE, _TREES, 1),
        *((animal, 1, 1) for animal in species.ANIMALS),
    ):
        for number in range(count):
            # One of each plant can be seen from the start, by turning round.
            seen = number == 0 and not each.kind.roams
            radius = 50 if tufts > 1 else 0
            centre = _draw_point(rng, functools.partial(_suits, valley, radius, seen))
            first = rng.uniform(0, 360)
            spots = [
                polar(first + 360 * index / tufts, radius * rng.uniform(0.6, 1), centre)
                for index in range(tufts)
            ]
            things = (standing(each.kind, *spot, rng) for spot in spots)
            valley = Valley(terrain, valley.start, (*valley.things, *things))
    return valley


def _draw_terrain(rng: np.random.Generator) -> Terrain:
    hills: list[Rect] = []
    for _ in range(_ATTEMPTS):
        half_sides = rng.integers(*_HILL_HALF_SIDE_UNITS, 2)
        limit = HALF_WIDTH_UNITS - _PASSAGE_UNITS - half_sides
        hill = Rect.around(*rng.integers(-limit, limit).tolist(), *half_sides.tolist())
        if len(hills) < _HILLS and all(hill.gap_to(other) >= _PASSAGE_UNITS for other in hills):
            hills.append(hill)
    require(len(hills) == _HILLS)
    widest = HALF_WIDTH_UNITS - 2 * CAVE_HALF_WIDTH_UNITS
    textures = tuple(rng.choice(_ROCK, 1 + _HILLS).tolist())
    return Terrain(tuple(hills), int(rng.integers(4)), int(rng.integers(-widest, widest)), textures)


def _draw_point(rng: np.random.Generator, suits: Callable[[Point], bool]) -> Point:
    for x, y in rng.integers(-HALF_WIDTH_UNITS, HALF_WIDTH_UNITS, (_ATTEMPTS, 2)).tolist():
        if suits((x, y)):
            return x, y
    raise Crowded


def _suits(valley: Valley, radius: int, seen_from_start: bool, spot: Point) -> bool:
    distance = valley.start.distance_to(*spot)
    return (
        distance >= CLEARING_UNITS + radius
        and math.dist(spot, valley.terrain.cave_point(0, 0)) >= 200
        and _is_free(valley, spot, radius + 64)
        and (
            not seen_from_start
            or (
                distance <= _NEAREST_PLANT_UNITS and valley.terrain.in_sight(valley.start[:2], spot)
            )
        )
    )


def _is_free(valley: Valley, spot: Point, clearance: float) -> bool:
    return valley.terrain.has_room(spot, clearance) and all(
        math.dist(spot, (thing.x, thing.y)) >= clearance + 40 for thing in valley.things
    )
