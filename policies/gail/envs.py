"""The game as PPO sees it: latents, no reward, and one kind of ending."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper

from envwrappers.codec import decode_action
from envwrappers.tasks import FIRST_EVALUATION_SEED
from policies.blocks.temporal import Memory
from policies.fast.precision import MixedPrecision, mixed_precision
from policies.gail.repertoire import Repertoire
from policies.vpt.network import VPTNetwork


class FramesOnly(gym.Env[np.ndarray, np.ndarray]):
    """Lets only small frames out of an environment, and plays only training seeds.

    The reward, the info and the reason for an ending stop here.
    """

    def __init__(self, env: gym.Env[Any, Any], network: VPTNetwork, repertoire: Repertoire) -> None:
        width, height = network.settings.image_size
        self.observation_space = spaces.Box(0, 255, (height, width, 3), np.uint8)
        self.action_space = spaces.MultiDiscrete([len(repertoire.buttons), len(repertoire.cameras)])
        self.episode_steps: int | None = None
        self._env = env
        self._resize = network.resize
        self._repertoire = repertoire
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        obs, _ = self._env.reset(seed=int(self.np_random.integers(FIRST_EVALUATION_SEED)))
        return self._resize(obs["pov"]), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        pressed = decode_action(*self._repertoire.classes(action).tolist())
        obs, _, terminated, truncated, _ = self._env.step(pressed)
        self._steps += 1
        ended = bool(terminated or truncated or self._steps == self.episode_steps)
        return self._resize(obs["pov"]), 0.0, False, ended, {}


class LatentEnvs(VecEnvWrapper):
    """Encodes all the environments' frames as one batch, with a memory for each.

    Every ending is absorbing: PPO is told that time was cut short in the state last acted in, and
    so adds that state's value to the last reward. Ending then neither forfeits good rewards to
    come nor escapes bad ones. The frame after the action is not used for this, because a death
    screen is a state whose value is never learned.
    """

    def __init__(
        self,
        envs: Sequence[gym.Env[Any, Any]],
        network: VPTNetwork,
        repertoire: Repertoire,
        precision: MixedPrecision = "float32",
    ) -> None:
        frames = DummyVecEnv([functools.partial(FramesOnly, x, network, repertoire) for x in envs])
        super().__init__(frames, spaces.Box(-np.inf, np.inf, (network.settings.width,), np.float32))
        self._network = network
        self._device = next(network.parameters()).device
        self._autocast = mixed_precision(self._device, precision)
        self._memory: Memory | None = None

    def reset(self) -> np.ndarray:
        self._memory = None
        return self._encode(self.venv.reset())

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        frames, rewards, ended, infos = self.venv.step_wait()
        for row in np.flatnonzero(ended):
            infos[row]["terminal_observation"] = self._latents[row]
        assert self._memory is not None
        self._memory = self._memory.forgetting(torch.from_numpy(ended).to(self._device))
        return self._encode(frames), rewards, ended, infos

    @torch.no_grad()
    def _encode(self, frames: Any) -> np.ndarray:
        steps = torch.from_numpy(frames[:, None]).to(self._device)
        with self._autocast:
            latents, self._memory = self._network(steps, self._memory)
        self._latents: np.ndarray = latents[:, 0].float().cpu().numpy()
        return self._latents
