"""What every engine adapter shares: the spaces, the goal, seeding, the step limit and rendering."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Protocol

import cv2
import gymnasium as gym
import numpy as np
from gymnasium import spaces

from envwrappers.actions import STEPS_PER_SECOND, Action, complete_action, make_action_space
from envwrappers.diagnosis import Finding
from envwrappers.goals import Goal, Interaction
from envwrappers.mapping import ActionMapping
from envwrappers.runtime.identity import file_digest, identity_of
from envwrappers.tasks import FIRST_EVALUATION_SEED
from envwrappers.views import Identify, SeenViews

Observation = dict[str, Any]
Info = dict[str, Any]

DEFAULT_RESOLUTION = (640, 360)
MAX_SIDE_PIXELS = 4096


class Agent(Protocol):
    """A policy or a scripted teacher."""

    def reset(self, seed: int | None = None) -> None:
        """Begin an episode."""

    def act(self, obs: Observation) -> Action:
        """Return the next action."""


@dataclass(frozen=True)
class Frame:
    """What an adapter reports after a reset or a step.

    Attributes:
        pov: uint8 RGB (height, width, 3), of any size and stride.
        info: added to the step's ``info``, such as ``pose`` and ``events``.
        truncated: the engine's own time limit was reached.
        success: ``None`` where nothing judges.
        failure: why the episode was lost, in a word such as ``"wrong_target"`` or ``"death"``.
        goal: after a reset, the task's goal.
        gives_pov_away: the adapter will never read or write ``pov`` again, which spares a copy.
        identify: tells which object a mask on ``pov`` marks, for a judge that follows goals.
            It may be called many steps later.
        identify_in_goal: the same for a mask on the view of ``goal``.
        game_over: the engine itself has ended the episode, whatever the goal.
    """

    pov: np.ndarray
    info: Mapping[str, Any] = field(default_factory=dict)
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    success: bool | None = False
    failure: str | None = None
    goal: Goal | None = None
    gives_pov_away: bool = False
    identify: Identify | None = None
    identify_in_goal: Identify | None = None
    game_over: bool = False


class CrossViewEnv(gym.Env[Observation, Action], ABC):
    """Base class of the adapters. A subclass writes ``_begin``, ``_advance`` and ``_stop``.

    Attributes:
        mappings: the engine's action mappings by name; ``"calibrated"`` is the default.
        real_time: true when the game does not wait for the agent.
        interaction_tasks: which of ``INTERACTION12`` the adapter takes as ``task=``.
        other_tasks: more names that it takes as ``task=``, for menus. It need not list them all.
        ground_axes: the axes of ``pose`` that the player faces at yaw 0 and at yaw 90.
        reset_options: the keys of ``reset(options=...)`` besides ``"goal"``.
        task_name: what recordings call the task, where no option names it.
        has_judge: whether anything decides success.
        judges_goals: whether that judge is of a goal, and so follows ``set_goal``. The judge of
            a game's own aim, such as chopping a tree, does not.
        numbers_targets: whether it knows a goal by its object's number, and not by its picture.
        target_number: that of the task's own target in ``object_map``, if it is there.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": STEPS_PER_SECOND}  # noqa: RUF012
    mappings: ClassVar[Mapping[str, ActionMapping]]
    real_time: ClassVar[bool] = False
    interaction_tasks: ClassVar[tuple[str, ...]] = ()
    other_tasks: ClassVar[tuple[str, ...]] = ()
    ground_axes: ClassVar[tuple[str, str]] = ("x", "-y")
    reset_options: tuple[str, ...] = ()
    task_name: str | None = None
    has_judge: bool = True
    judges_goals: bool = False
    numbers_targets: bool = True
    target_number: int | None = 1

    def __init__(
        self,
        *,
        mapping: str = "calibrated",
        resolution: tuple[int, int] = DEFAULT_RESOLUTION,
        step_limit: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode is None or 'rgb_array', not {render_mode!r}.")
        if mapping not in self.mappings:
            raise ValueError(f"Unknown mapping {mapping!r}; choose from {list(self.mappings)}.")
        if step_limit is not None and not step_limit >= 1:
            raise ValueError(f"step_limit must be at least 1, not {step_limit}.")
        self.mapping = self.mappings[mapping]
        self.resolution = width, height = checked_resolution(resolution)
        self.step_limit = step_limit
        #: The caller's limit, as opposed to the task's own.
        self.asked_step_limit = step_limit
        #: A plan sets this after ``reset``. A verdict on a goal, or the task's own step limit,
        #: then ends no episode.
        self.outlasts_goals = False
        self.render_mode = render_mode
        self.action_space = make_action_space()
        self.observation_space = make_observation_space(width, height)
        #: Steps completed in this episode.
        self.steps = 0
        self._goal = Goal.none(width, height)
        self._next_goal: Observation | None = None
        self._pov: np.ndarray | None = None
        self._in_episode = False
        self._seen = SeenViews()
        self._judge_knows_goal = True
        self._times_each_goal: bool | None = None

    @abstractmethod
    def _begin(self, seed: int, options: Mapping[str, Any]) -> Frame:
        """Start the engine unless it is running, and start an episode."""

    @abstractmethod
    def _advance(self, action: Action) -> Frame:
        """Carry out a checked action that has every key, with plain int buttons."""

    @abstractmethod
    def _stop(self) -> None:
        """End the engine, if it is running."""

    @classmethod
    def diagnose(cls, python: str | Path | None = None) -> list[Finding]:
        """Say what the engine needs and whether this machine has it, without starting it."""
        return []

    @classmethod
    def level_files(cls, options: Mapping[str, Any]) -> list[Path]:
        """Return the user's files that the constructor would play, given these options."""
        names = (options.get(key) for key in ("scenario", "level", "cases"))
        files = (Path(name).expanduser() for name in names if isinstance(name, str | Path))
        return [file for file in files if file.is_file()]

    @classmethod
    def level_digest(cls, options: Mapping[str, Any]) -> str | None:
        """Return what changes when one of those is edited, so that no stale episode is reused."""
        files = cls.level_files(options)
        return identity_of([*map(file_digest, files)]) if files else None

    def make_teacher(self, decoy: bool = False) -> Agent:
        """Return the task's scripted teacher; with ``decoy``, one that goes for the decoy."""
        raise ValueError(f"{type(self).__name__} has no scripted teacher.")

    def object_map(self) -> np.ndarray | None:
        """Return the number of the object at each pixel of the latest frame, if the engine tells.

        0 is no object, and a task's target is 1. An object keeps its number through the episode.
        """
        return None

    def goal_object_map(self) -> np.ndarray | None:
        """Return the same for the view of the task's own goal."""
        return None

    def retarget(self, number: int, interaction: Interaction) -> bool:
        """Judge the rest of the episode by this object and interaction, and say if that worked."""
        return False

    @property
    def judges(self) -> bool:
        """Whether the goal in force is judged. If not, ``info["success"]`` is ``None``."""
        return self.has_judge and self._judge_knows_goal

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """Start an episode. Without a seed, a training seed is drawn; ``info`` names it."""
        options = options or {}
        known = ("goal", *self.reset_options)
        if unknown := options.keys() - known:
            raise ValueError(f"Unknown reset options {sorted(unknown)}; the options are {known}.")
        users_goal = self._fitted_goal(options["goal"]) if "goal" in options else None
        seed = int(seed) if isinstance(seed, np.integer) else seed
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.integers(FIRST_EVALUATION_SEED))
        self._in_episode, self.steps, self.outlasts_goals = False, 0, False
        if self._times_each_goal is None:  # Such a task has no limit before it has a scene.
            self._times_each_goal = self.step_limit is None
        frame = self._begin(seed, options)
        self._seen, self._judge_knows_goal = SeenViews(), True
        self.show_goal(frame.goal)
        self._seen.add(self._goal.view, frame.identify_in_goal, for_good=True)
        pov = self._observe(frame)["pov"]
        self._seen.add(pov, frame.identify, for_good=True)
        if users_goal:
            self.set_goal(users_goal)
        self._in_episode = True
        success = False if self.judges and frame.success is not None else None
        info = {"success": success, "failure": None, "seed": seed, **frame.info}
        return {"pov": pov, **goal_observation(self._goal)}, info

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, Info]:
        action = complete_action(action)
        if not self._in_episode:
            raise gym.error.ResetNeeded("No episode is running. Call reset() first.")
        self._in_episode = False  # Stays so if the engine fails.
        frame = self._advance(action)
        self.steps += 1
        if not self._judge_knows_goal and frame.failure != "death":
            # The task's own judge speaks of another goal than the one in force.
            frame = replace(frame, reward=0.0, terminated=frame.game_over, failure=None)
        success = bool(frame.success) if self.judges and frame.success is not None else None
        terminated, limit = bool(frame.terminated), self.step_limit
        if self.outlasts_goals and self.judges_goals:
            terminated, limit = frame.game_over or frame.failure == "death", self.asked_step_limit
        out_of_steps = limit is not None and self.steps >= limit
        truncated = not terminated and bool(frame.truncated or out_of_steps)
        self._in_episode = not (terminated or truncated)
        failure = frame.failure or ("timeout" if truncated and success is False else None)
        info = {"success": success, "failure": failure, **frame.info}
        return self._observe(frame), float(frame.reward), terminated, truncated, info

    def close(self) -> None:
        """End the engine. A later ``reset`` starts a new one."""
        self._in_episode = False
        self._stop()

    @property
    def goal(self) -> Goal:
        """The current goal, at the environment's resolution."""
        return self._goal

    def set_goal(self, goal: Goal | None, target: int | None = None) -> None:
        """Put this goal in force from the next observation on; ``None`` clears the picture.

        A judge of goals follows it, object and interaction. It finds the object if the goal's
        view is the task's own, the episode's first frame or one of its latest. If it cannot
        judge the goal, ``judges`` turns false.

        Args:
            target: the marked object's number in ``object_map``, for a view from elsewhere.
        """
        self.show_goal(goal)
        if self.judges_goals and self._pov is not None and self._goal.interaction:
            target = self.marked_object(self._goal) if target is None else target
            self._judge_knows_goal = target is not None and self.retarget(
                target, self._goal.interaction
            )

    def goal_deadline(self, given_at_step: int) -> int | None:
        """Return the step by which the task would have the goal in force won, were it alone."""
        if self.asked_step_limit is not None:
            return self.asked_step_limit
        if self.step_limit is None or self._times_each_goal:
            return self.step_limit
        return given_at_step + self.step_limit

    def marked_object(self, goal: Goal) -> int | None:
        """Return the number of the object that a goal marks, if its view is of this episode."""
        fitted = self._fitted_goal(goal)
        return self._seen.marked_object(fitted.view, fitted.mask)

    def show_goal(self, goal: Goal | None) -> None:
        """Change the picture and leave the judge: to renew one goal, or as a control."""
        self._goal, self._next_goal = self._fitted_goal(goal), None

    def render(self) -> Any:
        """Return the latest frame when ``render_mode`` is ``"rgb_array"``."""
        if self.render_mode is None or self._pov is None:
            return None
        return self._pov.copy()

    def _fitted_goal(self, goal: Goal | None) -> Goal:
        if goal is None:
            return Goal.none(*self.resolution)
        if not isinstance(goal, Goal):
            raise ValueError(f"Expected Goal(view, mask, interaction), not {type(goal).__name__}.")
        return goal.resized(*self.resolution)

    def _observe(self, frame: Frame) -> Observation:
        pov = np.ascontiguousarray(frame.pov)
        is_private = frame.gives_pov_away
        if pov.shape[1::-1] != self.resolution:
            pov, is_private = cv2.resize(pov, self.resolution, interpolation=cv2.INTER_AREA), True
        self._pov = pov
        self._seen.add(pov, frame.identify)
        # Callers may draw on an observation, or keep it while the adapter refills its buffer.
        is_needed_here = self.render_mode is not None or not is_private
        goal, self._next_goal = self._next_goal or goal_observation(self._goal), None
        return {"pov": pov.copy() if is_needed_here else pov, **goal}

    def _prepare_observation(self) -> None:
        """Copy the goal ahead of time. An adapter may call this while it waits for its engine."""
        self._next_goal = goal_observation(self._goal)


