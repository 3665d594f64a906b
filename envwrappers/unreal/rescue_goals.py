"""The goals of ATEC's rescue task: the victim, then the stretcher."""

from __future__ import annotations

import contextlib
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from envwrappers.actions import Action
from envwrappers.base import Info, Observation
from envwrappers.goals import Goal, Interaction
from envwrappers.renewal import FromText, GoalNotFound, RenewGoal


class RescueGoals(RenewGoal):
    """Marks the victim in the clue image, and after the pick-up, the stretcher.

    The clue shows which person is meant, so its goal is never renewed. Without a clue, or with
    nobody found in it, the victim is looked for in the agent's view. The stretcher is looked for
    there too, and at the pick-up also in the episode's first frame.

    Args:
        from_text: marks what words describe, as ``GoalPrompter.from_text`` does.
        every: steps between searches of the agent's view.
        victim: the words for the victim.
        stretcher: the words for the stretcher.
    """

    def __init__(
        self,
        env: gym.Env[Observation, Action],
        from_text: FromText,
        every: int | None = 30,
        victim: str = "the person lying on the ground",
        stretcher: str = "the stretcher",
    ) -> None:
        RecordConstructorArgs.__init__(
            self,
            from_text=from_text,
            every=every,
            victim=victim,
            stretcher=stretcher,
            _disable_deepcopy=True,
        )
        super().__init__(env, self._find_goal, every)
        self._from_text = from_text
        self._victim, self._stretcher = victim, stretcher
        self._carrying = self._follows_clue = False
        self._first_frame: np.ndarray | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        self._carrying = False
        self._follows_clue = bool(options and options.get("goal"))  # The caller's own clue.
        obs, info = super().reset(seed=seed, options=options)
        self._first_frame = obs["pov"].copy()
        return obs, info

    def _is_another_goal(self, goal: Goal) -> bool:
        return False  # The victim and the stretcher are both the task's.

    def _is_due(self, info: Info) -> bool:
        if _is_carrying(info) != self._carrying:
            return True
        return not self._follows_clue and super()._is_due(info)

    def _find_goal(self, obs: Observation, info: Info) -> Goal:
        changed = _is_carrying(info) != self._carrying
        if changed:
            self._carrying = not self._carrying
            self._follows_clue = False
            self._adapter.show_goal(None)
        # A left click picks up and a right click puts down, so these are the interactions.
        if self._carrying:
            try:
                return self._from_text(obs["pov"], self._stretcher, Interaction.USE)
            except GoalNotFound:
                if not changed or self._first_frame is None:
                    raise
                return self._from_text(self._first_frame, self._stretcher, Interaction.USE)
        if self._adapter.steps == 0 and "clue_image" in info:
            with contextlib.suppress(GoalNotFound):
                goal = self._from_text(info["clue_image"], self._victim, Interaction.HUNT)
                self._follows_clue = True
                return goal
        return self._from_text(obs["pov"], self._victim, Interaction.HUNT)


def _is_carrying(info: Info) -> bool:
    if "carrying" not in info:
        raise ValueError("Only ATEC's rescue task has a victim and a stretcher; it needs cases.")
    return bool(info["carrying"])
