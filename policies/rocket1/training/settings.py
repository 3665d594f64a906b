"""The settings of a training run. The defaults made the shipped ``rocket1-nano``."""

from __future__ import annotations

from dataclasses import dataclass

from envwrappers.tasks import INTERACTION12
from policies.rocket2.training.settings import TrainingSettings
from policies.training import checks
from policies.training.learner import TrainingPrecision


@dataclass(frozen=True)
class Rocket1TrainingSettings:
    """Each round plays new episodes, and then learns from all so far."""

    tasks: tuple[str, ...] = INTERACTION12
    """The tasks to learn."""
    rounds: int = 3
    """How many rounds to run. The rate falls to zero over the last."""
    episodes_per_round: int = 384
    """New scenes in each round, shared among the tasks."""
    updates_per_round: int = 600
    """Gradient steps in each round."""
    clips_per_update: int = 16
    """Clips of nine steps in one gradient step."""
    learning_rate: float = 5e-3
    """The peak rate."""
    weight_decay: float = 0.1
    """Decay of the hidden matrices."""
    seed: int = 0
    """Fixes the first weights, the scenes and the batches."""
    precision: TrainingPrecision = "float32"
    """bfloat16 is mixed precision, for a GPU. The weights stay in float32."""

    def __post_init__(self) -> None:
        checks.require_counts(self, "clips_per_update")
        self.for_collecting()  # It checks the rest.

    def for_collecting(self) -> TrainingSettings:
        """Return ``nano``'s settings for these episodes, all of which the teachers play."""
        shared = {name: x for name, x in vars(self).items() if name != "clips_per_update"}
        return TrainingSettings(**shared, teacher_rounds=self.rounds, replay_rounds=self.rounds)
