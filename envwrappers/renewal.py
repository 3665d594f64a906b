"""Makes the goal anew from the agent's own view as it plays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from envwrappers.actions import Action
from envwrappers.base import CrossViewEnv, Info, Observation, goal_observation
from envwrappers.goals import Goal, Interaction


class GoalNotFound(ValueError):
    """The object that a goal asks for is not in the image."""


#: Marks an object that words describe: (image, text, interaction).
FromText = Callable[[np.ndarray, str, Interaction], Goal]


class RenewGoal(gym.Wrapper[Observation, Action, Observation, Action], RecordConstructorArgs):
    """Finds the goal at each reset and every N steps: the paper's ROCKET-2 (30) and (90).

    The task's own goal is never shown. A search that finds nothing leaves the last goal in place,
    because a view from earlier still leads to the object. After each search, ``info`` has
    ``goal_found``, and if that is false, ``goal_problem`` says why.

    Args:
        find: takes an observation and an ``info``, and returns a goal or raises ``GoalNotFound``.
            That ``info`` is the step's, laid over the reset's, with the task's ``interaction``.
        every: steps between searches; ``None`` searches only at the reset.
        own_goal: ``find`` names a goal of its own, and a judge of goals follows what it marks.
            By default it restates the task's, so a mask on the wrong object earns no success.
            A goal with another interaction than the task's is always one of its own.
    """

    def __init__(
        self,
        env: gym.Env[Observation, Action],
        find: Callable[[Observation, Info], Goal],
        every: int | None = None,
        own_goal: bool = False,
    ) -> None:
        # Gymnasium would otherwise copy the networks behind ``find``.
        RecordConstructorArgs.__init__(
            self, find=find, every=every, own_goal=own_goal, _disable_deepcopy=True
        )
        super().__init__(env)
        self._adapter = adapter_under(self)
        if not _is_count(every):
            raise ValueError(f"A goal is renewed every 1 or more whole steps, not {every!r}.")
        self._find = find
        self._every = every
        self._own_goal = own_goal
        self._has_left_the_task = False
        self._outcome_is_the_goals = True
        self._opening_info: Info = {}
        self._steps_since_search = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """Start an episode. A goal in ``options`` stands until the first renewal."""
        obs, info = self.env.reset(seed=seed, options=options)
        self._opening_info = {"interaction": Interaction(int(obs["interaction"])), **info}
        self._steps_since_search = 0
        self._has_left_the_task = False
        self._outcome_is_the_goals = True
        if options and options.get("goal") is not None:
            return obs, info
        self._adapter.show_goal(None)
        self._outcome_is_the_goals = not (self._own_goal and self._task_has_goal)
        obs, info = self._search(obs, info)
        return obs, info if self.judges else info | {"success": None}

    def step(self, action: Action) -> tuple[Observation, SupportsFloat, bool, bool, Info]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if not self._outcome_is_the_goals:
            failure = "death" if info["failure"] == "death" else None
            reward, info = 0.0, info | {"success": None, "failure": failure}
        self._steps_since_search += 1
        if not (terminated or truncated) and self._is_due(info):
            obs, info = self._search(obs, info)
        return obs, reward, terminated, truncated, info

    @property
    def judges(self) -> bool:
        """Whether the goal that is shown is judged. If not, ``info["success"]`` is ``None``."""
        return self._adapter.judges and self._outcome_is_the_goals

    @property
    def _task_has_goal(self) -> bool:
        """False in a game with an aim of its own, whose judge no goal changes."""
        return bool(self._opening_info["interaction"])

    def _is_another_goal(self, goal: Goal) -> bool:
        differs = goal.interaction not in (Interaction.NONE, self._opening_info["interaction"])
        return self._own_goal or self._has_left_the_task or differs

    def _put_in_force(self, goal: Goal) -> None:
        if self._is_another_goal(goal):
            self._adapter.set_goal(goal)
            self._has_left_the_task = True
            self._outcome_is_the_goals = self._adapter.judges_goals or not self._task_has_goal
        else:
            self._adapter.show_goal(goal)

    def _is_due(self, info: Info) -> bool:
        return self._every is not None and self._steps_since_search >= self._every

    def _search(self, obs: Observation, info: Info) -> tuple[Observation, Info]:
        self._steps_since_search = 0
        try:
            self._put_in_force(self._find(obs, self._opening_info | info))
            outcome: Info = {"goal_found": True}
        except GoalNotFound as problem:
            outcome = {"goal_found": False, "goal_problem": str(problem)}
        return obs | goal_observation(self._adapter.goal), info | outcome


def adapter_under(wrapper: gym.Wrapper[Any, Any, Any, Any]) -> CrossViewEnv:
    """Return the adapter of a wrapper that sets goals, which must get its observations whole."""
    adapter = wrapper.unwrapped
    if isinstance(adapter, CrossViewEnv) and wrapper.observation_space == adapter.observation_space:
        return adapter
    raise ValueError(
        f"{type(wrapper).__name__} needs the common observations, so put it inside any "
        "wrapper that changes them."
    )


def require_count(**counts: Any) -> None:
    for name, count in counts.items():
        if not _is_count(count):
            raise ValueError(f"{name} is a whole number from 1 up, not {count!r}.")


def _is_count(value: Any) -> bool:
    """``None`` passes, as a count that was left out."""
    is_whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    return value is None or (is_whole and value >= 1)
