"""Writes a valley as a one-map WAD."""

from __future__ import annotations

from collections.abc import Mapping

from envwrappers.doom.survival.layout import Valley
from envwrappers.doom.tasks.kinds import Kind
from envwrappers.doom.tasks.udmf import SKY_FLAT, TextMap

_CLIFF_HEIGHT_UNITS = 160  # Above every tree, so that a hill hides whatever is behind it.
_CAVE_HEIGHT_UNITS = 104
_CAVE_ROCK = "XDARK"


def map_wad(valley: Valley, editor_numbers: Mapping[Kind, int]) -> bytes:
    terrain, level = valley.terrain, TextMap()
    ground = level.add_sector("XGRASS", 0, SKY_FLAT, _CLIFF_HEIGHT_UNITS)
    cave = level.add_sector("XCAVE", 0, _CAVE_ROCK, _CAVE_HEIGHT_UNITS)
    outdoors = zip([terrain.cliff_walls, *terrain.hill_walls], terrain.textures, strict=True)
    for walls, texture in outdoors:
        for wall in walls:
            level.add_line(*wall, ground, None, {"texturemiddle": texture})
    for wall in terrain.cave_walls:
        level.add_line(*wall, cave, None, {"texturemiddle": _CAVE_ROCK})
    level.add_line(*terrain.mouth, ground, cave, {"texturetop": terrain.textures[0]}, False)
    level.add_things(valley.start, valley.things, editor_numbers)
    return level.wad()
