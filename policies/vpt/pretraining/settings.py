"""The settings of pre-training. The defaults made the shipped ``vpt-nano``."""

from __future__ import annotations

from dataclasses import dataclass

from policies.training import checks
from policies.training.learner import TrainingPrecision
from policies.vpt.settings import VPTSettings

NANO = VPTSettings(
    channels=(8, 16, 32),
    width=128,
    heads=4,
    layers=2,
    window=4,
    image_size=(96, 48),
    antialias=True,
)


@dataclass(frozen=True)
class PretrainingSettings:
    """Pre-training runs in rounds: each learns from the latest play while more is collected."""

    tasks: tuple[str, ...] = (
        "combat_zombie",
        "combat_beast",
        "hunt_animal",
        "harvest_log",
        "harvest_seed",
        "find_cave",
    )
    """The tasks that are played, in equal shares. The network is never told which."""
    rounds: int = 12
    """How many rounds to run."""
    frames_per_round: int = 24_000
    """New frames in each round, at 14 kB each."""
    updates_per_round: int = 400
    """Gradient steps in each round."""
    replay_rounds: int = 12
    """Rounds of play to keep in memory and learn from."""
    clips_per_update: int = 32
    """Clips of six frames in one gradient step."""
    learning_rate: float = 4e-3
    """The peak rate. It warms up, holds, and falls to zero."""
    decay_rounds: int = 6
    """The last rounds, over which the rate falls."""
    weight_decay: float = 0.05
    """Decay of the hidden matrices."""
    alternatives_weight: float = 1.0
    """Weight of predicting what each teacher would have done, against 1 for the action played."""
    seed: int = 0
    """Fixes the first weights, the scenes and the batches."""
    precision: TrainingPrecision = "float32"
    """bfloat16 is mixed precision, for a GPU. The weights stay in float32."""

    def __post_init__(self) -> None:
        checks.require_counts(self, "rounds", "replay_rounds", "decay_rounds")
        checks.require_counts(self, "frames_per_round", "updates_per_round", "clips_per_update")
        checks.require_counts(self, "seed", least=0)
        checks.require_positive(self, "learning_rate")
        checks.require_not_negative(self, "weight_decay", "alternatives_weight")
        if not self.tasks:
            raise ValueError("Give at least one task.")
