"""Draws the shapes and textures that an engine starts with. ``film`` gives them their colours."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from envwrappers.doom.art import models
from envwrappers.doom.art.models import box, pair, slab
from envwrappers.doom.art.palette import Paint
from envwrappers.doom.art.sprites import Model
from envwrappers.doom.art.textures import SKY, SURFACES, sky, surface, texture_lumps
from envwrappers.doom.tasks import kinds, sites
from envwrappers.doom.tasks.catalogue import Task
from envwrappers.doom.tasks.kinds import Item, Kind
from envwrappers.doom.tasks.scene import Site
from envwrappers.doom.wad import Lump

_WATER = "XWATER"
_BRICK_SIZES = ((8, 8), (16, 8), (16, 16), (32, 16), (64, 8), (8, 64))
EMPTY_HAND = Item("Hand", Model((slab(1, (-90, -89), "skin"),)))  # Below the screen's edge.


def draw_textures(rng: np.random.Generator) -> list[Lump]:
    paints = {name: paint for name, (paint, _) in SURFACES.items()} | {_WATER: Paint("water")}
    images = {SKY: sky(cloud_share=rng.uniform(0, 0.25) * (rng.random() < 0.4))}
    for name, paint in paints.items():
        bricks = _BRICK_SIZES[rng.integers(len(_BRICK_SIZES))] if rng.random() < 0.35 else None
        images[name] = surface(_flecked(paint, rng), bricks)
    return texture_lumps(images)


def draw_task(task: Task, rng: np.random.Generator) -> Task:
    """Return the task with other landmarks and, if it is to navigate, other destinations."""
    task = replace(task, landmarks=_landmarks(task, rng))
    if task.name == "navigate_village":
        task = replace(task, site=sites.alone(replace(kinds.SAND_HOUSE, model=_building(rng))))
    if task.name == "navigate_ocean":
        task = replace(task, site=_pond(rng))
    if not task.stages and rng.random() < 0.7:
        task = replace(task, hotbar=(EMPTY_HAND,))
    return task


def _flecked(paint: Paint, rng: np.random.Generator) -> Paint:
    fleck = paint.fleck or (str(rng.choice(("stone", "coal", "moss", "hide", "iron"))))
    share = rng.uniform(0.1, 0.5) if paint.fleck else rng.uniform(0, 0.4) * (rng.random() < 0.35)
    return Paint(paint.colour, fleck, share, int(rng.choice((2, 3, 4, 8, 16))))


def _landmarks(task: Task, rng: np.random.Generator) -> tuple[Kind, ...]:
    usual = task.landmarks[0]
    half_width = round(max(usual.radius * rng.uniform(0.35, 0.9), 9))
    height = round(usual.height * rng.uniform(0.55, 1.0))
    are_posts = rng.random() < 0.75
    return tuple(
        replace(
            kind,
            model=Model((slab(half_width, (0, height), colour),), 0, turning=False)
            if are_posts
            else models.banner(colour, half_width, height),
            radius=half_width,
            height=height,
            solid=are_posts and not task.stages,
        )
        for kind, colour in zip(task.landmarks, kinds.BANNER_COLOURS, strict=True)
    )


def _building(rng: np.random.Generator) -> Model:
    half_width, eaves = rng.uniform(52, 68), rng.uniform(60, 110)
    top = eaves + rng.uniform(8, 30)
    boxes = [
        slab(half_width, (0, eaves), _flecked(Paint("sandstone"), rng)),
        slab(half_width + rng.choice((0, 0, 8)), (eaves, top), "chest"),
    ]
    through = (-half_width - 1, half_width + 1)
    if rng.random() < 0.25:
        boxes.append(slab(half_width * rng.uniform(0.3, 0.7), (top, top + 24), "chest"))
    if rng.random() < 0.6:
        boxes.append(box((0, half_width + 1), (-14, 14), (0, 52), "bark"))
    if rng.random() < 0.3:
        boxes += pair(through, (24, 44), (eaves - 36, eaves - 14), "coal")
    return Model(tuple(boxes), elevation_degrees=0)


def _pond(rng: np.random.Generator) -> sites.SiteBuilder:
    """Return a builder of water that lies flatter than the task's, and mostly has no beach."""
    flatter = replace(models.OPEN_WATER, elevation_degrees=rng.uniform(3, 12))
    water = replace(kinds.OPEN_WATER, model=flatter)
    ground = _WATER if rng.random() < 0.8 else "XSAND"

    def build(x: float, y: float, rng: np.random.Generator) -> Site:
        site = sites.shore(x, y, rng)
        return replace(
            site,
            parts=tuple(replace(part, kind=water) for part in site.parts),
            plots=tuple(replace(plot, texture=ground) for plot in site.plots),
        )

    return build
