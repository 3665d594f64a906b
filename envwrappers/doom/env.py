"""The Doom adapter."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import cv2
import gymnasium as gym
import numpy as np
import vizdoom as vzd

from envwrappers.actions import Action, complete_action
from envwrappers.base import DEFAULT_RESOLUTION, CrossViewEnv, Info, Observation
from envwrappers.doom.controls import MAPPINGS, Controller, wrap_degrees
from envwrappers.doom.engine import Engine
from envwrappers.doom.level import GAME_VARIABLES, Level, Verdict
from envwrappers.doom.scenario import ScenarioLevel, load_scenario
from envwrappers.doom.tasks.level import TaskLevel
from envwrappers.interaction12 import FIRST_EVALUATION_SEED, INTERACTION12

_SCREENS = {
    tuple(map(int, name.removeprefix("RES_").split("X"))): screen
    for name, screen in vzd.ScreenResolution.__members__.items()
}
_WIDE_SCREENS = sorted(size for size in _SCREENS if size[0] * 9 == size[1] * 16)


class DoomEnv(CrossViewEnv):
    """ViZDoom behind the common interface. The engine starts at the first ``reset``.

    Give at most one of ``task``, ``scenario`` and ``game``.

    Args:
        task: one of ``INTERACTION12``; the first by default.
        scenario: a stock scenario's name, such as ``"basic"``, or the path of a config file.
        game: a ``vizdoom.DoomGame`` that the caller has configured.
        viewpoint: where a task's goal is drawn from.
        mapping: ``"calibrated"``, or ``"paper"``, which masks pitch.
        resolution: (width, height) of the observations.
        target_mask: add a task's target, as it shows in each frame, to ``info``.
        instance_masks: add the target and its look-alikes to ``info``, for training.
        step_limit: steps until truncation, in place of the task's or scenario's own limit.
        deadline_s: how long the engine may take to start, reset or step.
    """

    def __init__(
        self,
        task: str | None = None,
        *,
        scenario: str | Path | None = None,
        game: vzd.DoomGame | None = None,
        viewpoint: str = "side",
        mapping: str = "calibrated",
        resolution: tuple[int, int] = DEFAULT_RESOLUTION,
        target_mask: bool = False,
        instance_masks: bool = False,
        step_limit: int | None = None,
        deadline_s: float = 60.0,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(resolution, render_mode)
        if sum(source is not None for source in (task, scenario, game)) > 1:
            raise ValueError("Give only one of task, scenario and game.")
        if mapping not in MAPPINGS:
            raise ValueError(f"Unknown mapping {mapping!r}; choose from {', '.join(MAPPINGS)}.")
        if (step_limit is not None and step_limit < 1) or not deadline_s > 0:
            raise ValueError("step_limit and deadline_s must be above zero.")
        self.level: Level
        if scenario is None and game is None:
            self._game = vzd.DoomGame()
            self.level = TaskLevel(INTERACTION12[0] if task is None else task, viewpoint)
        elif target_mask or instance_masks:
            raise ValueError("Only tasks have a target. In a scenario, use object_mask(name).")
        else:
            self._game = game if scenario is None else load_scenario(scenario)
            self.level = ScenarioLevel(self._game)
        self.mapping = MAPPINGS[mapping]
        self.step_limit = step_limit or self.level.step_limit
        self._controller = Controller(self.mapping)
        self._target_mask = target_mask
        self._instance_masks = instance_masks
        self._deadline_s = deadline_s
        self._engine: Engine | None = None
        self._in_episode = False

    @property
    def engine_pid(self) -> int | None:
        """The engine's process id, while it runs."""
        return self._engine.pid if self._engine else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """Start an episode. Without a seed, a training seed is drawn; ``info`` names it."""
        options = options or {}
        known = ("goal", *self.level.reset_options)
        if unknown := options.keys() - known:
            raise ValueError(f"Unknown reset options {sorted(unknown)}; the options are {known}.")
        self._in_episode = False
        seed = int(seed) if isinstance(seed, np.integer) else seed
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.integers(FIRST_EVALUATION_SEED))
        with self._running_engine().stage("reset") as game:
            opening = self.level.begin(game, seed, options)
        self.set_goal(options.get("goal", opening.goal))
        self._state = opening.state
        self._controller.reset()
        self._steps = 0
        self._in_episode = True
        info = {**self._info(Verdict()), "seed": seed}
        if self._instance_masks and opening.goal_instances is not None:
            info["goal_instances"] = self._fitted_labels(opening.goal_instances)
        return self._observe(self._frame()), info

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, Info]:
        action = complete_action(action)
        if not self._in_episode or self._engine is None:
            raise gym.error.ResetNeeded("No episode is running. Call reset() first.")
        values, tics = self._controller.translate(action)
        self._in_episode = False  # Stays so if the engine fails.
        with self._engine.stage("step") as game:
            reward = game.make_action(values, tics)
            state = game.get_state()
            verdict = self.level.assess(game, state, reward)
        # The engine draws nothing once it has ended an episode, so the last frame stands.
        self._state = state or self._state
        self._steps += 1
        truncated = not verdict.terminated and self._steps == self.step_limit
        self._in_episode = not (verdict.terminated or truncated)
        info = self._info(verdict)
        if truncated:
            info["failure"] = "timeout"
        return self._observe(self._frame()), verdict.reward, verdict.terminated, truncated, info

    def object_mask(self, name: str) -> np.ndarray:
        """Return the 0/1 mask of every object of this Doom class in the latest frame."""
        if self._pov is None:
            raise gym.error.ResetNeeded("There is no frame yet. Call reset() first.")
        values = [label.value for label in self._state.labels if label.object_name == name]
        return self._fitted_labels(np.isin(self._state.labels_buffer, values).astype(np.uint8))

    def close(self) -> None:
        self._in_episode = False
        if self._engine:
            self._engine.close()

    def _running_engine(self) -> Engine:
        if self._engine is None or self._engine.closed:
            game = self._game
            game.close()  # A caller's game may be running, and settings only apply at the start.
            self._engine = Engine(game, self._deadline_s)
            self.level.configure(game, self._engine.folder)
            game.set_mode(vzd.Mode.PLAYER)
            game.set_window_visible(False)
            game.set_screen_format(vzd.ScreenFormat.RGB24)
            game.set_screen_resolution(_SCREENS[self._screen_size()])
            game.set_labels_buffer_enabled(True)
            game.set_available_buttons(self._controller.buttons)
            game.set_available_game_variables(list(GAME_VARIABLES))
            game.add_game_args("+freelook 1")
            self._engine.start()
        return self._engine

    def _screen_size(self) -> tuple[int, ...]:
        """Return the size to draw at. Always 16:9, so that the field of view never changes."""
        width, height = self.resolution
        large_enough = (size for size in _WIDE_SCREENS if size[0] >= width and size[1] >= height)
        return next(large_enough, _WIDE_SCREENS[-1])

    def _frame(self) -> np.ndarray:
        frame: np.ndarray = self._state.screen_buffer
        if frame.shape[1::-1] == self.resolution:
            return frame
        return cv2.resize(frame, self.resolution, interpolation=cv2.INTER_AREA)

    def _fitted_labels(self, labels: np.ndarray) -> np.ndarray:
        return cv2.resize(labels, self.resolution, interpolation=cv2.INTER_NEAREST_EXACT)

    def _info(self, verdict: Verdict) -> Info:
        x, y, z, pitch, heading = self._state.game_variables[:5].tolist()
        info: Info = {
            "success": verdict.success,
            "failure": verdict.failure,
            "events": verdict.events,
            "pose": {"x": x, "y": y, "z": z, "pitch": pitch, "yaw": wrap_degrees(-heading)},
        }
        if isinstance(self.level, TaskLevel) and (self._target_mask or self._instance_masks):
            instances = self._fitted_labels(self.level.instance_map())
            if self._target_mask:
                info["target_mask"] = (instances == 1).astype(np.uint8)
            if self._instance_masks:
                info["instances"] = instances
        return info
