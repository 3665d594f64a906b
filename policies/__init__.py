"""Policies that act through the common interface, on any engine."""

from policies.base import Policy
from policies.checkpoints import CheckpointError
from policies.random import RandomPolicy
from policies.registry import load
from policies.rocket2 import Rocket2Policy

__all__ = ["CheckpointError", "Policy", "RandomPolicy", "Rocket2Policy", "load"]
