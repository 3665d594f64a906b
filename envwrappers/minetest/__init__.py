"""Minetest, played through its window on a display of its own."""

from envwrappers.minetest.controls import MAPPINGS
from envwrappers.minetest.env import MinetestEnv

__all__ = ["MAPPINGS", "MinetestEnv"]
