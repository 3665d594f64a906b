"""DeepMind Lab, behind the bridge."""

from envwrappers.dmlab.controls import MAPPINGS
from envwrappers.dmlab.env import DMLabEnv

__all__ = ["MAPPINGS", "DMLabEnv"]
