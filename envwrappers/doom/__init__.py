"""Doom, through ViZDoom."""

from envwrappers.errors import EngineUnavailable

try:
    import vizdoom  # noqa: F401
except ImportError as error:
    raise EngineUnavailable(
        f"ViZDoom cannot be imported ({error}). Install it with: pip install vizdoom"
    ) from error

from envwrappers.doom.controls import MAPPINGS
from envwrappers.doom.env import DoomEnv
from envwrappers.doom.tasks.teacher import Teacher

__all__ = ["MAPPINGS", "DoomEnv", "Teacher"]