def goal_observation(goal: Goal) -> Observation:
    """Return a copy of the part of an observation that shows the goal."""
    return {
        "goal_view": goal.view.copy(),
        "goal_mask": goal.mask.copy(),
        "interaction": np.int64(goal.interaction),
    }


def make_observation_space(width: int, height: int) -> spaces.Dict:
    """Return a new space of the common observations."""
    return spaces.Dict(
        pov=spaces.Box(0, 255, (height, width, 3), np.uint8),
        goal_view=spaces.Box(0, 255, (height, width, 3), np.uint8),
        goal_mask=spaces.Box(0, 1, (height, width), np.uint8),
        interaction=spaces.Discrete(len(Interaction)),
    )


def checked_resolution(resolution: Any) -> tuple[int, int]:
    """Return (width, height) as plain integers, or raise ``ValueError``."""
    sides = np.asarray(resolution)
    if sides.shape != (2,) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise ValueError(f"resolution is (width, height) in whole pixels, not {resolution!r}.")
    if sides.max() > MAX_SIDE_PIXELS:
        raise ValueError(f"resolution {resolution!r} has a side over {MAX_SIDE_PIXELS} pixels.")
    return int(sides[0]), int(sides[1])


if hasattr(os, "register_at_fork"):
    # A fork has none of OpenCV's threads, and a resize could wait for them for ever.
    os.register_at_fork(after_in_child=lambda: cv2.setNumThreads(0))
