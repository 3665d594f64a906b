"""The kinds of object that scenes hold, and the items that act on them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from envwrappers.doom.art import models
from envwrappers.doom.art.sprites import Model

Button = Literal["attack", "use"]

EYE_HEIGHT_UNITS = 41
PLAYER_RADIUS_UNITS = 16
#: Measured along the line of sight, to the object's edge.
REACH_UNITS: dict[Button, int] = {"attack": 128, "use": 96}


@dataclass(frozen=True, eq=False)
class Kind:
    """An object's look and its collision box.

    Attributes:
        reacts: whether attacking or using it is reported as an event.
        finished: its look once the task's work on it is done; ``None`` makes it vanish.
    """

    name: str
    model: Model
    radius: int
    height: int
    solid: bool = True
    reacts: bool = True
    roams: bool = False
    finished: Model | None = None
    units_per_pixel: int = 1


@dataclass(frozen=True, eq=False)
class Item:
    """Something held. One that ``places`` an object leaves it wherever a use misses."""

    name: str
    model: Model
    places: Kind | None = None


SHEEP = Kind("Sheep", models.SHEEP, 22, 52, roams=True)
COW = Kind("Cow", models.COW, 22, 52, roams=True)
EMERALD_ORE = Kind("EmeraldOre", models.EMERALD_ORE, 24, 48)
COAL_ORE = Kind("CoalOre", models.COAL_ORE, 24, 48)
CHEST = Kind("Chest", models.CHEST, 22, 48, finished=models.OPEN_CHEST)
DOOR = Kind("HouseDoor", models.DOOR, 24, 84)
ROOF = Kind("Roof", models.ROOF, 1, 1, solid=False, reacts=False, units_per_pixel=3)
SAND_HOUSE = Kind("SandHouse", models.SAND_HOUSE, 64, 140, reacts=False, units_per_pixel=2)
OPEN_WATER = Kind("OpenWater", models.OPEN_WATER, 1, 1, solid=False, reacts=False)
TREE = Kind("Tree", models.TREE, 16, 132, finished=models.BURNING_TREE, units_per_pixel=2)
LAVA_POOL = Kind("LavaPool", models.LAVA_POOL, 30, 8, solid=False, finished=models.EMPTY_POOL)
WATER_POOL = Kind("WaterPool", models.WATER_POOL, 30, 8, solid=False)
RAIL = Kind("Rail", models.RAIL, 24, 8, solid=False, finished=models.RAIL_WITH_CART)
DIAMOND_BLOCK = Kind(
    "DiamondBlock",
    models.DIAMOND_BLOCK,
    28,
    8,
    solid=False,
    finished=models.DIAMOND_BLOCK_WITH_DOOR,
)
COAL_BLOCK = Kind("CoalBlock", models.COAL_BLOCK, 28, 8, solid=False)
STONE_BLOCK = Kind("StoneBlock", models.STONE_BLOCK, 28, 8, solid=False)
PLACED_DOOR = Kind("PlacedDoor", models.PLACED_DOOR, 1, 1, solid=False, reacts=False)

BANNER_COLOURS = ("red", "orange", "yellow", "lime", "cyan", "blue", "purple", "pink")


def _banners(prefix: str, half_width: int, height: int) -> tuple[Kind, ...]:
    return tuple(
        Kind(
            f"{prefix}{colour.title()}Banner",
            models.banner(colour, half_width, height),
            half_width,
            height,
            solid=False,
            reacts=False,
            units_per_pixel=2,
        )
        for colour in BANNER_COLOURS
    )


BANNERS = _banners("", 14, 100)
TALL_BANNERS = _banners("Tall", 26, 260)  # These show above a roof.

HAND = Item("Hand", models.HAND)
SWORD = Item("Sword", models.SWORD)
PICKAXE = Item("Pickaxe", models.PICKAXE)
FLINT_AND_STEEL = Item("FlintAndSteel", models.FLINT_AND_STEEL)
BUCKET = Item("Bucket", models.BUCKET)
MINECART = Item("Minecart", models.MINECART)
HELD_DOOR = Item("HeldDoor", models.HELD_DOOR, places=PLACED_DOOR)
