"""MineDojo (Minecraft 1.11.2) with keyboard and mouse, behind the bridge."""

from envwrappers.minedojo.controls import MAPPINGS
from envwrappers.minedojo.env import MineDojoEnv
from envwrappers.minedojo.tasks import SBC_TASKS

__all__ = ["MAPPINGS", "SBC_TASKS", "MineDojoEnv"]
