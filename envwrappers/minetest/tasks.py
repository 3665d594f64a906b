"""The tasks, as data. Lengths are in nodes, and a site is described round the origin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from envwrappers.goals import Interaction
from envwrappers.minetest.scene import CHEST, DOOR, FIRST_LAYER, LAVA, RAIL, WATER, Box

PICKAXE = "default:pick_diamond"
_EMERALD_ORE, _COAL_ORE = "crossview:emerald_ore", "default:stone_with_coal"
_AXE, _TRUNK = "default:axe_stone", "default:aspen_tree"
#: All that the mod lets the player dig, and with what.
TOOLS = {_EMERALD_ORE: PICKAXE, _COAL_ORE: PICKAXE, _TRUNK: _AXE}

Rule = Literal["dig", "open", "arrive", "place_cart", "place_door"]


@dataclass(frozen=True)
class Spacing:
    """Distances from a scene's centre. Each range is drawn from uniformly."""

    sites: tuple[float, float] = (2.5, 4.0)
    start: tuple[float, float] = (8.0, 10.0)
    camera: tuple[float, float] = (7.0, 9.0)
    boundary: int = 13


@dataclass(frozen=True)
class Task:
    """What a scene holds and what wins it.

    Attributes:
        rule: what wins under its own interaction.
        marked: the boxes of a site that its mask covers; ``unmarked`` are the rest.
        hotbar: the items in slots 1, 2, ...; the agent starts with the first in hand.
        bystanders: single nodes that stand among the sites.
        barrier: the node of the obstacles that cross the straight way to every site.
        arrival: under the rule ``"arrive"``, how near a site's edge counts as being there.
        sites: how many look-alikes there are. With one, a policy needs no goal.
        turn_away_degrees: the most that the start is turned away from the sites.
    """

    name: str
    interaction: Interaction
    rule: Rule
    marked: tuple[Box, ...]
    unmarked: tuple[Box, ...] = ()
    hotbar: tuple[str, ...] = ("",)
    bystanders: tuple[str, ...] = ()
    floor: str = "default:dirt_with_grass"
    roof: str | None = None
    landmark_height: int = 3
    spacing: Spacing = Spacing()
    barrier: str | None = None
    arrival: float = 0.0
    step_limit: int = 200
    sites: int = 3
    turn_away_degrees: float = 0


def _box(
    node: str,
    x: tuple[int, int] = (0, 0),
    up: tuple[int, int] = (0, 0),
    z: tuple[int, int] = (0, 0),
) -> Box:
    """Return a box whose layers count from 0, the one that stands on the ground."""
    return Box(node, (x[0], FIRST_LAYER + up[0], z[0]), (x[1], FIRST_LAYER + up[1], z[1]))


def _house(wall: str, roof: str) -> tuple[Box, ...]:
    """Return five by five nodes of house, with a doorway to -z."""
    return (
        _box(wall, x=(-2, -2), up=(0, 2), z=(-2, 2)),
        _box(wall, x=(2, 2), up=(0, 2), z=(-2, 2)),
        _box(wall, x=(-1, 1), up=(0, 2), z=(2, 2)),
        _box(wall, x=(-1, -1), up=(0, 2), z=(-2, -2)),
        _box(wall, x=(1, 1), up=(0, 2), z=(-2, -2)),
        _box(wall, up=(2, 2), z=(-2, -2)),
        _box(roof, x=(-2, 2), up=(3, 3), z=(-2, 2)),
    )


_FAR = Spacing(sites=(7.0, 9.0), start=(23.0, 26.0), camera=(16.0, 19.0), boundary=30)
_TASKS = (
    Task(
        "mine_emerald",
        Interaction.MINE,
        "dig",
        (_box(_EMERALD_ORE),),
        hotbar=(PICKAXE,),
        bystanders=(_COAL_ORE, _COAL_ORE),
        floor="default:desert_stone",
        roof="default:stone",
    ),
    Task(
        "mine_coal",
        Interaction.MINE,
        "dig",
        (_box(_COAL_ORE, up=(2, 2)),),
        (_box("default:stone", up=(0, 1)),),
        hotbar=("default:sword_diamond", PICKAXE),
        landmark_height=4,
    ),
    Task("interact_chest", Interaction.USE, "open", (_box(CHEST),)),
    Task(
        "interact_house",
        Interaction.USE,
        "open",
        (*_house("default:wood", "default:brick"), _box(DOOR, z=(-2, -2))),
        (_box(CHEST, z=(1, 1)),),
        landmark_height=7,
        spacing=Spacing(sites=(6.5, 8.0), start=(16.0, 18.0), camera=(16.0, 18.0), boundary=22),
        step_limit=400,
    ),
    Task(
        "navigate_village",
        Interaction.APPROACH,
        "arrive",
        _house("default:sandstonebrick", "default:desert_sandstone"),
        floor="default:sand",
        landmark_height=7,
        spacing=_FAR,
        barrier="crossview:low_wall",
        arrival=1.0,
        step_limit=400,
    ),
    Task(
        "navigate_ocean",
        Interaction.APPROACH,
        "arrive",
        (_box(WATER, x=(-3, 3), up=(-1, -1), z=(-3, 3)),),
        landmark_height=7,
        spacing=_FAR,
        barrier=LAVA,
        arrival=0.3,
        step_limit=400,
    ),
    Task(
        "place_minecart",
        Interaction.USE,
        "place_cart",
        (_box(RAIL, x=(-1, 1)),),
        hotbar=("carts:cart",),
        spacing=Spacing(sites=(3.5, 4.5)),
    ),
    Task(
        "place_door",
        Interaction.USE,
        "place_door",
        (_box("default:diamondblock"),),
        hotbar=("doors:door_wood",),
        bystanders=("default:coalblock", "default:stone"),
    ),
)
_IMITATION_TASKS = (
    Task(
        "harvest_log",
        Interaction.MINE,
        "dig",
        (_box(_TRUNK, up=(0, 2)),),
        (_box("default:aspen_leaves", x=(-1, 1), up=(3, 4), z=(-1, 1)),),
        hotbar=(_AXE,),
        bystanders=("default:wood", "default:stone"),
        spacing=Spacing(start=(12.0, 15.0), boundary=18),
        barrier="crossview:low_wall",
        step_limit=300,
        sites=1,
        turn_away_degrees=180,
    ),
)
INTERACTION_TASKS = tuple(task.name for task in _TASKS)
IMITATION_TASKS = tuple(task.name for task in _IMITATION_TASKS)
TASKS = {task.name: task for task in (*_TASKS, *_IMITATION_TASKS)}
