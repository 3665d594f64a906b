"""The settings of a training run. The defaults made the shipped ``nano``."""

from __future__ import annotations

from dataclasses import dataclass

from envwrappers.interaction12 import FIRST_EVALUATION_SEED, INTERACTION12


@dataclass(frozen=True)
class TrainingSettings:
    """Training runs in rounds: each learns from the latest episodes while more are collected."""

    tasks: tuple[str, ...] = INTERACTION12
    """The tasks to learn."""
    rounds: int = 11
    """How many rounds to run."""
    episodes_per_round: int = 960
    """New scenes in each round, shared among the tasks."""
    updates_per_round: int = 480
    """Gradient steps in each round."""
    teacher_rounds: int = 2
    """Rounds that the teachers play alone. After them the learner plays and they label."""
    replay_rounds: int = 10
    """Rounds of episodes to keep on disk and learn from, at about 1 GB each."""
    images_per_update: int = 176
    """Frames and goal views in one gradient step."""
    learning_rate: float = 6e-3
    """The peak rate. It warms up, holds, and falls to zero."""
    decay_rounds: int = 4
    """The last rounds, over which the rate falls."""
    weight_decay: float = 0.05
    """Decay of the hidden matrices."""
    consistency_weight: float = 1.0
    """Weight of the cross-view consistency loss, against 1 for cloning."""
    visibility_weight: float = 0.5
    """Weight of the target visibility loss."""
    seed: int = 0
    """Fixes the first weights, the scenes and the batches."""

    def __post_init__(self) -> None:
        counts = ("rounds", "updates_per_round", "teacher_rounds", "replay_rounds", "learning_rate")
        for name in (*counts, "images_per_update", "decay_rounds"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be above zero, not {getattr(self, name)}.")
        for name in ("weight_decay", "consistency_weight", "visibility_weight", "seed"):
            if not getattr(self, name) >= 0:
                raise ValueError(f"{name} must be zero or more, not {getattr(self, name)}.")
        if not self.tasks or self.episodes_per_round < 2 * len(self.tasks):
            raise ValueError("Give at least one task, and two episodes a round for each.")
        if self.episodes_per_round > FIRST_EVALUATION_SEED:
            raise ValueError(f"episodes_per_round is at most {FIRST_EVALUATION_SEED:,}.")
