"""A camera that moves through an episode's scene without disturbing the episode."""

from __future__ import annotations

from collections.abc import Iterable

import gymnasium as gym

from envwrappers.actions import Action, complete_action
from envwrappers.base import Info, Observation
from envwrappers.doom.env import DoomEnv

_MOVES = ("forward", "back", "left", "right", "sprint", "camera")


class SecondCamera(DoomEnv):
    """A second engine, made with the same options as the first.

    Doom is deterministic, so playing the same actions again brings every animal and door to where
    it is in the first engine. Time then stops for all but the camera, which walks like the player.
    """

    def visit(self, seed: int, actions: Iterable[Action]) -> tuple[Observation, Info]:
        """Stand where the agent is after these actions."""
        self.close()  # Stopped time would outlast a reset.
        obs, info = self.reset(seed=seed)
        for action in actions:
            obs, info = self._play(action)
        self.send_command("freeze; god")
        return obs, info

    def move(self, action: Action) -> tuple[Observation, Info]:
        """Walk and turn for a step. Other buttons are ignored, and nothing ends the visit."""
        whole = complete_action(action)
        return self._play({key: whole[key] for key in _MOVES})

    def _play(self, action: Action) -> tuple[Observation, Info]:
        """Step without heeding the judge, which may look for another target than the first's."""
        if self._engine is None or self._engine.closed:
            raise gym.error.ResetNeeded("The second camera is not in a scene. Place it again.")
        frame = self._advance(complete_action(action))
        return self._observe(frame), dict(frame.info)
