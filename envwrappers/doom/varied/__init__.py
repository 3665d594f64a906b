"""The twelve tasks in ever-changing dress, to train a policy that is meant for other games."""

from envwrappers.doom.varied.env import VariedDoomEnv

__all__ = ["VariedDoomEnv"]
