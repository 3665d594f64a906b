"""Plays episodes in workers. A step comes back as the fusion's few outputs, with no picture."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from envwrappers import CrossViewEnv, EngineCrashed
from envwrappers.actions import noop_action
from envwrappers.base import Observation
from envwrappers.codec import decode_action
from envwrappers.errors import ATTEMPTS_PER_EPISODE
from envwrappers.goals import binary_mask
from envwrappers.rollout import Rollout
from envwrappers.runtime.workers import Work
from policies.rocket2.fusion import FusionVision
from policies.rocket2.loading import load_network
from policies.rocket2.network import action_vector
from policies.rocket2.policy import Rocket2Policy

MakeEnv = Callable[[], gym.Env[Any, Any]]


class Turn(NamedTuple):
    """An episode to play. The seed fixes its scene and its actions, in whichever worker."""

    game: int
    seed: int


@dataclass(frozen=True)
class Played:
    """An episode. The arrays have a row for each step.

    Attributes:
        codes: each frame's ``Glimpse.code``.
        actions: the classes that were drawn, of the buttons and of the camera.
    """

    interaction: int
    codes: np.ndarray
    previous_actions: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    success: bool | None


class Playing(Work[Turn, Played]):
    """Keeps the checkpoint's network, and its engine for as long as the game stays the same."""

    def __init__(
        self,
        games: Sequence[MakeEnv],
        checkpoint: Path,
        temperature: float,
        max_steps: int,
        device: str = "cpu",
    ) -> None:
        self._games, self._checkpoint, self._device = games, checkpoint, device
        self._temperature, self._max_steps = temperature, max_steps
        self._policy: Rocket2Policy | None = None
        self._envs: dict[int, gym.Env[Any, Any]] = {}

    def do(self, job: Turn) -> Played:
        if job.game not in self._envs:
            self._close_engine()
            self._envs[job.game] = self._games[job.game]()
        if self._policy is None:
            self._policy = Rocket2Policy(load_network(self._checkpoint)[0], device=self._device)
        for _ in range(ATTEMPTS_PER_EPISODE - 1):
            try:
                return self._play(self._policy, self._envs[job.game], job.seed)
            except EngineCrashed:
                continue
        return self._play(self._policy, self._envs[job.game], job.seed)

    def close(self) -> None:
        self._policy = None
        self._close_engine()

    def _close_engine(self) -> None:
        while self._envs:
            self._envs.popitem()[1].close()

    @torch.inference_mode()
    def _play(self, policy: Rocket2Policy, env: gym.Env[Any, Any], seed: int) -> Played:
        network, vision = policy.network, policy.network.vision
        assert isinstance(vision, FusionVision)

        def row(values: Any) -> Tensor:
            return torch.as_tensor(np.asarray(values)[None], device=policy.device)

        rollout, rng = Rollout(env, seed, max_steps=self._max_steps), np.random.default_rng(seed)
        first = {name: np.array(value) for name, value in rollout.obs.items()}
        goal = vision.encode_goals(
            vision.encode_views(row(vision.resize_view(first["goal_view"]))),
            row(vision.resize_mask(binary_mask(first["goal_mask"]))),
        )
        memory, action, steps = (
            network.recurrent.new_ring(1, network.step_tokens),
            noop_action(),
            [],
        )
        while not rollout.done:
            _require_same_goal(first, rollout.obs)
            frame = vision.encode_views(row(vision.resize_view(rollout.obs["pov"])))
            glimpse, previous = vision.glimpse(frame[None], goal), action_vector(action)
            prediction, _ = network.remember(
                *vision.recall(glimpse), row(first["interaction"]), row([previous]), memory
            )
            classes = [self._draw(x[0, 0], rng) for x in network.action_head(prediction.latent)]
            reward = rollout.step(action := decode_action(*classes)).reward
            if isinstance(adapter := env.unwrapped, CrossViewEnv):
                action = adapter.mapping.carried_out(action)
            steps.append((glimpse.code[0, 0].cpu().numpy(), previous, classes, reward))
        codes, previous_actions, actions, rewards = map(np.array, zip(*steps, strict=True))
        if not np.isfinite(rewards).all():
            raise ValueError(f"The game gave a reward that is not a finite number, at seed {seed}.")
        interaction = int(first["interaction"])
        return Played(interaction, codes, previous_actions, actions, rewards, rollout.success)

    def _draw(self, logp: Tensor, rng: np.random.Generator) -> int:
        chances = (logp.double() / self._temperature).softmax(-1).cpu().numpy()
        return int(rng.choice(len(chances), p=chances))


def _require_same_goal(first: Observation, obs: Observation) -> None:
    if not all(np.array_equal(first[x], obs[x]) for x in ("interaction", "goal_mask", "goal_view")):
        raise ValueError("PPO takes one goal to an episode, and this game changed its goal.")
