"""The worlds that ``small`` was trained in, as games with a reward."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np

from envwrappers.actions import Action
from envwrappers.base import Info, Observation
from envwrappers.errors import SceneSkipped
from policies.rocket2.training.general.playing import WorldFactory, open_scene


class WorldGame(gym.Wrapper[Observation, Action, Observation, Action]):
    """A seed also draws the viewpoint and the interaction, as general training does."""

    def __init__(self, make_world: WorldFactory, kind: str, turn: int) -> None:
        super().__init__(make_world(kind, turn))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        rollout, verb = open_scene(self.env, np.random.default_rng(seed))
        if verb is None or not rollout.obs["goal_mask"].any():
            raise SceneSkipped(f"Seed {seed} has no scene in this world.")
        self._verb = verb
        return self._as_asked(rollout.obs, rollout.info)

    def step(self, action: Action) -> tuple[Observation, Any, bool, bool, Info]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        obs, info = self._as_asked(obs, info)
        return obs, reward, terminated, truncated, info

    def _as_asked(self, obs: Observation, info: Info) -> tuple[Observation, Info]:
        mask = (info["instances"]() == 1).view(np.uint8)
        return obs | {"interaction": np.int64(self._verb)}, info | {"target_mask": mask}
