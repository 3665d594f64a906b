"""The MineStudio adapter."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from envwrappers.actions import Action
from envwrappers.base import Frame, Info
from envwrappers.bridge import BridgedEnv
from envwrappers.diagnosis import Finding, require
from envwrappers.goals import Goal
from envwrappers.minerl.controls import native_action
from envwrappers.minestudio import needs, scenes
from envwrappers.minestudio.controls import MAPPINGS
from envwrappers.minestudio.rules import SUCCESS, Judge
from envwrappers.minestudio.state import State
from envwrappers.tasks import INTERACTION12

_SPAWN_TOLERANCE_BLOCKS = 5.0


class MineStudioEnv(BridgedEnv):
    """MineStudio's simulator behind the common interface. The game starts at the first ``reset``.

    The game has no segmentation, so a task sets no goal. Its reset's ``info`` has a ``prompt``
    and an ``interaction`` to make one from.

    Args:
        task: one of ``INTERACTION12``. Without one, the seed makes a survival world.
        game_folder: where MineStudio's game was downloaded; ``MINESTUDIO_DIR`` by default.
        options: those of ``BridgedEnv``. ``engine`` is a ``MinecraftSim``.
    """

    mappings = MAPPINGS
    ground_axes = ("z", "-x")
    interaction_tasks = INTERACTION12
    package = needs.PACKAGE
    driver_file = Path(__file__).with_name("driver.py")

    def __init__(
        self, task: str | None = None, *, game_folder: str | Path | None = None, **options: Any
    ) -> None:
        if task is not None and task not in INTERACTION12:
            raise ValueError(f"Unknown task {task!r}; choose from {', '.join(INTERACTION12)}.")
        folder = needs.resolve_game_folder(game_folder)
        super().__init__({"game_folder": str(folder)}, **options)
        if options.get("engine") is None:
            require("MineStudio", needs.find_game_needs(self.python, folder))
        elif game_folder is not None:
            raise ValueError("An engine that you made has its game already, so omit game_folder.")
        self._scene = None if task is None else scenes.SCENES[task]
        self.has_judge = self._scene is not None
        self._judge: Judge | None = None
        self._voxel_box = _voxel_box(self._scene.rule.sight_blocks if self._scene else 0)
        if self._scene and self.step_limit is None:
            self.step_limit = scenes.STEP_LIMIT

    @classmethod
    def diagnose(cls, python: str | Path | None = None) -> list[Finding]:
        return needs.find_all_needs(python)

    def set_goal(self, goal: Goal | None, target: int | None = None) -> None:
        """A mask is taken to mark the task's object. Another interaction than its is not judged."""
        super().set_goal(goal, target)
        if self._scene and self.goal.interaction:
            self._judge_knows_goal = self.goal.interaction == self._scene.interaction

    def _begin(self, seed: int, options: Mapping[str, Any]) -> Frame:
        info: Info = {}
        report = self._call("reset", seed=scenes.WORLD_SEED if self._scene else seed)
        if self._scene:
            report = self._build(self._scene, np.random.default_rng(seed))
            info = {"prompt": self._scene.prompt, "interaction": self._scene.interaction}
        self._state = State.from_report(report)
        return Frame(report["pov"], {**info, "pose": dict(self._state.pose), "events": []})

    def _advance(self, action: Action) -> Frame:
        sent = {**native_action(action, self.mapping), "voxels": self._voxel_box}
        report = self._call("step", action=sent)
        before, self._state = self._state, State.from_report(report)
        events = [_event(name) for name in self._state.counts - before.counts]
        verdict = self._judge.verdict(action, self._state) if self._judge else None
        # The simulator sets both flags when the game ends. Only a callback sets just one.
        if verdict is None and report["terminated"] and (self._judge or report["truncated"]):
            verdict = "game_over" if self._state.alive else "death"
        success = verdict == SUCCESS
        return Frame(
            report["pov"],
            {"pose": dict(self._state.pose), "events": events},
            report["reward"] + success,
            terminated=verdict is not None or report["terminated"],
            truncated=report["truncated"],
            success=success,
            failure=None if success else verdict,
            game_over=report["terminated"],
        )

    def _build(self, scene: scenes.Scene, rng: np.random.Generator) -> Any:
        """Build the scene in a fresh world. The game reports no failed command, so look."""
        x, y, z = scene.spawns[rng.integers(len(scene.spawns))]
        arrival = State.from_report(
            self._prepare([f"/tp @a {x} {y} {z}"], scenes.TICKS_AFTER_TELEPORT)
        )
        if math.dist((x, z), (arrival.pose["x"], arrival.pose["z"])) > _SPAWN_TOLERANCE_BLOCKS:
            self._crashed(f"the player was sent to {x, y, z} and is at {arrival.cell}")
        report = self._prepare(scene.commands(rng), scenes.TICKS_AFTER_BUILDING)
        opening = State.from_report(report)
        if scene.held_item and scene.held_item not in opening.items:
            self._crashed(f"the player was not given the scene's {scene.held_item}")
        if scene.rule.sight_blocks and not _has_ground(opening):
            self._crashed("the game reports no ground under the player, so it cannot be judged")
        self._judge = Judge(scene.rule, arrival.cell, opening)
        if verdict := self._judge.verdict({}, opening):
            self._crashed(f"the scene is decided before the first step: {verdict}")
        return report

    def _prepare(self, commands: list[str], idle_ticks: int) -> Any:
        arguments = {"commands": commands, "idle_ticks": idle_ticks, "voxels": self._voxel_box}
        return self._call("prepare", **arguments)


def _event(counter: str) -> dict[str, str | None]:
    group, _, name = counter.partition(":")
    if group == "custom":
        return {"event": name, "object": None}
    return {"event": group, "object": name}


def _voxel_box(sight_blocks: int) -> list[int]:
    """Return the game's [x0, x1, y0, y1, z0, z1], whose upper ends are left out."""
    return [-sight_blocks, sight_blocks + 1] * 3 if sight_blocks else [0] * 6


def _has_ground(state: State) -> bool:
    return any(math.dist(cell, state.cell) < 2 for cell in state.blocks)
