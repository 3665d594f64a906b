"""Turns the evaluator's one seed for each episode into the S-BC paper's ways of starting one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium as gym


class FastResets(gym.Wrapper):
    """Lets MineDojo generate a world only when its game starts, and for ``first_seed``.

    So each agent begins in the same untouched world, and is then teleported about in it.
    """

    def __init__(self, env: gym.Env[Any, Any], first_seed: int | None = None) -> None:
        super().__init__(env)
        self._first_seed = first_seed

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        needs_world = seed == self._first_seed or self.get_wrapper_attr("engine_pid") is None
        return self.env.reset(seed=seed if needs_world else None, options=options)


class RoundOfWorlds(gym.Wrapper):
    """Plays ``first_seed`` in the first world, the next seed in the second, and so on round."""

    def __init__(self, env: gym.Env[Any, Any], worlds: Sequence[int], first_seed: int) -> None:
        super().__init__(env)
        self._worlds = worlds
        self._first_seed = first_seed

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            seed = self._worlds[(seed - self._first_seed) % len(self._worlds)]
        return self.env.reset(seed=seed, options=options)
