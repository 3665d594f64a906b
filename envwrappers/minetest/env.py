"""The Minetest adapter."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from envwrappers.actions import Action
from envwrappers.base import CrossViewEnv, Frame, Info
from envwrappers.desktop.window import WindowLost
from envwrappers.diagnosis import Finding, require
from envwrappers.errors import EngineCrashed, require_positive
from envwrappers.goals import Goal, Interaction, as_interaction, resize_mask
from envwrappers.minetest.controls import MAPPINGS
from envwrappers.minetest.episode import Episode
from envwrappers.minetest.game import Game
from envwrappers.minetest.geometry import Pose
from envwrappers.minetest.install import find_binary, find_needs
from envwrappers.minetest.judge import SUCCESS, Judge, rules_for
from envwrappers.minetest.layout import generate_scene
from envwrappers.minetest.scene import Thing
from envwrappers.minetest.tasks import IMITATION_TASKS, INTERACTION_TASKS, TASKS
from envwrappers.minetest.teacher import Teacher
from envwrappers.runtime.per_process import PerProcess, require_own
from envwrappers.views import Identify, marked_number

_VIEWPOINTS = ("first", "side")
_MIN_SCREEN_SCALE = 40  # Times 16 by 9.


class MinetestEnv(CrossViewEnv):
    """Nine tasks in Minetest. Its display and game start at the first ``reset``.

    To play a Minetest that you started yourself, use ``CrossView-Desktop-v0``.

    Args:
        task: one of ``interaction_tasks``, or ``"harvest_log"``, which needs no goal.
        viewpoint: where the goal is drawn from, ``"side"`` or ``"first"``.
        target_mask: add the object of the goal in force, as each frame shows it, to ``info``.
        binary: the ``minetest`` program, if it is not on PATH or in ``/usr/games``.
        deadline_s: how long any one wait for the game may take.
        options: ``mapping``, ``resolution``, ``step_limit`` and ``render_mode``.

    Attributes:
        episode: the scene and its state, after a ``reset``. A learned policy may not read it.
    """

    mappings = MAPPINGS
    real_time = True
    interaction_tasks = INTERACTION_TASKS
    other_tasks = IMITATION_TASKS
    ground_axes = ("z", "x")
    reset_options = ("decoy", "viewpoint", "verb")
    judges_goals = True
    episode: Episode
    _target: Thing
    _game = PerProcess[Game]()

    def __init__(
        self,
        task: str = "mine_emerald",
        *,
        viewpoint: str = "side",
        target_mask: bool = False,
        binary: str | Path | None = None,
        deadline_s: float = 60.0,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if task not in TASKS:
            raise ValueError(f"Minetest has no task {task!r}; choose from {', '.join(TASKS)}.")
        require_positive(deadline_s=deadline_s)
        self._viewpoint = _checked_viewpoint(viewpoint)
        require("Minetest", find_needs(binary))
        self.task_name = task
        self._task = TASKS[task]
        self._verbs = tuple(dict.fromkeys([self._task.interaction.name.lower(), "approach"]))
        self.step_limit = self.step_limit or self._task.step_limit
        self._target_mask = target_mask
        self._binary = str(Path(find_binary(binary).detail).absolute())
        self._deadline_s = deadline_s
        # Always 16:9, since the game's field of view changes with its window's shape.
        width, height = self.resolution
        scale = max(_MIN_SCREEN_SCALE, math.ceil(width / 16), math.ceil(height / 9))
        self._screen_size = 16 * scale, 9 * scale
        self._judge: Judge | None = None

    @property
    def engine_pid(self) -> int | None:
        """The game's process id, while it runs."""
        return self._game.process.pid if self._game else None

    @classmethod
    def diagnose(cls, python: str | Path | None = None) -> list[Finding]:
        return find_needs(None)

    def make_teacher(self, decoy: bool = False) -> Teacher:
        return Teacher(lambda: self._judge, decoy)

    def retarget(self, number: int, interaction: Interaction) -> bool:
        thing = self.episode.scene.things.get(number)
        rule = thing and rules_for(self.episode, thing).get(interaction)
        self._target = thing or self._target
        self._judge = Judge(self.episode, self._target, rule) if rule else None
        return self._judge is not None

    def object_map(self) -> np.ndarray:
        return self._object_map(self.episode, self.episode.stamp.pose)

    def goal_object_map(self) -> np.ndarray:
        return self._object_map(*self._goal_scene)

    def _begin(self, seed: int, options: Mapping[str, Any]) -> Frame:
        viewpoint = _checked_viewpoint(options.get("viewpoint", self._viewpoint))
        interaction = self._checked_verb(options.get("verb"))
        if self._task.sites == 1 and (options.get("decoy") or viewpoint == "first"):
            raise ValueError(
                f"{self.task_name} has one site and may start facing away from it, so it has "
                "no decoy and no viewpoint 'first'."
            )
        scene = generate_scene(self._task, seed)
        camera = scene.side_camera if viewpoint == "side" else scene.start
        if self._game is None:
            with self._stage("start") as game:
                game.start(self._binary, self._screen_size, self.mapping)
        with self._stage("reset") as game:
            game.build(self._task, scene)
            view, stamp = game.place(camera)
            pov, stamp = game.place(scene.start) if viewpoint == "side" else (view, stamp)
            game.start_episode()
        self.episode = Episode(self._task, scene, stamp)
        self._goal_scene = self.episode.snapshot(), camera
        self.retarget(1, interaction)
        shown = scene.sites[scene.decoy] if options.get("decoy") else self._target
        return Frame(
            pov,
            {**self._info([]), "verbs": self._verbs},
            goal=Goal(view, self.episode.mask(shown, camera, self._screen_size), interaction),
            identify=self._identifier(stamp.pose),
            identify_in_goal=self._identifier(camera),
        )

    def _advance(self, action: Action) -> Frame:
        require_own(self._game)
        with self._stage("step") as game:
            pov, stamp = game.play(action)
            step_seconds = game.window.lap_seconds()
            events = self.episode.update(stamp, game.reports())
            verdict = self._judge.verdict(events) if self._judge and self.judges else None
            if outcome := "death" if self.episode.has_died else verdict:
                game.window.release_all()
        success = outcome == SUCCESS
        return Frame(
            pov,
            {**self._info(events), "step_seconds": step_seconds},
            reward=float(success),
            terminated=outcome is not None,
            success=success,
            failure=None if success else outcome,
            identify=self._identifier(stamp.pose),
            game_over=self.episode.has_died,
        )

    def _checked_verb(self, verb: Any) -> Interaction:
        interaction = self._task.interaction if verb is None else as_interaction(verb)
        if interaction.name.lower() not in self._verbs:
            raise ValueError(
                f"The target of {self.task_name} takes the verb {' or '.join(self._verbs)}, "
                f"not {verb!r}."
            )
        return interaction

    def _identifier(self, pose: Pose) -> Identify:
        episode = self.episode.snapshot()
        return lambda mask: marked_number(self._object_map(episode, pose), mask)

    def _object_map(self, episode: Episode, pose: Pose) -> np.ndarray:
        numbers = episode.object_map(pose, self._screen_size)
        return cv2.resize(numbers, self.resolution, interpolation=cv2.INTER_NEAREST_EXACT)

    def _stop(self) -> None:
        game, self._game = self._game, None
        if game:
            game.close()

    @contextlib.contextmanager
    def _stage(self, name: str) -> Iterator[Game]:
        game = self._game = self._game or Game(self._deadline_s)
        try:
            yield game
        except WindowLost as error:
            log = game.log_tail()
            self._stop()
            raise EngineCrashed(name, str(error), log) from error
        except BaseException:
            self._stop()
            raise

    def _info(self, events: list[dict[str, Any]]) -> Info:
        pose = self.episode.stamp.pose
        info: Info = {"pose": pose._asdict(), "events": events}
        if self._target_mask:
            mask = self.episode.mask(self._target, pose, self._screen_size)
            fits = self.resolution == self._screen_size
            info["target_mask"] = (
                mask.astype(np.uint8) if fits else resize_mask(mask, *self.resolution)
            )
        return info


def _checked_viewpoint(viewpoint: str) -> str:
    if viewpoint not in _VIEWPOINTS:
        raise ValueError(f"Minetest has no viewpoint {viewpoint!r}; choose 'first' or 'side'.")
    return viewpoint
