"""Trains the small ROCKET-1 on the teachers' episodes that ROCKET-2's ``nano`` learns from."""

from policies.rocket1.training.run import train_rocket1
from policies.rocket1.training.settings import Rocket1TrainingSettings

__all__ = ["Rocket1TrainingSettings", "train_rocket1"]
