"""The settings of a GAIL run. ``docs/results.md`` shows how the defaults were chosen."""

from __future__ import annotations

from dataclasses import dataclass

from policies.training import checks
from policies.tuning.settings import ImitatorSettings


@dataclass(frozen=True)
class GAILSettings(ImitatorSettings):
    """Plays a rollout, trains the discriminator on it, and lets PPO learn from its verdicts."""

    steps: int = 8192
    """Environment steps in all, rounded up to whole rollouts."""
    cloning_updates: int = 3000
    """Gradient steps that fit the head to the demonstrations before it plays."""
    envs: int = 8
    """Environments that play side by side, each with an engine of its own."""
    rollout_steps: int = 64
    """Steps that each environment plays between updates."""
    episode_steps: int | None = None
    """Where training episodes are cut. By default, the longest demonstration's length."""
    rollouts_per_round: int = 16
    """Rollouts between saves, or more where a whole episode would not fit."""
    learning_rate: float = 3e-3
    """PPO's first rate at vpt-nano's width, slowed in proportion for wider networks."""
    ppo_epochs: int = 4
    """PPO's passes over each rollout."""
    batch_size: int = 128
    """Steps in a batch of PPO's, and from each side in one of the discriminator's."""
    discount: float = 0.8
    """How much the next step's reward counts."""
    gae_lambda: float = 0.5
    """How far advantages rest on rewards, against the value network."""
    entropy_weight: float = 0.01
    """PPO's bonus for varied actions."""
    discriminator_rate: float = 2e-3
    """The discriminator's learning rate, slowed in the same way."""
    discriminator_updates: int = 16
    """Its gradient steps after each rollout."""
    discriminator_noise: float = 0.3
    """Noise on its latents, in their standard deviations, against learning them by heart."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.require_counts(self, "steps", "envs", "episode_steps", "rollouts_per_round")
        checks.require_counts(self, "ppo_epochs", "discriminator_updates")
        checks.require_counts(self, "cloning_updates", least=0)
        checks.require_counts(self, "rollout_steps", "batch_size", least=2)
        checks.require_positive(self, "learning_rate", "discriminator_rate")
        checks.require_below_one(self, "discount", "gae_lambda", "entropy_weight")
        checks.require_below_one(self, "discriminator_noise")
