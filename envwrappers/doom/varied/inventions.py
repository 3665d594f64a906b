"""Gives a task objects that nobody has seen, of any size and at any height.

Each of the twelve tasks has one kind of target, so a learner can tell from its look how to aim.
Here only its place in the picture says so.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from envwrappers.doom.art.models import Span, box, pair, slab
from envwrappers.doom.art.palette import COLOURS, Paint
from envwrappers.doom.art.sprites import Model
from envwrappers.doom.art.textures import SURFACES
from envwrappers.doom.tasks import sites
from envwrappers.doom.tasks.catalogue import CAVE, DESERT, PLAINS, Spacing, Task
from envwrappers.doom.tasks.kinds import BANNER_COLOURS, Kind
from envwrappers.doom.tasks.scene import Plot, Rect, Site
from envwrappers.doom.varied.props import EMPTY_HAND

#: Those whose target is one object that stands alone.
REINVENTED_TASKS = (
    *("mine_emerald", "interact_chest", "mine_coal"),
    *("hunt_cowonly", "tool_lava", "place_door", "navigate_village"),
)

# Each is a range of radii and one of heights, in units.
_SMALL, _LARGE = ((11, 30), (9, 84)), ((34, 76), (40, 180))
_AMONG_LARGE = Spacing(76, (190, 260), (480, 640), (460, 600), 768)
_PEDESTAL_UNITS = (12, 64)  # The engine cannot look far enough up to aim at a higher one.
_PEDESTAL_SHARE, _EMPTY_HAND_SHARE = 0.4, 0.4
_AIM_MARGIN_SHARE = 0.35
_MOST_HITS = 6
_PAINTS = [name for name in COLOURS if name not in (*BANNER_COLOURS, "sky")]
_GROUNDS = [name for name in SURFACES if name != "XLAVA"]


def reinvented(task: Task, rng: np.random.Generator) -> Task:
    """Return a task with the same interaction, and other objects in another place."""
    biome = (PLAINS, DESERT, CAVE)[rng.integers(3 if task.stages else 2)]
    task = replace(task, biome=replace(biome, floor=str(rng.choice(_GROUNDS))))
    if not task.stages:  # It is won by contact, when the target may fill the view.
        large = replace(_kind("Invented", _LARGE, rng), units_per_pixel=2)
        site = sites.alone(large)
        return replace(task, site=site, spacing=_AMONG_LARGE, barrier=None, arrival_units=0)
    (stage,) = task.stages
    kind = replace(_kind("Invented", _SMALL, rng), roams=stage.kind.roams)
    if len(task.hotbar) == 1 and rng.random() < _EMPTY_HAND_SHARE:
        task, stage = replace(task, hotbar=(EMPTY_HAND,)), replace(stage, item=EMPTY_HAND)
    hits = int(rng.integers(2, _MOST_HITS + 1)) if stage.button == "attack" else 1
    return replace(
        task,
        site=sites.alone(kind) if kind.roams else _at_any_height(kind),
        stages=(replace(stage, kind=kind, hits=hits),),
        bystanders=(_kind("Bystander", _SMALL, rng),) * int(rng.integers(3)),
        aim_margin_share=_AIM_MARGIN_SHARE,
    )


def _at_any_height(kind: Kind) -> sites.SiteBuilder:
    def build(x: float, y: float, rng: np.random.Generator) -> Site:
        if rng.random() >= _PEDESTAL_SHARE:
            return sites.alone(kind)(x, y, rng)
        top, height = Rect.around(x, y, kind.radius), int(rng.integers(*_PEDESTAL_UNITS))
        pedestal = Plot(top.outline(), str(rng.choice(_GROUNDS)), height)
        return Site(x, y, (sites.standing(kind, x, y, rng, height),), 1, (pedestal,), enclosure=top)

    return build


def _kind(name: str, sizes: tuple[Span, Span], rng: np.random.Generator) -> Kind:
    radius, height = round(rng.uniform(*sizes[0])), round(np.exp(rng.uniform(*np.log(sizes[1]))))
    return Kind(name, _model(radius, height, rng), radius, height)


def _model(radius: int, height: int, rng: np.random.Generator) -> Model:
    """Return a body that fills most of its collision box, perhaps on legs, and with markings."""
    legs, shoulders = (height * rng.uniform(0, 0.35) * (rng.random() < 0.25) for _ in range(2))
    boxes = [slab(radius, (legs, height - shoulders), _paint(rng))]
    if legs:
        for x in ((-radius, -radius / 2), (radius / 2, radius)):
            boxes += pair(x, (radius / 2, radius), (0, legs), boxes[0].paint)
    if shoulders:
        boxes.append(slab(radius * rng.uniform(0.3, 0.8), (legs, height), _paint(rng)))
    for _ in range(rng.integers(3)):
        low, high = np.sort(rng.uniform(legs, height - shoulders, 2))
        half_width = radius * rng.uniform(0.2, 1.02)
        through = -radius - 0.5, radius + 0.5
        boxes.append(box(through, (-half_width, half_width), (low, high + 1), _paint(rng)))
    return Model(tuple(boxes), elevation_degrees=rng.uniform(0, 30 if height < 36 else 10))


def _paint(rng: np.random.Generator) -> Paint:
    colour, fleck = rng.choice(_PAINTS, 2).tolist()
    share = rng.uniform(0.1, 0.5) * (rng.random() < 0.6)
    return Paint(colour, fleck, share, int(rng.choice((2, 3, 4, 8))))
