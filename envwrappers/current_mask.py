"""Gives a policy the target's mask in every frame, as ROCKET-1 needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import ArrayLike

from envwrappers.actions import Action
from envwrappers.base import CrossViewEnv, Info, Observation
from envwrappers.goals import binary_mask

#: Returns the target's mask on ``obs["pov"]``, given (obs, info, whether the episode just began).
#: That observation still has the environment's own goal.
Tracker = Callable[[Observation, Info, bool], ArrayLike]


class CurrentMask(gym.Wrapper[Observation, Action, Observation, Action], RecordConstructorArgs):
    """Makes ``goal_view`` the current frame, and ``goal_mask`` the target in it, at every step.

    While the target is out of view the mask is empty, and ``interaction`` stays as it is. No
    ``Goal`` can say that, so unlike ``RenewGoal`` this changes the observations alone.

    Args:
        tracker: gives the masks. Without one they are the engine's, which needs
            ``target_mask=True``.
    """

    def __init__(self, env: gym.Env[Observation, Action], tracker: Tracker | None = None) -> None:
        # Gymnasium would otherwise copy the network behind the tracker.
        RecordConstructorArgs.__init__(self, tracker=tracker, _disable_deepcopy=True)
        super().__init__(env)
        if env.observation_space != env.unwrapped.observation_space:
            raise ValueError("Put CurrentMask inside any wrapper that changes the observations.")
        self._tracker = tracker

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        if self._tracker is None and options and (options.get("decoy") or options.get("goal")):
            raise ValueError(
                "The engine masks only the task's own target. Give CurrentMask a tracker to "
                "follow a decoy or another goal."
            )
        obs, info = self.env.reset(seed=seed, options=options)
        return self._masked(obs, info, is_first=True), info

    def step(self, action: Action) -> tuple[Observation, SupportsFloat, bool, bool, Info]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self._masked(obs, info, is_first=False), reward, terminated, truncated, info

    def _masked(self, obs: Observation, info: Info, is_first: bool) -> Observation:
        if self._tracker is None and "target_mask" not in info:
            raise ValueError(
                "The engine gives no mask. Make the environment with target_mask=True, or give "
                "CurrentMask a tracker."
            )
        adapter = self.env.unwrapped
        follows_goals = isinstance(adapter, CrossViewEnv) and adapter.judges_goals
        if self._tracker is None and follows_goals and not self.get_wrapper_attr("judges"):
            raise ValueError(
                "The engine does not know the goal in force, so its mask is of another object. "
                "Give CurrentMask a tracker."
            )
        found = self._tracker(obs, info, is_first) if self._tracker else info["target_mask"]
        mask, frame = binary_mask(found), obs["pov"]
        if mask.shape != frame.shape[:2]:
            raise ValueError(f"The mask is {mask.shape}, and its frame is {frame.shape[:2]}.")
        return obs | {"goal_view": frame.copy(), "goal_mask": mask}
