"""Fine-tunes the paper's network on a level, while it rehearses what it could do before."""

from policies.rocket2.training.tuning.settings import TuningSettings
from policies.rocket2.training.tuning.train import tune_rocket2

__all__ = ["TuningSettings", "tune_rocket2"]
