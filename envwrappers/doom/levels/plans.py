"""Plans that a seed draws in any level, to score a policy on several goals in a row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from envwrappers.actions import Action
from envwrappers.base import Info, Observation
from envwrappers.doom.levels.level import MapLevel
from envwrappers.goals import Goal
from envwrappers.plans import GoalOutcome, Plan, Subgoal
from envwrappers.renewal import GoalNotFound, require_count


class DrawnPlan(Plan):
    """Plays ``length`` goals with different targets, which are the same for every player.

    Each is drawn as a single goal is, with the end of the walk before as its start. Every goal
    view is taken before the first step. ``viewpoint`` and ``decoy`` apply to all of them, and the
    reset's ``info["plan"]`` names them. A seed with no such plan raises ``NoFittingTarget``.
    """

    def __init__(self, env: gym.Env[Observation, Action], length: int = 3) -> None:
        require_count(length=length)
        level = getattr(env.unwrapped, "level", None)
        if not isinstance(level, MapLevel):
            raise ValueError("Plans are drawn in a Doom level: give a scenario and a task.")
        gym.utils.RecordConstructorArgs.__init__(self, length=length)
        super().__init__(env, _FromLevel(level), max_goals=length)
        self._length = length

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        return super().reset(seed=seed, options={**(options or {}), "plan_length": self._length})


class _FromLevel:
    def __init__(self, level: MapLevel) -> None:
        self._level = level

    def next_goal(self, obs: Observation, outcomes: Sequence[GoalOutcome]) -> Subgoal | None:
        if len(outcomes) == len(self._level.plan):
            return None
        target, goal = self._level.plan[len(outcomes)]

        def unless_gone(obs: Observation) -> Goal:
            # The judge would refuse it, which would leave the plan unjudged and not lost.
            if self._level.world.is_gone(target):
                raise GoalNotFound(f"The {target.name} was picked up or killed before its turn.")
            return goal

        return Subgoal(
            unless_gone, self._level.plan_names[len(outcomes)], self._level.number_of(target)
        )
