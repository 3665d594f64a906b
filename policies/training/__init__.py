"""What every training shares. A method writes a ``Trainer``, and hands it to ``fit``."""

from policies.training.loop import fit
from policies.training.runs import describe_game
from policies.training.trainer import Loss, NetworkTrainer, Round, Schedule, Trainer, seeded

__all__ = [
    "Loss",
    "NetworkTrainer",
    "Round",
    "Schedule",
    "Trainer",
    "describe_game",
    "fit",
    "seeded",
]
