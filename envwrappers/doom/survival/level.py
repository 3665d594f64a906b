"""Writes a survival task's valley as a map, and plays and judges it in the engine."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import vizdoom as vzd

from envwrappers.doom.level import Opening, Verdict
from envwrappers.doom.survival import actors
from envwrappers.doom.survival.catalogue import SURVIVAL_TASKS
from envwrappers.doom.survival.layout import Valley, generate_valley
from envwrappers.doom.survival.view import View
from envwrappers.doom.tasks.kinds import Kind
from envwrappers.doom.tasks.loader import MapLoader
from envwrappers.doom.tasks.udmf import SKY_FLAT, TextMap
from envwrappers.tasks import CAVE_STAY_STEPS

_HEALTH = vzd.GameVariable.HEALTH

_CLIFF_HEIGHT_UNITS = 160  # Above every tree, so that a hill hides whatever is behind it.
_CAVE_HEIGHT_UNITS = 104
_CAVE_ROCK = "XDARK"


class SurvivalLevel:
    """A task's valleys. After ``begin``, ``valley`` and ``view`` describe the episode.

    Attributes:
        cave_stay_steps: more steps than this in a row inside the cave win ``find_cave``.
    """

    reset_options: tuple[str, ...] = ()
    engine_may_end = False
    valley: Valley
    view: View

    def __init__(self, name: str) -> None:
        self.task = SURVIVAL_TASKS[name]
        self.step_limit: int | None = self.task.step_limit
        self.cave_stay_steps = CAVE_STAY_STEPS
        self._markers = actors.markers(self.task)

    @property
    def in_cave(self) -> bool:
        return self.view.depth_in_cave > 0

    def configure(self, game: vzd.DoomGame, folder: Path) -> None:
        self._loader = MapLoader(game, folder, actors.task_wad(self.task))

    def begin(self, game: vzd.DoomGame, seed: int, options: Mapping[str, Any]) -> Opening:
        self.valley = generate_valley(self.task, seed)
        state = self._loader.load(
            game, map_wad(self.valley, actors.editor_numbers(self.task)), seed
        )
        self.view = View(state, self.valley.terrain)
        self._seen_ids: set[int] = set()
        self._steps_in_cave = 0
        return Opening(state)

    def assess(self, game: vzd.DoomGame, state: vzd.GameState | None, reward: float) -> Verdict:
        if state is None:
            return Verdict(terminated=True, failure="death")
        self.view = View(state, self.valley.terrain)
        # Only the one enemy does damage, and a bite takes longer than a step.
        self.engine_may_end = game.get_game_variable(_HEALTH) <= actors.BITE_DAMAGE
        self._steps_in_cave = self._steps_in_cave + 1 if self.in_cave else 0
        events = self._new_events(state)
        if self.task.quarry:
            won = any(self.task.is_won_by(each["event"], each["object"]) for each in events)
        else:
            won = self._steps_in_cave > self.cave_stay_steps
        return Verdict(float(won), terminated=won, success=won, events=events)

    def _new_events(self, state: vzd.GameState) -> list[dict[str, Any]]:
        events = []
        for found in [each for each in state.objects if each.id not in self._seen_ids]:
            self._seen_ids.add(found.id)
            if found.name in self._markers:
                event, name = self._markers[found.name]
                position = {"x": found.position_x, "y": found.position_y}
                events.append({"event": event, "object": name, **position})
        return events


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
