"""GAIL's loop (Ho and Ermon, 2016), and the state that resumes it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from torch import Tensor
from torch.nn import functional as F

from policies.gail.actor import HeadActorCritic
from policies.gail.discriminator import Discriminator
from policies.gail.envs import LatentEnvs
from policies.gail.policy import POLICY_NAME
from policies.gail.repertoire import Repertoire
from policies.gail.settings import GAILSettings
from policies.tuning.settings import rate_at_width
from policies.vpt.loading import save_network
from policies.vpt.network import VPTNetwork

#: Latents, (steps, width), and their button and camera classes, (steps, 2).
Pairs = tuple[Tensor, Tensor]

_PPO_FIGURES = {
    "entropy_loss": "train/entropy_loss",
    "kl": "train/approx_kl",
    "clipped": "train/clip_fraction",
    "explained_variance": "train/explained_variance",
}


class Learner:
    """PPO and the discriminator. Both are small, and stay on the CPU wherever the encoder runs."""

    def __init__(
        self, envs: LatentEnvs, network: VPTNetwork, repertoire: Repertoire, settings: GAILSettings
    ) -> None:
        self._network, self._repertoire, self._settings = network, repertoire, settings
        width = network.settings.width
        self._first_rate = rate_at_width(settings.learning_rate, width)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "You have specified a mini-batch size")
            self.ppo = PPO(
                HeadActorCritic,
                envs,
                n_steps=settings.rollout_steps,
                batch_size=settings.batch_size,
                n_epochs=settings.ppo_epochs,
                gamma=settings.discount,
                gae_lambda=settings.gae_lambda,
                ent_coef=settings.entropy_weight,
                policy_kwargs={"network": network, "repertoire": repertoire},
                device="cpu",
            )
        self.ppo.set_logger(Logger(None, []))
        self._discriminator = Discriminator(width)
        rate = rate_at_width(settings.discriminator_rate, width)
        self._optimiser = torch.optim.Adam(self._discriminator.parameters(), rate, fused=True)

    def iterate(self, demonstrated: Pairs, share_done: float, restart: bool) -> dict[str, float]:
        """Play a rollout, from new episodes if ``restart``, learn from it, and return figures."""
        figures: dict[str, float] = {}

        def judge(ended: np.ndarray, last_values: Tensor) -> None:
            buffer = self.ppo.rollout_buffer
            latents = torch.from_numpy(buffer.observations).flatten(0, 1)
            actions = self._repertoire.classes(buffer.actions.astype(np.int64))
            played = latents, torch.from_numpy(actions).flatten(0, 1)
            figures.update(self._train_discriminator(demonstrated, played))
            # The buffer holds only the values that follow endings: the environments pay nothing.
            buffer.rewards += self._rewards(played).reshape(buffer.rewards.shape)
            buffer.compute_returns_and_advantage(last_values, ended)
            figures["endings"] = buffer.episode_starts[1:].sum() + ended.sum()

        self.ppo.lr_schedule = lambda _: self._first_rate * (1 - share_done)
        self.ppo.learn(1, _AfterRollout(judge), reset_num_timesteps=restart, log_interval=None)  # type: ignore[arg-type]
        logged = self.ppo.logger.name_to_value
        return figures | {name: logged[key] for name, key in _PPO_FIGURES.items()}

    def _train_discriminator(self, demonstrated: Pairs, played: Pairs) -> dict[str, float]:
        settings = self._settings
        size = settings.batch_size
        relabelled = round(size * settings.relabelled_share)
        labels = torch.cat([torch.ones(size), torch.zeros(size)])
        noise = settings.discriminator_noise * played[0].std(0)
        for _ in range(settings.discriminator_updates):
            positives = _draw(demonstrated, size)
            negatives = _draw(played, size - relabelled), self._act_on(positives[0][:relabelled])
            latents, actions = map(torch.cat, zip(positives, *negatives, strict=True))
            logits = self._discriminator(latents + noise * torch.randn_like(latents), actions)
            loss = F.binary_cross_entropy_with_logits(logits, labels)
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
        accuracy = ((logits > 0) == labels).float().mean()
        return {"discriminator_loss": loss.item(), "discriminator_accuracy": accuracy.item()}

    @torch.no_grad()
    def _act_on(self, latents: Tensor) -> Pairs:
        if not len(latents):
            return latents, torch.zeros((0, 2), dtype=torch.long)
        choices = self.ppo.policy.get_distribution(latents).sample()
        return latents, torch.from_numpy(self._repertoire.classes(choices.numpy()))

    @torch.no_grad()
    def _rewards(self, played: Pairs) -> np.ndarray:
        """Return standardised logits, scaled so that values stay near 1 at any discount."""
        logits = self._discriminator(*played)
        standard = (logits - logits.mean()) / (logits.std() + 1e-6)
        return (1 - self._settings.discount) * standard.numpy()

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._stateful_parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful_parts().items():
            part.load_state_dict(state[name])

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        assert isinstance(self.ppo.policy, HeadActorCritic)
        self.ppo.policy.write_head()
        save_network(self._network, folder, policy=POLICY_NAME, training=training)

    def _stateful_parts(self) -> dict[str, Any]:
        return {
            "actor_critic": self.ppo.policy,
            "ppo_optimiser": self.ppo.policy.optimizer,
            "discriminator": self._discriminator,
            "discriminator_optimiser": self._optimiser,
        }


class _AfterRollout(BaseCallback):
    def __init__(self, judge: Callable[[np.ndarray, Tensor], None]) -> None:
        super().__init__()
        self._judge = judge

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        self._judge(self.locals["dones"], self.locals["values"])


def _draw(pairs: Pairs, count: int) -> Pairs:
    rows = torch.randint(len(pairs[0]), (count,))
    return pairs[0][rows], pairs[1][rows]
