"""Unreal Engine games, through UnrealCV: UnrealZoo, and the ATEC 2025 rescue task."""

from envwrappers.unreal.cases import RescueCase, read_cases
from envwrappers.unreal.controls import MAPPINGS
from envwrappers.unreal.env import UnrealEnv

__all__ = ["MAPPINGS", "RescueCase", "UnrealEnv", "read_cases"]
