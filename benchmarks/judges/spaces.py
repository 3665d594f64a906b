"""What a judge needs of the environment that it wraps."""

from __future__ import annotations

from typing import Any

import gymnasium as gym


def require_pov(env: gym.Env[Any, Any]) -> None:
    space = env.observation_space
    if not isinstance(space, gym.spaces.Dict) or "pov" not in space.spaces:
        raise ValueError("A judge reads obs['pov']. Put it under any wrapper that changes that.")
