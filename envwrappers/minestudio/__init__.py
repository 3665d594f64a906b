"""Minecraft, through MineStudio, with the twelve scenes of the interaction benchmark."""

from envwrappers.minestudio.controls import MAPPINGS
from envwrappers.minestudio.env import MineStudioEnv

__all__ = ["MAPPINGS", "MineStudioEnv"]
