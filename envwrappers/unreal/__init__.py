"""Unreal Engine games, through UnrealCV: UnrealZoo, and the ATEC 2025 rescue task."""

from envwrappers.unreal.cases import RescueCase, read_cases
from envwrappers.unreal.controls import MAPPINGS
from envwrappers.unreal.env import UnrealEnv
from envwrappers.unreal.rescue_goals import RescueGoals

__all__ = ["MAPPINGS", "RescueCase", "RescueGoals", "UnrealEnv", "read_cases"]
