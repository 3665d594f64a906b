"""Generates a task's scene from a seed.

Every rule here treats the look-alikes alike, and the target is drawn last. So nothing in a
scene or its cameras tells which one is meant. No rule reads pixels, so a seed gives the same
scene at every resolution.
"""

from __future__ import annotations

import functools
import itertools
import math
import zlib
from collections.abc import Sequence

import numpy as np

from envwrappers.doom.tasks.catalogue import Task
from envwrappers.doom.tasks.routes import crossings
from envwrappers.doom.tasks.scene import Camera, Point, Rect, Scene, Site, Thing
from envwrappers.doom.tasks.sites import standing

#: How far round the sites a goal camera stands from the agent.
DISPLACEMENT_DEGREES = {"side": (30, 135), "opposite": (135, 180), "hidden": (0, 180)}
#: The shortest straight way to a site in a navigation task: over 60 steps of walking.
MIN_JOURNEY_UNITS = 600

_USABLE_HALF_VIEW_DEGREES = 44  # The view spans 53 each way at 16:9.
_LANDMARK_GAP_UNITS = (22, 40)
_FREE_LANDMARKS = 1
_ATTEMPTS = 30


class Crowded(Exception):
    """This draw cannot be completed, so the scene is drawn again."""


@functools.lru_cache(maxsize=32)
def generate_scene(task: Task, seed: int) -> Scene:
    rng = np.random.default_rng([zlib.crc32(task.name.encode()), seed])
    while True:
        try:
            return _draw_scene(task, rng)
        except Crowded:
            continue


def _draw_scene(task: Task, rng: np.random.Generator) -> Scene:
    sites = _draw_sites(task, rng)
    start_azimuth = 270 + rng.uniform(-25, 25)  # From the south, where houses have their doors.
    start = _camera_at(start_azimuth, rng.uniform(*task.spacing.start), rng, aim_error_degrees=14)
    require(_shows_every_site(task, start, sites, ()))
    barriers = _draw_barriers(task, start, sites, rng) if task.barrier else ()

    colours = rng.permutation(len(task.landmarks))[: len(sites) + _FREE_LANDMARKS]
    banners = [task.landmarks[colour] for colour in colours]
    others: list[Thing] = []
    for site, kind in zip([*sites, *[None] * _FREE_LANDMARKS], banners, strict=True):
        others.append(_place(task, standing(kind, 0, 0, rng), site, start, sites, others, rng))
    for kind in task.bystanders:
        others.append(_place(task, standing(kind, 0, 0, rng), None, start, sites, others, rng))

    cameras = {"first": start}
    for viewpoint, displacement in DISPLACEMENT_DEGREES.items():
        cameras[viewpoint] = _draw_goal_camera(
            task, start_azimuth, displacement, sites, others, barriers, rng
        )
    target, decoy = rng.permutation(len(sites))[:2].tolist()
    return Scene(
        boundary=tuple(rng.permutation(task.biome.boundaries)[:4].tolist()),
        sites=sites,
        bystanders=tuple(others[len(banners) :]),
        landmarks=tuple(others[: len(banners)]),
        barriers=barriers,
        start=start,
        hidden_start=start._replace(
            heading_degrees=(start.heading_degrees + int(rng.integers(125, 236))) % 360
        ),
        cameras=cameras,
        target=target,
        decoy=decoy,
    )


def require(condition: bool) -> None:
    if not condition:
        raise Crowded


def polar(azimuth_degrees: float, distance: float, origin: Point = (0, 0)) -> Point:
    azimuth = math.radians(azimuth_degrees)
    return (
        round(origin[0] + distance * math.cos(azimuth)),
        round(origin[1] + distance * math.sin(azimuth)),
    )


def _camera_at(
    azimuth_degrees: float, distance: float, rng: np.random.Generator, aim_error_degrees: float
) -> Camera:
    heading = azimuth_degrees + 180 + rng.uniform(-aim_error_degrees, aim_error_degrees)
    return Camera(*polar(azimuth_degrees, distance), round(heading) % 360)


def _draw_sites(task: Task, rng: np.random.Generator) -> tuple[Site, ...]:
    sector, first = 360 / task.look_alikes, rng.uniform(0, 360)
    centres = [
        polar(first + sector * (i + rng.uniform(-0.2, 0.2)), rng.uniform(*task.spacing.spread))
        for i in range(task.look_alikes)
    ]
    plots = [Rect.around(x, y, task.site_half_width) for x, y in centres]
    require(all(a.gap_to(b) >= 76 for a, b in itertools.combinations(plots, 2)))
    return tuple(task.site(x, y, rng) for x, y in centres)


