"""Plays one of the twelve tasks in the engine."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import vizdoom as vzd

from envwrappers.doom.level import Opening, Verdict, asked_verb
from envwrappers.doom.tasks.actors import editor_numbers, task_wad
from envwrappers.doom.tasks.catalogue import TASKS
from envwrappers.doom.tasks.judge import Judge
from envwrappers.doom.tasks.layout import generate_scene
from envwrappers.doom.tasks.loader import MapLoader
from envwrappers.doom.tasks.scene import Camera, Scene, Thing
from envwrappers.doom.tasks.udmf import map_wad
from envwrappers.doom.tasks.world import Event, World
from envwrappers.goals import Goal, Interaction
from envwrappers.tasks import LANDMARK_OFFSET, checked_viewpoint
from envwrappers.views import Identify, marked_number

_FIRST_BYSTANDER = 200


class TaskLevel:
    """A task's scenes. After ``begin``, ``world`` and ``judge`` describe the episode."""

    reset_options: tuple[str, ...] = ("decoy", "viewpoint", "landmarks", "verb")
    engine_may_end = False  # Nothing does damage. Lava kills through the judge.
    world: World
    judge: Judge

    def __init__(self, name: str, viewpoint: str) -> None:
        self.task = TASKS[name]
        self.viewpoint = checked_viewpoint(viewpoint)
        self.step_limit: int | None = self.task.step_limit
        self.verbs_allowed = tuple(dict.fromkeys([self.task.interaction, Interaction.APPROACH]))
        self._editor_numbers = editor_numbers(self.task)

    def configure(self, game: vzd.DoomGame, folder: Path) -> None:
        self._loader = MapLoader(game, folder, task_wad(self.task))

    def begin(self, game: vzd.DoomGame, seed: int, options: Mapping[str, Any]) -> Opening:
        viewpoint = checked_viewpoint(options.get("viewpoint", self.viewpoint))
        scene = self._scene(seed)
        if not options.get("landmarks", True):
            scene = replace(scene, landmarks=())
        self.judge = Judge(
            self.task, scene, asked_verb(options, self.task.interaction, self.verbs_allowed)
        )
        # The goal view is the same scene, loaded with the player standing at the goal camera.
        state = self.load(game, scene, scene.cameras[viewpoint], seed)
        view, instances = state.screen_buffer, self.instance_map()
        objects, identify = self.object_map(), self.identifier()
        marked = self._sites_in_order().index(scene.decoy if options.get("decoy") else scene.target)
        goal = self._goal(view, instances == marked + 1)
        if viewpoint != "first":
            start = scene.hidden_start if viewpoint == "hidden" else scene.start
            state = self.load(game, scene, start, seed)
        info = {"verbs": [verb.name.lower() for verb in self.verbs_allowed]}
        return Opening(state, goal, lambda: objects, identify, info, instances)

    def _goal(self, view: np.ndarray, mask: np.ndarray) -> Goal | None:
        return Goal(view, mask, self.judge.verb)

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
        return self.world.labeller()(self._instance_numbers())

    def object_map(self) -> np.ndarray:
        """Return the instance map, with every other thing too."""
        return self.world.labeller()(self._object_numbers())

    def target_mask(self) -> np.ndarray:
        judge, sites = self.judge, self.world.scene.sites
        parts = judge.site.parts if judge.bystander else judge.marked_parts(sites.index(judge.site))
        return self.world.labeller()(dict.fromkeys(parts, 1))

    def identifier(self) -> Identify:
        label = self.world.labeller()
        return lambda mask: marked_number(label(self._object_numbers()), mask)

    def retarget(self, number: int, interaction: Interaction) -> bool:
        """A look-alike can be approached or worked on, and anything else approached."""
        scene, sites, done = self.world.scene, self._sites_in_order(), self.world.finished
        things = [thing for thing, its in self._object_numbers().items() if its == number]
        if 1 <= number <= len(sites) and interaction in self.verbs_allowed:
            scene = replace(scene, target=sites[number - 1])
            judge = Judge(self.task, scene, interaction, finished=done)
        elif things and interaction is Interaction.APPROACH:
            judge = Judge(self.task, scene, interaction, bystander=things[0])
        else:
            return False
        is_spoilt = judge.stages_done == len(judge.stages) and not done.isdisjoint(judge.site.parts)
        if not is_spoilt:
            judge.take_over_from(self.judge, self.world)
            self.judge = judge
        return not is_spoilt

    def _instance_numbers(self) -> dict[Thing, int]:
        numbers: dict[Thing, int] = {}
        for number, site in enumerate(self._sites_in_order(), 1):
            numbers |= dict.fromkeys(self.judge.marked_parts(site), number)
            if landmarks := self.world.scene.landmarks:
                numbers[landmarks[site]] = number + LANDMARK_OFFSET
        return numbers

    def _object_numbers(self) -> dict[Thing, int]:
        scene, numbers = self.world.scene, dict[Thing, int]()
        for number, thing in enumerate((*scene.bystanders, *scene.landmarks), _FIRST_BYSTANDER):
            numbers[thing] = number
        for number, site in enumerate(self._sites_in_order(), 1):
            numbers |= dict.fromkeys(scene.sites[site].parts, number)
        return numbers | self._instance_numbers()

    def _scene(self, seed: int) -> Scene:
        return generate_scene(self.task, seed)

    def _sites_in_order(self) -> list[int]:
        scene = self.world.scene
        return sorted(range(len(scene.sites)), key=lambda index: index != scene.target)

    def load(self, game: vzd.DoomGame, scene: Scene, player: Camera, seed: int) -> vzd.GameState:
        """Show a scene from a camera."""
        state = self._loader.load(
            game, map_wad(self.task, scene, player, self._editor_numbers), seed
        )
        self.world = World(scene, state)
        return state


def _described(event: Event) -> dict[str, Any]:
    kind = event.thing.kind.name if event.thing else None
    return {"event": event.name, "object": kind, "x": event.position[0], "y": event.position[1]}
