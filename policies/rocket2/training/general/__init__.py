"""Trains the paper's network, at either size, from scripted teachers in many worlds."""

from policies.rocket2.training.general.run import train_general
from policies.rocket2.training.general.settings import GeneralSettings

__all__ = ["GeneralSettings", "train_general"]
