"""Policies that act through the common interface, on any engine."""

from policies.base import Policy
from policies.checkpoints import CheckpointError
from policies.encoders import DinoEncoder, VPTEncoder
from policies.random import RandomPolicy
from policies.registry import load
from policies.rocket2 import Rocket2Policy
from policies.vpt import VPTPolicy

__all__ = [
    "CheckpointError",
    "DinoEncoder",
    "Policy",
    "RandomPolicy",
    "Rocket2Policy",
    "VPTEncoder",
    "VPTPolicy",
    "load",
]
