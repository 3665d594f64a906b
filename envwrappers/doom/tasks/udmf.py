"""Writes a scene as a one-map WAD, in the UDMF text format."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from envwrappers.doom.art.textures import FENCE
from envwrappers.doom.tasks.catalogue import Task
from envwrappers.doom.tasks.kinds import Kind
from envwrappers.doom.tasks.scene import Camera, Plot, Point, Rect, Scene, Thing
from envwrappers.doom.wad import pack_wad

SKY_FLAT = "F_SKY1"
_SKY_HEIGHT_UNITS = 512
_CAVE_HEIGHT_UNITS = 160
_BOUNDARY_HEIGHT_UNITS = 96
_PLAYER_START = 1
_ALWAYS_PRESENT = dict.fromkeys(("skill1", "skill2", "skill3", "skill4", "skill5", "single"), True)


_written = functools.lru_cache(maxsize=4096, typed=True)(json.dumps)  # Most values repeat.


class TextMap:
    """A map under construction."""

    def __init__(self) -> None:
        self.blocks = ['namespace = "zdoom";']
        self._counts: dict[str, int] = {}
        self._vertices: dict[Point, int] = {}

    def add(self, block: str, **fields: Any) -> int:
        """Add a block and return its index among those of its type."""
        body = "".join(f"{name}={_written(value)};" for name, value in fields.items())
        self.blocks.append(f"{block}{{{body}}}")
        self._counts[block] = self._counts.get(block, -1) + 1
        return self._counts[block]

    def add_sector(
        self, floor: str, floor_height: int, ceiling: str, ceiling_height: int, light: int = 255
    ) -> int:
        return self.add(
            "sector",
            texturefloor=floor,
            heightfloor=floor_height,
            textureceiling=ceiling,
            heightceiling=ceiling_height,
            lightlevel=light,
        )

    def add_loop(
        self,
        outline: Sequence[Point],
        inside: int,
        outside: int | None,
        sides: Sequence[Mapping[str, str]],
        blocking: bool = True,
    ) -> None:
        """Add the lines of a clockwise outline; ``sides`` gives each line's textures."""
        for start, end, textures in zip(outline, [*outline[1:], outline[0]], sides, strict=True):
            self.add_line(start, end, inside, outside, textures, blocking)

    def add_line(
        self,
        start: Point,
        end: Point,
        right: int,
        left: int | None,
        textures: Mapping[str, Any],
        blocking: bool = True,
        **more: Any,
    ) -> None:
        """Add a line between the sectors on its two sides, with any more of its fields."""
        for x, y in (start, end):
            if (x, y) not in self._vertices:
                self._vertices[x, y] = self.add("vertex", x=float(x), y=float(y))
        line: dict[str, Any] = {"sidefront": self.add("sidedef", sector=right, **textures)}
        if left is not None:
            line |= {"sideback": self.add("sidedef", sector=left, **textures)}
            line |= {"twosided": True, "dontpegbottom": True}
        v1, v2 = self._vertices[start], self._vertices[end]
        self.add("linedef", v1=v1, v2=v2, blocking=blocking, **line, **more)

    def add_things(
        self, player: Camera, things: Sequence[Thing], editor_numbers: Mapping[Kind, int]
    ) -> None:
        placements = [(_PLAYER_START, player.x, player.y, 0.0, player.heading_degrees)]
        for thing in things:
            # The engine stands solid things on whatever lies under them; the others float.
            lift = 0.0 if thing.kind.solid else thing.z
            number = editor_numbers[thing.kind]
            placements.append((number, thing.x, thing.y, lift, thing.heading_degrees))
        for number, x, y, lift, heading in placements:
            self.add_thing(number, x, y, heading, lift)

    def add_thing(self, number: int, x: float, y: float, heading: float, lift: float = 0) -> None:
        position = {"x": float(x), "y": float(y), "height": float(lift), "angle": int(heading)}
        self.add("thing", type=number, **position, **_ALWAYS_PRESENT)

    def lumps(self) -> dict[str, bytes]:
        return {"MAP01": b"", "TEXTMAP": "\n".join(self.blocks).encode("ascii"), "ENDMAP": b""}

    def wad(self) -> bytes:
        return pack_wad([*self.lumps().items()])


def map_wad(task: Task, scene: Scene, player: Camera, editor_numbers: Mapping[Kind, int]) -> bytes:
    """Return the scene with the player standing at a camera."""
    level = arena(task, scene)
    level.add_things(player, scene.things, editor_numbers)
    return level.wad()


def arena(task: Task, scene: Scene) -> TextMap:
    """Return the scene without its things."""
    level = TextMap()
    ceiling = task.biome.ceiling or SKY_FLAT
    ceiling_height = _CAVE_HEIGHT_UNITS if task.biome.ceiling else _SKY_HEIGHT_UNITS
    ground = level.add_sector(task.biome.floor, 0, ceiling, ceiling_height)

    # A closed sector round the arena shows as a wall of its floor's height, with sky above.
    rim_height = ceiling_height if task.biome.ceiling else _BOUNDARY_HEIGHT_UNITS
    rim = level.add_sector(task.biome.floor, rim_height, ceiling, rim_height)
    half_width = task.spacing.arena_half_width
    walls = [{"texturebottom": texture} for texture in scene.boundary]
    level.add_loop(Rect.around(0, 0, half_width).outline(), ground, rim, walls)
    level.add_loop(Rect.around(0, 0, half_width + 16).outline(), rim, None, [{}] * 4)

    for plot in _plots(task, scene):
        sector = level.add_sector(plot.texture, plot.height, ceiling, ceiling_height)
        side = {"texturemiddle": FENCE} if plot.fenced else {"texturebottom": plot.texture}
        blocking = plot.fenced or plot.height > 0
        level.add_loop(plot.outline, sector, ground, [side] * len(plot.outline), blocking)
    return level


def _plots(task: Task, scene: Scene) -> list[Plot]:
    plots = [plot for site in scene.sites for plot in site.plots]
    if barrier := task.barrier:
        plots += [Plot(rect.outline(), barrier.texture, barrier.height) for rect in scene.barriers]
    if task.paddock_half_width:
        paddock = Rect.around(0, 0, task.paddock_half_width)
        plots.append(Plot(paddock.outline(), task.biome.floor, fenced=True))
    return plots
