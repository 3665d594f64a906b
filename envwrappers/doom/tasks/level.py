"""Plays one of the twelve tasks in the engine."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import vizdoom as vzd

from envwrappers.doom.level import Opening, Verdict
from envwrappers.doom.tasks.actors import editor_numbers, task_wad
from envwrappers.doom.tasks.catalogue import TASKS
from envwrappers.doom.tasks.judge import Judge
from envwrappers.doom.tasks.layout import generate_scene
from envwrappers.doom.tasks.loader import MapLoader
from envwrappers.doom.tasks.scene import Camera, Scene, Thing
from envwrappers.doom.tasks.udmf import map_wad
from envwrappers.doom.tasks.world import Event, World
from envwrappers.goals import Goal
from envwrappers.interaction12 import LANDMARK_OFFSET, VIEWPOINTS


class TaskLevel:
    """A task's scenes. After ``begin``, ``world`` and ``judge`` describe the episode."""

    reset_options: tuple[str, ...] = ("decoy", "viewpoint", "landmarks")
    engine_may_end = False  # Nothing does damage. Lava kills through the judge.
    world: World
    judge: Judge

    def __init__(self, name: str, viewpoint: str) -> None:
        self.task = TASKS[name]
        self.viewpoint = _checked_viewpoint(viewpoint)
        self.step_limit: int | None = self.task.step_limit
        self._editor_numbers = editor_numbers(self.task)

    def configure(self, game: vzd.DoomGame, folder: Path) -> None:
        self._loader = MapLoader(game, folder, task_wad(self.task))

    def begin(self, game: vzd.DoomGame, seed: int, options: Mapping[str, Any]) -> Opening:
        viewpoint = _checked_viewpoint(options.get("viewpoint", self.viewpoint))
        scene = self._scene(seed)
        if not options.get("landmarks", True):
            scene = replace(scene, landmarks=())
        self.judge = Judge(self.task, scene)
        # The goal view is the same scene, loaded with the player standing at the goal camera.
        state = self._load(game, scene, scene.cameras[viewpoint], seed)
        view, instances = state.screen_buffer, self.instance_map()
        marked = self._sites_in_order().index(scene.decoy if options.get("decoy") else scene.target)
        goal = Goal(view, instances == marked + 1, self.task.interaction)
        if viewpoint != "first":
            start = scene.hidden_start if viewpoint == "hidden" else scene.start
            state = self._load(game, scene, start, seed)
        return Opening(state, goal, instances)

    def assess(self, game: vzd.DoomGame, state: vzd.GameState | None, reward: float) -> Verdict:
        if state is None:
            return Verdict(terminated=True, failure="death")
        events = self.world.update(state)
        self.judge.update(self.world, events)
        success, failure = self.judge.success, self.judge.failure
        terminated = success or failure is not None
        return Verdict(float(success), terminated, success, failure, [*map(_described, events)])

    def instance_map(self) -> np.ndarray:
        """Return the latest frame's look-alikes and landmarks; see ``LANDMARK_OFFSET``."""
        numbers: dict[Thing, int] = {}
        for number, site in enumerate(self._sites_in_order(), 1):
            numbers |= dict.fromkeys(self.judge.marked_parts(site), number)
            if landmarks := self.world.scene.landmarks:
                numbers[landmarks[site]] = number + LANDMARK_OFFSET
        return self.world.instance_map(numbers)

    def retarget(self, number: int) -> bool:
        """Judge by the look-alike with this number in the instance map, unless work has begun."""
        sites = self._sites_in_order()
        if possible := 1 <= number <= len(sites) and not self.judge.stages_done:
            self.judge = Judge(self.task, replace(self.world.scene, target=sites[number - 1]))
        return possible

    def _scene(self, seed: int) -> Scene:
        return generate_scene(self.task, seed)

    def _sites_in_order(self) -> list[int]:
        scene = self.world.scene
        return sorted(range(len(scene.sites)), key=lambda index: index != scene.target)

    def _load(self, game: vzd.DoomGame, scene: Scene, player: Camera, seed: int) -> vzd.GameState:
        state = self._loader.load(
            game, map_wad(self.task, scene, player, self._editor_numbers), seed
        )
        self.world = World(scene, state)
        return state


def _checked_viewpoint(viewpoint: str) -> str:
    if viewpoint not in VIEWPOINTS:
        raise ValueError(f"Unknown viewpoint {viewpoint!r}; choose from {', '.join(VIEWPOINTS)}.")
    return viewpoint


def _described(event: Event) -> dict[str, Any]:
    kind = event.thing.kind.name if event.thing else None
    return {"event": event.name, "object": kind, "x": event.position[0], "y": event.position[1]}
