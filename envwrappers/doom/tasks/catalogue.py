"""The twelve tasks, as data. Lengths are in map units; a block is 48."""

from __future__ import annotations

from dataclasses import dataclass

from envwrappers.doom.tasks import kinds, sites
from envwrappers.doom.tasks.kinds import Button, Item, Kind
from envwrappers.goals import Interaction


@dataclass(frozen=True)
class Stage:
    """One piece of work on the target: ``hits`` presses of a button with an item in hand."""

    kind: Kind
    item: Item
    button: Button
    hits: int = 1


@dataclass(frozen=True)
class Biome:
    floor: str
    boundaries: tuple[str, ...]
    ceiling: str | None = None


@dataclass(frozen=True)
class Barrier:
    """Obstacles that cross the straight way to every site. Stepping in a deadly one kills."""

    texture: str
    height: int
    deadly: bool = False


@dataclass(frozen=True)
class Spacing:
    """Sizes of a scene. Each range is drawn from uniformly.

    Attributes:
        site_radius: half the width of a site.
        spread: distance of a site from the scene's centre.
        start: distance of the agent from the centre.
        camera: distance of a goal camera from the centre.
    """

    site_radius: int = 30
    spread: tuple[int, int] = (90, 150)
    start: tuple[int, int] = (290, 380)
    camera: tuple[int, int] = (270, 360)
    arena_half_width: int = 512


_OPEN_AIR = ("XDIRT", "XSTONE", "XSLATE", "XBRICK", "XMOSS", "XSNOW", "XHEDGE", "XSANDST")
PLAINS = Biome("XGRASS", _OPEN_AIR)
DESERT = Biome("XSAND", _OPEN_AIR)
CAVE = Biome("XCAVE", ("XDIRT", "XSLATE", "XMOSS", "XBRICK", "XSANDST"), ceiling="XCAVE")

_PEN_SIZED = Spacing(64, (140, 190), (370, 440), (350, 430), 576)


@dataclass(frozen=True)
class Task:
    """What a scene holds and what wins it.

    Attributes:
        stages: the work to do, in order. With none, the task is to come within
            ``arrival_units`` of the site's centre.
        hotbar: the items in slots 1, 2, ...; the agent starts with the first in hand.
        paddock_half_width: size of a fence round the agent and all the sites, if any.
        aim_margin_share: the teacher keeps its view level if that meets the target, leaving out
            this share of its height at the top and at the bottom.
    """

    name: str
    interaction: Interaction
    site: sites.SiteBuilder
    stages: tuple[Stage, ...] = ()
    hotbar: tuple[Item, ...] = (kinds.HAND,)
    bystanders: tuple[Kind, ...] = ()
    landmarks: tuple[Kind, ...] = kinds.BANNERS
    biome: Biome = PLAINS
    spacing: Spacing = Spacing()
    barrier: Barrier | None = None
    paddock_half_width: int | None = None
    arrival_units: int = 0
    look_alikes: int = 3
    step_limit: int = 150
    aim_margin_share: float = 0.0

    @property
    def site_half_width(self) -> int:
        """Half the ground that a site takes up, counting where it would be reached."""
        return max(self.spacing.site_radius, self.arrival_units)


_TASKS = (
    Task(
        "hunt_fence",
        Interaction.HUNT,
        sites.sheep_pen,
        (Stage(kinds.SHEEP, kinds.SWORD, "attack", hits=2),),
        hotbar=(kinds.SWORD,),
        spacing=_PEN_SIZED,
    ),
    Task(
        "hunt_cowonly",
        Interaction.HUNT,
        sites.alone(kinds.COW),
        (Stage(kinds.COW, kinds.SWORD, "attack", hits=2),),
        hotbar=(kinds.SWORD,),
        bystanders=(kinds.SHEEP, kinds.SHEEP),
        paddock_half_width=416,
    ),
    Task(
        "mine_emerald",
        Interaction.MINE,
        sites.alone(kinds.EMERALD_ORE),
        (Stage(kinds.EMERALD_ORE, kinds.PICKAXE, "attack", hits=4),),
        hotbar=(kinds.PICKAXE,),
        bystanders=(kinds.COAL_ORE, kinds.COAL_ORE),
        biome=CAVE,
    ),
    Task(
        "mine_coal",
        Interaction.MINE,
        sites.ore_on_a_ledge,
        (Stage(kinds.COAL_ORE, kinds.PICKAXE, "attack", hits=3),),
        hotbar=(kinds.SWORD, kinds.PICKAXE),
    ),
    Task(
        "interact_chest",
        Interaction.USE,
        sites.alone(kinds.CHEST),
        (Stage(kinds.CHEST, kinds.HAND, "use"),),
    ),
    Task(
        "interact_house",
        Interaction.USE,
        sites.house,
        (Stage(kinds.DOOR, kinds.HAND, "use"), Stage(kinds.CHEST, kinds.HAND, "use")),
        landmarks=kinds.TALL_BANNERS,
        spacing=Spacing(104, (230, 290), (560, 640), (540, 640), 768),
        step_limit=250,
    ),
    Task(
        "navigate_village",
        Interaction.APPROACH,
        sites.alone(kinds.SAND_HOUSE),
        landmarks=kinds.TALL_BANNERS,
        biome=DESERT,
        spacing=Spacing(76, (230, 280), (930, 1000), (500, 600), 1088),
        barrier=Barrier("XSLATE", height=26),
        arrival_units=124,
        step_limit=250,
    ),
    Task(
        "navigate_ocean",
        Interaction.APPROACH,
        sites.shore,
        landmarks=kinds.TALL_BANNERS,
        spacing=Spacing(112, (220, 280), (900, 980), (500, 600), 1088),
        barrier=Barrier("XLAVA", height=0, deadly=True),
        arrival_units=110,
        step_limit=250,
    ),
    Task(
        "tool_fire",
        Interaction.USE,
        sites.alone(kinds.TREE),
        (Stage(kinds.TREE, kinds.FLINT_AND_STEEL, "use"),),
        hotbar=(kinds.HAND, kinds.PICKAXE, kinds.FLINT_AND_STEEL),
        spacing=Spacing(site_radius=44, spread=(110, 170)),
    ),
    Task(
        "tool_lava",
        Interaction.USE,
        sites.alone(kinds.LAVA_POOL),
        (Stage(kinds.LAVA_POOL, kinds.BUCKET, "use"),),
        hotbar=(kinds.BUCKET,),
        bystanders=(kinds.WATER_POOL, kinds.WATER_POOL),
    ),
    Task(
        "place_minecart",
        Interaction.USE,
        sites.track,
        (Stage(kinds.RAIL, kinds.MINECART, "use"),),
        hotbar=(kinds.MINECART,),
        spacing=_PEN_SIZED,
    ),
    Task(
        "place_door",
        Interaction.USE,
        sites.alone(kinds.DIAMOND_BLOCK),
        (Stage(kinds.DIAMOND_BLOCK, kinds.HELD_DOOR, "use"),),
        hotbar=(kinds.HELD_DOOR,),
        bystanders=(kinds.COAL_BLOCK, kinds.STONE_BLOCK),
    ),
)
TASKS = {task.name: task for task in _TASKS}
