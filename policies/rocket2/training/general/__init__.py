"""Trains the paper's network, at either size, from scripted teachers in many worlds."""

from policies.rocket2.training.general.settings import GeneralSettings
from policies.rocket2.training.general.train import train_general

__all__ = ["GeneralSettings", "train_general"]
