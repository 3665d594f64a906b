"""GAIL (Ho and Ermon, 2016): play a rollout, train the discriminator, and let PPO learn from it.

An engine's state cannot be saved, so each round starts new episodes, and seeds every generator
from its own number. A resumed run then does just what an unbroken one would.
"""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from torch import Tensor
from torch.nn import functional as F

from envwrappers.demos import Demo
from policies.fast.precision import mixed_precision
from policies.gail.envs import LatentEnvs
from policies.gail.network import Discriminator, HeadActorCritic
from policies.gail.policy import POLICY_NAME
from policies.gail.repertoire import Repertoire
from policies.gail.settings import GAILSettings
from policies.training.runs import Log, Run
from policies.training.trainer import Figures, Round, Schedule, Trainer, seeded
from policies.tuning.demos import DecodedDemos
from policies.tuning.settings import rate_at_width
from policies.vpt.loading import save_network
from policies.vpt.network import VPTNetwork

#: Latents, (steps, width), and their button and camera classes, (steps, 2).
Pairs = tuple[Tensor, Tensor]

_MAX_DEMONSTRATED_STEPS_IN_MEMORY = 50_000
_CLONING_RATE = 0.1
_PPO_FIGURES = {
    "entropy_loss": "train/entropy_loss",
    "kl": "train/approx_kl",
    "clipped": "train/clip_fraction",
    "explained_variance": "train/explained_variance",
}


class Batch(NamedTuple):
    """The demonstrations' side of an update. The policy's side is played in it.

    Attributes:
        restart: the rollout begins new episodes.
    """

    demonstrated: Pairs
    restart: bool


class GAILTrainer(Trainer[Batch]):
    """PPO and the discriminator. Both are small, and stay on the CPU wherever the encoder runs."""

    cache_name = "latents"

    def __init__(
        self,
        envs: LatentEnvs,
        network: VPTNetwork,
        repertoire: Repertoire,
        demos: Sequence[Demo],
        settings: GAILSettings,
    ) -> None:
        self._envs, self._network, self._repertoire = envs, network, repertoire
        self._demos, self._settings = demos, settings
        self._rollout_size = settings.envs * settings.rollout_steps
        self._rollouts = math.ceil(settings.steps / self._rollout_size)
        width = network.settings.width
        self._first_rate = rate_at_width(settings.learning_rate, width)
        with _seeded(settings.seed, 0), warnings.catch_warnings():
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
            self._discriminator = Discriminator(width)
        self.ppo.set_logger(Logger(None, []))
        rate = rate_at_width(settings.discriminator_rate, width)
        self._optimiser = torch.optim.Adam(self._discriminator.parameters(), rate, fused=True)

    def is_finished(self, log: Log) -> bool:
        return bool(log) and log[-1]["steps"] >= self._settings.steps

    def prepare(self, run: Run, resources: contextlib.ExitStack) -> None:
        settings, folder = self._settings, run.folder / self.cache_name
        self._latents = DecodedDemos(folder, self._demos, self._encode, settings.null_actions)
        episode_steps = settings.episode_steps or max(self._latents.lengths)
        self._envs.set_attr("episode_steps", episode_steps)
        per_episode = math.ceil(episode_steps / settings.rollout_steps)
        self.schedule = Schedule(self._rollouts, max(settings.rollouts_per_round, per_episode))

    def batches(self, round: Round) -> Iterator[Batch]:
        with _seeded(self._settings.seed, round.number + 1) as rng:
            self._envs.seed(int(rng.integers(2**31)))
            demonstrated = _sample_demonstrations(self._latents, rng)
            for number in round.updates:
                yield Batch(demonstrated, restart=number == round.updates.start)

    def update(self, batch: Batch, number: int) -> Figures:
        (demonstrated, restart), figures = batch, Figures()
        if number == 0:
            self._clone(demonstrated)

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

        self.ppo.lr_schedule = lambda _: self._first_rate * (1 - number / self._rollouts)
        self.ppo.learn(1, _AfterRollout(judge), reset_num_timesteps=restart, log_interval=None)  # type: ignore[arg-type]
        logged = self.ppo.logger.name_to_value
        return figures | {name: logged[key] for name, key in _PPO_FIGURES.items()}

    def summarise(self, round: Round, measured: Sequence[Figures]) -> Figures:
        steps = round.updates.stop * self._rollout_size
        return {"steps": steps, **super().summarise(round, measured)}

    def _encode(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        network, memory = self._network, None
        device = next(network.parameters()).device
        for frames in chunks:
            steps = torch.from_numpy(network.resize(frames))[None].to(device)
            with mixed_precision(device, self._settings.precision):
                latents, memory = network(steps, memory)
            yield latents[0].float().cpu().numpy()

    def _clone(self, demonstrated: Pairs) -> None:
        """Start from behavioural cloning, as Ho and Ermon suggest.

        In a new game VPT's head never tries most of what is demonstrated, so no reward reaches it.
        """
        (latents, classes), actor = demonstrated, self.ppo.policy
        choices = torch.from_numpy(self._repertoire.choices(classes.numpy()))
        rate = rate_at_width(_CLONING_RATE, latents.shape[1])
        optimiser = torch.optim.Adam(actor.action_net.parameters(), rate)
        updates = self._settings.cloning_updates
        for update in range(updates):
            optimiser.param_groups[0]["lr"] = rate * (1 - update / updates)
            seen, chosen = _draw((latents, choices), self._settings.batch_size)
            optimiser.zero_grad()
            (-actor.get_distribution(seen).log_prob(chosen).mean()).backward()
            optimiser.step()

    def _train_discriminator(self, demonstrated: Pairs, played: Pairs) -> dict[str, float]:
        settings = self._settings
        size = settings.batch_size
        labels = torch.cat([torch.ones(size), torch.zeros(size)])
        noise = settings.discriminator_noise * played[0].std(0)
        for _ in range(settings.discriminator_updates):
            positives, negatives = _draw(demonstrated, size), _draw(played, size)
            latents, actions = map(torch.cat, zip(positives, negatives, strict=True))
            logits = self._discriminator(latents + noise * torch.randn_like(latents), actions)
            loss = F.binary_cross_entropy_with_logits(logits, labels)
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
        accuracy = ((logits > 0) == labels).float().mean()
        return {"discriminator_loss": loss.item(), "discriminator_accuracy": accuracy.item()}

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


def _sample_demonstrations(cache: DecodedDemos, rng: np.random.Generator) -> Pairs:
    """Return every step, or in a large folder a random stretch of each demonstration."""
    share = min(1, _MAX_DEMONSTRATED_STEPS_IN_MEMORY / sum(cache.lengths))
    stretches = []
    for number, length in enumerate(cache.lengths):
        if not length:
            continue
        count = math.ceil(share * length)
        # A stretch wraps round the end, or the first and last steps would seldom be in it.
        start = int(rng.integers(length)) if count < length else 0
        stretches.append(cache.read(number, start, count))
        stretches.append(cache.read(number, 0, max(0, start + count - length)))
    latents, actions = (torch.from_numpy(np.concatenate(x)) for x in zip(*stretches, strict=True))
    return latents, actions


@contextlib.contextmanager
def _seeded(seed: int, round_number: int) -> Iterator[np.random.Generator]:
    """Seed the global generators, which stable-baselines3 draws from, and then put them back."""
    rng, numpy_state = np.random.default_rng([seed, round_number]), np.random.get_state()
    try:
        with seeded(int(rng.integers(2**31))):
            np.random.seed(rng.integers(2**31))
            yield rng
    finally:
        np.random.set_state(numpy_state)
