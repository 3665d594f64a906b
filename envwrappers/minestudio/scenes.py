"""The twelve scenes of the Minecraft Interaction Benchmark.

The places, blocks, mobs and items are those of ROCKET-2's ``env_conf``, and the prompts and
interactions those of ROCKET-1's configurations. The rules are ours. Offsets are (x, y, z) in
blocks from the player, who faces +z and so has +x on the left.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from envwrappers.goals import Interaction
from envwrappers.minestudio import rules
from envwrappers.minestudio.state import Cell

WORLD_SEED = 19961103
#: ROCKET-1's general limit; no source gives one per task.
STEP_LIMIT = 2000
TICKS_AFTER_TELEPORT = 50
TICKS_AFTER_BUILDING = 30

_MOB_DROP_BLOCKS = 3
_PLAINS = ((-373, 64, 830), (-232, 67, 887), (-160, 65, 900))


@dataclass(frozen=True)
class Blocks:
    """One block, or a box of them between two corners."""

    kind: str
    first: Cell
    last: Cell | None = None

    def command(self) -> str:
        corners = " ".join(f"~{offset}" for offset in (*self.first, *(self.last or ())))
        return f"/{'fill' if self.last else 'setblock'} {corners} minecraft:{self.kind}"


@dataclass(frozen=True)
class Herd:
    """Adult mobs, each dropped at a uniformly random offset within two ranges."""

    kind: str
    count: int
    x_range: tuple[int, int]
    z_range: tuple[int, int]

    def commands(self, rng: np.random.Generator) -> list[str]:
        xs, zs = (rng.uniform(*span, self.count) for span in (self.x_range, self.z_range))
        summon = f"/execute as @p at @p run summon minecraft:{self.kind}"
        return [
            f"{summon} ~{x:.3f} ~{_MOB_DROP_BLOCKS} ~{z:.3f} {{Age:0}}"
            for x, z in zip(xs, zs, strict=True)
        ]


@dataclass(frozen=True)
class Scene:
    """A task.

    Attributes:
        prompt: the object to point at, in words.
        spawns: the places in the world, of which a seed picks one.
    """

    prompt: str
    interaction: Interaction
    rule: rules.Rule
    spawns: tuple[tuple[float, float, float], ...] = _PLAINS
    held_item: str | None = None
    blocks: tuple[Blocks, ...] = ()
    herds: tuple[Herd, ...] = ()
    night_vision: bool = False

    def commands(self, rng: np.random.Generator) -> list[str]:
        """Return the chat commands that build the scene round the player."""
        commands = [blocks.command() for blocks in self.blocks]
        if self.night_vision:
            commands.append("/effect give @a night_vision 99999 250 true")
        for herd in self.herds:
            commands += herd.commands(rng)
        if self.held_item:
            commands.append(f"/replaceitem entity @p hotbar.0 minecraft:{self.held_item} 1")
        return commands


def _fences(*runs: tuple[int, int, int, int]) -> tuple[Blocks, ...]:
    """Return fences two blocks high, each from one (x, z) to another."""
    return tuple(Blocks("acacia_fence", (x0, 0, z0), (x1, 1, z1)) for x0, z0, x1, z1 in runs)


SCENES = {
    "hunt_fence": Scene(
        "the sheep on the right",
        Interaction.HUNT,
        rules.KillsRightOfFence("sheep", fence_z=(5, 10)),
        held_item="diamond_sword",
        blocks=_fences(
            *((x, 5, x, 10) for x in (0, -8, 8)),
            (-8, 10, 8, 10),
            *((x0, 5, x1, 5) for x0, x1 in ((-8, -5), (5, 8), (-1, 1))),
        ),
        herds=(Herd("sheep", 3, (-4, -3), (7, 7)), Herd("sheep", 3, (3, 4), (7, 7))),
    ),
    "hunt_cowonly": Scene(
        "the cow",
        Interaction.HUNT,
        rules.Counts("kill_entity:cow", unwanted="kill_entity:sheep"),
        held_item="diamond_sword",
        blocks=_fences((-4, -4, 4, -4), (-4, 4, 4, 4), (-4, -4, -4, 4), (4, -4, 4, 4)),
        herds=(Herd("sheep", 2, (-3, -3), (-3, 3)), Herd("cow", 2, (3, 3), (-3, 3))),
    ),
    "mine_emerald": Scene(
        "the emerald block",
        Interaction.MINE,
        rules.Counts("mine_block:emerald_ore"),
        spawns=((634, 15, 380),),
        held_item="diamond_pickaxe",
        night_vision=True,
    ),
    "mine_coal": Scene(
        "the coal ore",
        Interaction.MINE,
        rules.Counts("mine_block:coal_ore"),
        spawns=((-923.5, 78, 766.5),),
        held_item="diamond_pickaxe",
    ),
    "interact_chest": Scene(
        "the chest on the left",
        Interaction.USE,
        rules.OpensChest((2, 0, 5), others=((0, 0, 5), (-2, 0, 5))),
        blocks=tuple(Blocks("chest[facing=north]", (x, 0, 5)) for x in (-2, 0, 2)),
    ),
    "interact_house": Scene(
        "the door while outside, the chest once inside",
        Interaction.USE,
        rules.Counts("custom:open_chest"),
        spawns=((201, 66, -856),),
    ),
    "navigate_village": Scene(
        "the sand house",
        Interaction.APPROACH,
        # Deserts hold plain sandstone, and a village's paths lie below the head.
        rules.Reaches(("cut_sandstone", "smooth_sandstone"), sight_blocks=3, lowest_y=1),
        spawns=((-129, 72, -1490),),
    ),
    "navigate_ocean": Scene(
        "the water",
        Interaction.APPROACH,
        rules.Reaches(("water",), sight_blocks=1, lowest_y=-1),
        spawns=((-1874, 67, 353),),
    ),
    "tool_fire": Scene(
        "the tree",
        Interaction.USE,
        rules.LightsTree(),
        spawns=((-145, 67, -495),),
        held_item="flint_and_steel",
    ),
    "tool_lava": Scene(
        "the lava",
        Interaction.USE,
        rules.Holds("lava_bucket", unwanted="water_bucket"),
        held_item="bucket",
        blocks=(
            Blocks("water", (-2, -1, 3), (-1, -1, 4)),
            Blocks("lava", (1, -1, 3), (2, -1, 4)),
            Blocks("dirt", (3, -1, 3), (3, -1, 4)),
        ),
    ),
    "place_minecart": Scene(
        "the rail",
        Interaction.USE,
        rules.Counts("use_item:minecart"),
        held_item="minecart",
        # One at a time, so that each rail turns to join the last.
        blocks=tuple(Blocks("rail", (x, 0, 4)) for x in range(-3, 4)),
    ),
    "place_door": Scene(
        "the diamond",
        Interaction.USE,
        rules.PlacesAgainst("oak_door", "diamond_block"),
        held_item="oak_door",
        blocks=(
            Blocks("coal_block", (2, 0, 4)),
            Blocks("diamond_block", (0, 0, 4)),
            Blocks("stone", (-2, 0, 4)),
        ),
    ),
}
