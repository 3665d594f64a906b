"""Minecraft, through MineRL."""

from envwrappers.minerl.controls import MAPPINGS
from envwrappers.minerl.env import BASALT_TASKS, MineRLEnv

__all__ = ["BASALT_TASKS", "MAPPINGS", "MineRLEnv"]