def _draw_barriers(
    task: Task, start: Camera, sites: Sequence[Site], rng: np.random.Generator
) -> tuple[Rect, ...]:
    distances = [start.distance_to(site.x, site.y) for site in sites]
    require(min(distances) - task.arrival_units >= MIN_JOURNEY_UNITS)
    here = np.array([start[:2]])
    barriers: list[Rect] = []
    for site in (sites[index] for index in rng.permutation(len(sites))):
        if barriers and crossings(here, np.array([(site.x, site.y)]), np.array(barriers)).any():
            continue
        for _ in range(_ATTEMPTS):
            azimuth = start.heading_degrees - start.bearing_to(site.x, site.y)
            x, y = polar(azimuth, rng.uniform(190, 480), start[:2])
            barrier = Rect.around(x + int(rng.integers(-36, 37)), y, int(rng.integers(60, 100)), 24)
            plots = [Rect.around(each.x, each.y, task.site_half_width) for each in sites]
            if all(barrier.gap_to(other) >= 100 for other in (*barriers, *plots)):
                barriers.append(barrier)
                break
        else:
            raise Crowded
    return tuple(barriers)


def _place(
    task: Task,
    thing: Thing,
    beside: Site | None,
    start: Camera,
    sites: Sequence[Site],
    others: Sequence[Thing],
    rng: np.random.Generator,
) -> Thing:
    """Put a thing beside a site, or else well apart from all, where it hides none of them."""
    spacing, radius = task.spacing, thing.kind.radius
    for _ in range(_ATTEMPTS):
        azimuth = rng.uniform(0, 360)
        if beside is None:
            x, y = polar(azimuth, rng.uniform(0, 1.7 * spacing.spread[1]))
        else:
            distance = spacing.site_radius + radius / 2 + rng.uniform(*_LANDMARK_GAP_UNITS)
            x, y = polar(azimuth, distance, (beside.x, beside.y))
        placed = Thing(thing.kind, x, y, 0, thing.heading_degrees)
        spot = Rect.around(x, y, radius)
        clear_of_sites = all(
            spot.gap_to(Rect.around(site.x, site.y, spacing.site_radius))
            >= (0 if site is beside else 64)
            for site in sites
        )
        if (
            clear_of_sites
            and all(spot.gap_to(Rect.around(o.x, o.y, o.kind.radius)) >= 16 for o in others)
            and start.distance_to(x, y) >= 0.55 * spacing.start[0]
            and abs(start.bearing_to(x, y)) <= _USABLE_HALF_VIEW_DEGREES
            and _shows_every_site(task, start, sites, (placed,))
        ):
            return placed
    raise Crowded


def _draw_goal_camera(
    task: Task,
    start_azimuth: float,
    displacement: tuple[int, int],
    sites: Sequence[Site],
    others: Sequence[Thing],
    barriers: Sequence[Rect],
    rng: np.random.Generator,
) -> Camera:
    for _ in range(_ATTEMPTS):
        # Staying half a degree inside the range allows for rounding to whole map units.
        turn = rng.uniform(displacement[0] + 0.5, displacement[1] - 0.5) * rng.choice((-1, 1))
        distance = rng.uniform(*task.spacing.camera)
        camera = _camera_at(start_azimuth + turn, distance, rng, aim_error_degrees=10)
        feet = Rect.around(camera.x, camera.y, 40)
        if (
            _shows_every_site(task, camera, sites, others)
            and all(camera.distance_to(other.x, other.y) >= 100 for other in others)
            and all(feet.gap_to(barrier) > 0 for barrier in barriers)
            and all(
                abs(camera.bearing_to(landmark.x, landmark.y)) <= _USABLE_HALF_VIEW_DEGREES
                for landmark in others[: len(sites)]
            )
        ):
            return camera
    raise Crowded


def _shows_every_site(
    task: Task, camera: Camera, sites: Sequence[Site], others: Sequence[Thing]
) -> bool:
    """Say whether each site's middle is in view, with nothing standing before it."""
    places = [site.middle for site in sites] + [(other.x, other.y) for other in others]
    widths = [1.2 * task.spacing.site_radius] * len(sites) + [o.kind.radius + 10 for o in others]
    sightings = [(camera.bearing_to(*place), camera.distance_to(*place)) for place in places]
    for bearing, distance in sightings[: len(sites)]:
        if abs(bearing) > _USABLE_HALF_VIEW_DEGREES or any(
            nearer < distance
            and abs(bearing - its_bearing) < math.degrees(math.atan2(half, nearer))
            for (its_bearing, nearer), half in zip(sightings, widths, strict=True)
        ):
            return False
    return True
